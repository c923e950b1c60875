"""SVHN's cropped digits: a MATLAB 5 file with `X` as [H, W, 3, N] bytes and `y` as [N, 1]."""

import io
import math
from pathlib import Path

import numpy as np
import torch
from scipy.io import loadmat, whosmat

from veil_training.data.dataset import Dataset, check_size
from veil_training.errors import InputError

DIGITS = tuple("0123456789")


def is_matlab(content: bytearray) -> bool:
    return content.startswith(b"MATLAB ")


def read_svhn(path: Path, content: bytearray) -> Dataset:
    if content.startswith(b"MATLAB 7.3"):
        raise InputError(f"{path}: is a MATLAB 7.3 file; use SVHN's train_32x32.mat and the like")
    file = io.BytesIO(content)
    try:
        # The arrays may be compressed, so their sizes are checked before they are read.
        check_size(path, sum(math.prod(shape) for _, shape, _ in whosmat(file)))
        arrays = loadmat(file, variable_names=["X", "y"])
    except InputError:
        raise
    except Exception as error:  # SciPy names no exception type for a damaged file
        raise InputError(f"{path}: the MATLAB file is damaged or cut short") from error
    images, digits = (np.asarray(arrays.get(name)) for name in "Xy")
    if images.ndim != 4 or images.shape[2] != 3 or images.dtype != np.uint8 or not images.size:
        raise InputError(f"{path}: has no X of bytes, as height x width x 3 x images")
    if digits.shape != (images.shape[3], 1) or digits.dtype.kind not in "uif":
        raise InputError(f"{path}: has no y with one label for each of {images.shape[3]} images")
    if not np.isin(digits, range(1, 11)).all():
        raise InputError(f"{path}: has a label outside 1 to 10; SVHN stores the digit 0 as 10")
    inputs = torch.from_numpy(np.ascontiguousarray(images.transpose(3, 2, 0, 1)))
    return Dataset(str(path), inputs, torch.from_numpy(digits[:, 0].astype(np.int64) % 10), DIGITS)
