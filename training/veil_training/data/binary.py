"""IDX files, as MNIST ships, and CIFAR's binary batches."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from veil_training.data.dataset import Dataset, check_size, number_classes
from veil_training.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
IDX_BYTES_MAGIC = b"\x00\x00\x08"
CIFAR_SHAPE = (3, 32, 32)
# By the count of label bytes that open a record: CIFAR-100 has a coarse label, then a fine one.
CIFAR_CLASS_FILES = {1: ("batches.meta.txt", "classes.txt"), 2: ("fine_label_names.txt",)}
CIFAR_CLASS_COUNTS = {1: 10, 2: 100}


def read_bytes(path: Path) -> bytearray:
    """A file's content, gunzipped if it is gzipped, whatever its name says."""
    check_size(path, path.stat().st_size)
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
        content = bytearray()
        try:
            while chunk := stream.read(1 << 24):
                content += chunk
                check_size(path, len(content))
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path}: the gzip data is damaged or cut short") from error
    if not content:
        raise InputError(f"{path}: the file is empty")
    return content


def is_idx(content: bytearray) -> bool:
    return len(content) > 4 and content.startswith(IDX_BYTES_MAGIC) and 1 <= content[3] <= 4


def read_idx(path: Path, content: bytearray) -> Dataset:
    images = _idx_array(path, content)
    if images.ndim < 3:
        raise InputError(f"{path}: holds labels or vectors; name the IDX image file")
    label_path = _label_file(path)
    classes = _idx_array(label_path, read_bytes(label_path))
    if classes.shape != images.shape[:1]:
        raise InputError(f"{label_path}: has {classes.numel()} labels for {len(images)} images")
    images = images.unsqueeze(1) if images.ndim == 3 else images.permute(0, 3, 1, 2)
    return Dataset(str(path), images, *number_classes([str(c) for c in classes.tolist()]))


def _idx_array(path: Path, content: bytearray) -> Tensor:
    if not is_idx(content) or len(content) < (start := 4 + 4 * content[3]):
        raise InputError(f"{path}: is not an IDX file of bytes")
    shape = struct.unpack(f">{content[3]}I", content[4:start])
    if not 0 < math.prod(shape) == len(content) - start:
        raise InputError(
            f"{path}: the header promises {math.prod(shape)} values, "
            f"and {len(content) - start} follow"
        )
    return torch.from_numpy(np.frombuffer(content, np.uint8, offset=start)).reshape(shape)


def _label_file(path: Path) -> Path:
    name = path.name.lower().removesuffix(".gz")
    wanted = re.sub(r"idx[34]", "idx1", name.replace("images", "labels"))
    for sibling in sorted(path.parent.iterdir()):
        if sibling != path and sibling.name.lower().removesuffix(".gz") == wanted:
            return sibling
    raise InputError(f"{path}: no label file {wanted} lies beside it")


def read_cifar(path: Path, content: bytearray) -> Dataset:
    for label_bytes, class_count in CIFAR_CLASS_COUNTS.items():
        record_bytes = label_bytes + math.prod(CIFAR_SHAPE)
        if len(content) % record_bytes:
            continue
        records = torch.from_numpy(np.frombuffer(content, np.uint8)).reshape(-1, record_bytes)
        targets = records[:, label_bytes - 1].long()
        if targets.max() < class_count:
            images = records[:, label_bytes:].reshape(-1, *CIFAR_SHAPE)
            return Dataset(str(path), images, targets, _cifar_labels(path.parent, label_bytes))
    raise InputError(
        f"{path}: is not an IDX file, a whole CIFAR batch, a .mat file or a .csv table"
    )


def _cifar_labels(folder: Path, label_bytes: int) -> tuple[str, ...]:
    count = CIFAR_CLASS_COUNTS[label_bytes]
    for path in (folder / name for name in CIFAR_CLASS_FILES[label_bytes]):
        if path.is_file():
            lines = path.read_text("utf-8-sig", errors="replace").splitlines()
            labels = tuple(line.strip() for line in lines if line.strip())
            if len(labels) != count:
                raise InputError(f"{path}: names {len(labels)} classes, not {count}")
            return labels
    return tuple(map(str, range(count)))
