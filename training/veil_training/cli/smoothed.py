"""`veil-train smoothed`: a residual network trained under noise, to be cut by `veil compile`."""

import argparse
from pathlib import Path

import torch

from veil_training.cli import options
from veil_training.files import to_onnx, write_bytes
from veil_training.fitting import Schedule
from veil_training.phoenix.recipes import Noise, Objective, measure
from veil_training.phoenix.smoothed import train_smoothed


def configure(parser: argparse.ArgumentParser) -> None:
    add, default = parser.add_argument, "default: %(default)s"
    add("--out", type=Path, required=True, metavar="MODEL.onnx")
    add("--sigma", type=options.amount, required=True, help="Gaussian noise, on pixels in [0, 1]")
    add("--width", type=options.count, default=32, help=f"of the first layer; {default}")
    add("--max-spread", type=options.amount, default=12, help=f"of logits; {default}")
    add("--consistency", type=options.amount, default=2, help=f"weight; {default}")
    add("--shape", type=options.image_shape, metavar="C,H,W", help="for a folder or a CSV")
    options.add_common(parser)
    options.add_schedule(parser, Schedule(epochs=20, batch=256, rate=0.01))
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> dict[str, object]:
    runtime = options.start_runtime(flags)
    data, test = options.image_sets(flags, flags.shape)
    noise = Noise(torch.tensor(flags.sigma))
    objective = Objective(flags.max_spread, flags.consistency)
    schedule, checkpoint = options.schedule_of(flags), options.checkpoint_of(flags)
    network = train_smoothed(data, flags.width, noise, objective, schedule, runtime, checkpoint)
    figures = measure(network, test, noise, runtime)
    graph = to_onnx(network, data.shape, "logits")
    write_bytes(flags.out, graph.SerializeToString())
    cut = next(node.output[0] for node in graph.graph.node if node.op_type == "Flatten")
    return {"labels": data.labels, "publicUntil": cut, **figures}
