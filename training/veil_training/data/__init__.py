"""Reads every form of DATA: IDX, CIFAR batches, SVHN's MATLAB files, CSV, and folders of images."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from veil_training.data.binary import is_idx, read_bytes, read_cifar, read_idx
from veil_training.data.dataset import Dataset, Shape, label_order
from veil_training.data.folder import read_folder
from veil_training.data.svhn import is_matlab, read_svhn
from veil_training.data.table import read_table
from veil_training.errors import InputError

__all__ = ["Dataset", "Shape", "hold_out", "read_images", "read_tables"]

TABLE_SUFFIXES = {".csv", ".tsv", ".txt"}
HELD_OUT_SHARE = 0.1


def read_images(paths: Sequence[Path], shape: Shape | None = None) -> Dataset:
    """Joins the files' images. `shape` resizes a folder's images and folds a table's rows."""
    first = _read(paths[0], shape).as_images(shape)
    return _join([first, *(_read(path, shape).as_images(first.shape) for path in paths[1:])])


def read_tables(paths: Sequence[Path], features: Sequence[str] = ()) -> Dataset:
    """Joins the files' rows, with the columns named in `features`, or else the first file's."""
    tables: list[Dataset] = []
    for path in paths:
        tables.append(_read(path, features=tables[0].features if tables else features))
        if not tables[-1].features:
            raise InputError(f"{path}: holds images where a table is needed")
    return _join(tables)


def hold_out(data: Dataset) -> tuple[Dataset, Dataset]:
    """Splits into a training set and a test set, the same way each time."""
    held = max(1, round(len(data) * HELD_OUT_SHARE))
    shuffled = data.shuffled()
    return shuffled.take(slice(held, None)), shuffled.take(slice(held))


def _read(path: Path, shape: Shape | None = None, features: Sequence[str] = ()) -> Dataset:
    if path.is_dir():
        return read_folder(path, shape)
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder")
    content = read_bytes(path)
    if Path(path.name.lower().removesuffix(".gz")).suffix in TABLE_SUFFIXES:
        return read_table(path, content, features)
    if is_matlab(content):
        return read_svhn(path, content)
    return read_idx(path, content) if is_idx(content) else read_cifar(path, content)


def _join(parts: list[Dataset]) -> Dataset:
    first = parts[0]
    labels = first.labels
    if any(part.labels != labels for part in parts):
        labels = tuple(sorted({label for part in parts for label in part.labels}, key=label_order))
    same_type = all(part.inputs.dtype == first.inputs.dtype for part in parts)
    return replace(
        first,
        inputs=torch.cat([part.inputs if same_type else part.floats() for part in parts]),
        targets=torch.cat([part.with_labels(labels).targets for part in parts]),
        labels=labels,
    )
