"""Refuses a mistyped path, or an output that is also an input, without loading PyTorch."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from veil_training.errors import InputError

READ = ("data", "test", "show")
WRITTEN = ("out", "report", "pictures")


def check_paths(words: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in (*READ, *WRITTEN):
        parser.add_argument(f"--{name}", type=Path, nargs="*" if name in READ else 1, default=[])
    flags = vars(parser.parse_known_args(words)[0])
    read: list[Path] = [path for name in READ for path in flags[name]]
    if len(words) > 1 and words[0] == "audit" and not words[1].startswith("-"):
        read.append(Path(words[1]))
    for path in read:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
    for name in WRITTEN:
        for path in flags[name]:
            if path.is_file() and any(path.samefile(other) for other in read):
                raise InputError(f"{path}: is also an input; give --{name} another file")
