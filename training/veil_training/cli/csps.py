"""`veil-train csps`: trains a servable model and its head, or a baseline."""

import argparse
from pathlib import Path
from typing import get_args

from veil_training.augmentation import Augmentation
from veil_training.cli import options
from veil_training.csps.artifacts import Destination, write_model
from veil_training.csps.hrr import Binding
from veil_training.csps.measures import measure
from veil_training.csps.networks import HeadKind
from veil_training.csps.training import Architecture, Baseline, Lessons, train
from veil_training.errors import InputError
from veil_training.fitting import Schedule

# The original U-Net, which the paper uses: 31 million parameters.
PAPER_WIDTH, PAPER_LEVELS = 64, 5


def configure(parser: argparse.ArgumentParser) -> None:
    add, usual, default = parser.add_argument, Architecture(), "default: %(default)s"
    add("--name", help="the model's name")
    add("--out", type=Path, metavar="MODELS_DIR", help="the served folder; writes MODELS_DIR/NAME")
    add("--heads", type=Path, metavar="HEADS_DIR", help="writes HEADS_DIR/NAME.onnx")
    add("--replace", action="store_true", help="delete the earlier version and its head")
    add(
        "--binding", choices=get_args(Binding), default=usual.binding, help=f"unit leaks; {default}"
    )
    add("--width", type=options.count, default=usual.width, help=f"of the U-Net; {default}")
    add("--levels", type=options.count, default=usual.levels, help=f"of the U-Net; {default}")
    add("--full-size", action="store_true", help="the paper's U-Net: width 64, 5 levels")
    add("--filters", type=options.count, default=usual.filters, help=f"for phase; {default}")
    add("--head", choices=get_args(HeadKind), default=usual.head, help=default)
    add("--head-width", type=options.count, default=usual.head_width, help=default)
    add("--float16-head", action="store_true", help="halves the head's file")
    add("--reversal", type=options.amount, default=usual.reversal, help=f"its weight; {default}")
    add("--solo-epochs", type=options.count, default=0, metavar="N", help="first, the head alone")
    add("--solo-crop", type=options.count, metavar="SIDE", help="those epochs see random crops")
    add("--joint-epochs", type=options.count, metavar="N", help="then train only the head")
    add("--joint-limit", type=options.count, metavar="N", help="images in each joint epoch")
    add("--baseline", choices=get_args(Baseline), help="measure this, and write no model")
    add("--augment", choices=get_args(Augmentation), default="shift", help=default)
    add("--label-smoothing", type=options.share, default=0.0, help=default)
    add("--shape", type=options.image_shape, metavar="C,H,W", help="for a folder or a CSV")
    add("--ensemble", type=options.count, default=1, metavar="K", help="test with 1 to K secrets")
    options.add_common(parser)
    options.add_schedule(parser, Schedule(epochs=15))
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> dict[str, object]:
    if not flags.baseline and not (flags.name and flags.out and flags.heads):
        raise InputError("--name, --out and --heads are needed, unless --baseline is given")
    if flags.full_size and flags.binding != "unit":
        raise InputError("--full-size is for --binding unit: phase has no U-Net")
    places = (flags.name, flags.out, flags.heads)
    destination = None if flags.baseline else Destination(*places, flags.replace)
    width, levels = (PAPER_WIDTH, PAPER_LEVELS) if flags.full_size else (flags.width, flags.levels)
    architecture = Architecture(
        flags.binding,
        width,
        levels,
        flags.filters,
        flags.head_width,
        flags.reversal,
        flags.baseline,
        flags.head,
    )
    lessons = Lessons(
        flags.augment,
        flags.label_smoothing,
        flags.solo_epochs,
        flags.solo_crop,
        flags.joint_epochs,
        flags.joint_limit,
    )
    runtime = options.start_runtime(flags)
    data, test = options.image_sets(flags, flags.shape)
    schedule, checkpoint = options.schedule_of(flags), options.checkpoint_of(flags)
    pipeline = train(data, architecture, lessons, schedule, runtime, checkpoint)
    figures = measure(pipeline, test, flags.ensemble, runtime)
    if destination is None:
        return {"baseline": flags.baseline, **figures}
    version = write_model(pipeline, data.labels, destination, flags.float16_head)
    return {"model": destination.name, "version": version, **figures}
