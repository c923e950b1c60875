"""The `veil-train` command. Figures go to standard output as JSON, progress to standard error."""

import argparse
import json
import sys
from collections.abc import Sequence

from veil_training.cli.paths import check_paths
from veil_training.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if arguments is None else arguments
    try:
        check_paths(words)
        flags = _parser().parse_args(words)
        print(json.dumps(flags.run(flags)))
    except (InputError, OSError) as error:
        print(f"veil-train: {error}", file=sys.stderr)
        return 2
    return 0


def _parser() -> argparse.ArgumentParser:
    # These load PyTorch, which takes seconds, so paths are checked first.
    from veil_training.cli import audit, csps, phoenix, resnet, smoothed

    parser = argparse.ArgumentParser(prog="veil-train", description="Train models for Veil.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, configure, summary in [
        ("csps", csps.configure, "train a CSPS model and its head"),
        ("audit", audit.configure, "attack a CSPS model and report what it leaks"),
        ("image", phoenix.configure_image, "train an image network for `veil compile`"),
        ("tabular", phoenix.configure_tabular, "train a tabular network for `veil compile`"),
        ("resnet", resnet.configure, "train a residual network with ReLUs for `veil compile`"),
        ("smoothed", smoothed.configure, "train a residual network under noise, to be cut"),
    ]:
        configure(commands.add_parser(name, help=summary, description=summary))
    return parser
