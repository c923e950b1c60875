"""Random shifts, crops and mirror images of a batch."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Augmentation = Literal["none", "shift", "shift-flip"]

# The furthest that augmentation moves an image, as a share of its side: 2 pixels in 32.
MAX_SHIFT_SHARE = 1 / 14


def random_crops(images: Tensor, rows: int, columns: int) -> Tensor:
    crops = images.unfold(2, rows, 1).unfold(3, columns, 1)
    count, _, tops, lefts = crops.shape[:4]
    return crops[
        torch.arange(count), :, torch.randint(tops, (count,)), torch.randint(lefts, (count,))
    ]


def augment(images: Tensor, augmentation: Augmentation, crop: int | None = None) -> Tensor:
    """A crop takes the place of the shift."""
    rows, columns = images.shape[2:]
    if crop:
        images = random_crops(images, crop, crop)
    elif augmentation != "none":
        reach = round(min(rows, columns) * MAX_SHIFT_SHARE)
        images = random_crops(functional.pad(images, [reach] * 4, "replicate"), rows, columns)
    if augmentation != "shift-flip":
        return images
    return torch.where(torch.rand_like(images[:, :1, :1, :1]) < 0.5, images.flip(3), images)
