"""Flags that several commands share, and the values that they stand for."""

import argparse
import math
from pathlib import Path

import torch

from veil_training.data import Dataset, Shape, hold_out, read_images
from veil_training.errors import InputError
from veil_training.fitting import Checkpoint, Runtime, Schedule

# These may change between a run and its resumption.
RESUMABLE_FLAGS = {
    *("bfloat16", "checkpoint", "device", "ensemble", "run", "threads"),
    *("float16_head", "heads", "name", "out", "replace"),
}


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def amount(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a finite number of at least 0")
    return float(text)


def share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not at least 0 and less than 1")
    return float(text)


def image_shape(text: str) -> Shape:
    sides = [count(side.strip()) for side in text.split(",")]
    if len(sides) != 3:
        raise argparse.ArgumentTypeError(f"{text!r} is not CHANNELS,HEIGHT,WIDTH")
    return sides[0], sides[1], sides[2]


def add_common(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("data and hardware").add_argument
    add("--data", type=Path, nargs="+", required=True, help="IDX, CIFAR, SVHN, CSV or folder")
    add("--test", type=Path, nargs="+", metavar="DATA", help="default: a tenth of --data")
    add("--limit", type=count, metavar="N", help="train on N examples drawn at random")
    add("--seed", type=int, default=0)
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add("--threads", type=count, help="CPU threads; default: one for each core")
    add("--bfloat16", action="store_true", help="faster where the hardware has it")


def add_schedule(parser: argparse.ArgumentParser, defaults: Schedule) -> None:
    add = parser.add_argument_group("schedule").add_argument
    add("--epochs", type=count, default=defaults.epochs, help="default: %(default)s")
    add("--batch", type=count, default=defaults.batch, help="default: %(default)s")
    add("--rate", type=amount, default=defaults.rate, help="peak; default: %(default)s")
    add("--weight-decay", type=amount, default=defaults.weight_decay, help="default: %(default)s")
    add("--muon", action="store_true", help="for hidden convolutions; learns in fewer epochs")
    add("--checkpoint", type=Path, metavar="FILE", help="saved each epoch; resumed if it exists")


def start_runtime(flags: argparse.Namespace) -> Runtime:
    torch.manual_seed(flags.seed)
    if flags.threads:
        torch.set_num_threads(flags.threads)
    try:
        device = torch.empty(0, device=flags.device).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise InputError(f"--device {flags.device} is not available: {error}") from error
    return Runtime(device, flags.bfloat16)


def schedule_of(flags: argparse.Namespace) -> Schedule:
    return Schedule(flags.epochs, flags.batch, flags.rate, flags.weight_decay, flags.muon)


def checkpoint_of(flags: argparse.Namespace) -> Checkpoint | None:
    settings = {name: value for name, value in vars(flags).items() if name not in RESUMABLE_FLAGS}
    return flags.checkpoint and Checkpoint(flags.checkpoint, repr(sorted(settings.items())))


def image_sets(flags: argparse.Namespace, shape: Shape | None) -> tuple[Dataset, Dataset]:
    data = read_images(flags.data, shape)
    return split(flags, data, flags.test and read_images(flags.test, data.shape))


def split(
    flags: argparse.Namespace, data: Dataset, test: Dataset | None
) -> tuple[Dataset, Dataset]:
    """The training set and the test set, with the same classes."""
    if len(data.labels) < 2:
        raise InputError(f"{data.source}: has one class, and a classifier needs at least 2")
    train, test = hold_out(data) if test is None else (data, test.with_labels(data.labels))
    if flags.limit:
        train = train.shuffled().take(slice(flags.limit))
    if len(train) < 2:
        raise InputError(f"{data.source}: leaves {len(train)} to train on; at least 2 are needed")
    return train, test
