"""`veil-train resnet`: an ordinary residual network, as ONNX for `veil compile`."""

import argparse
from pathlib import Path

from veil_training.cli import options
from veil_training.files import to_onnx, write_bytes
from veil_training.fitting import Schedule, accuracies, infer
from veil_training.phoenix.resnet import train_resnet


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="MODEL.onnx")
    add("--width", type=options.count, default=32, help="of the first block; default: %(default)s")
    add("--shape", type=options.image_shape, metavar="C,H,W", help="for a folder or a CSV")
    options.add_common(parser)
    options.add_schedule(parser, Schedule(epochs=20, batch=256, rate=0.01))
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> dict[str, object]:
    runtime = options.start_runtime(flags)
    data, test = options.image_sets(flags, flags.shape)
    schedule, checkpoint = options.schedule_of(flags), options.checkpoint_of(flags)
    network = train_resnet(data, flags.width, schedule, runtime, checkpoint)
    figures = accuracies(infer(network, test, runtime), test.targets)
    write_bytes(flags.out, to_onnx(network, data.shape, "logits").SerializeToString())
    return {"labels": data.labels, "inputs": len(test), **figures}
