"""The main networks that a server runs, and the head that stays with the client."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from veil_training.data.dataset import Shape
from veil_training.errors import InputError

HeadKind = Literal["plain", "residual"]

FILTER_SIDE = 5
# The head pools until its map is this small, so its last layer does not grow with the image.
HEAD_FINAL_SIDE = 5
# The residual head's first layer strides down to about this side, and at least halves the image.
STEM_SIDE = 28


def check_sides(shape: Shape, least: int, network: str) -> None:
    _, rows, columns = shape
    if min(rows, columns) < least:
        raise InputError(
            f"images of {rows} x {columns} are too small for {network}, "
            f"which needs at least {least} x {least}"
        )


def convolution(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def pooled_convolution(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        # Pooling first leaves a quarter of the work to the two layers after it.
        nn.MaxPool2d(2),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def double_convolution(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(convolution(inputs, outputs), convolution(outputs, outputs))


class UNet(nn.Module):
    """Maps [N, C, H, W] to the same shape. Each level halves the sides and doubles the width.

    One more skip connection joins input to output, so that training starts from the identity,
    whose reply unbinds exactly. Without it a short schedule ends well short of the head alone.
    """

    def __init__(self, shape: Shape, width: int, levels: int) -> None:
        super().__init__()
        channels, rows, columns = shape
        check_sides(shape, 2 ** (levels - 1), f"a U-Net of {levels} levels")
        self.down = nn.ModuleList([double_convolution(channels, width)])
        self.enlarge = nn.ModuleList()
        self.up = nn.ModuleList()
        for level in range(levels - 1):
            narrow, wide = width << level, width << (level + 1)
            lost_to_pooling = ((rows >> level) % 2, (columns >> level) % 2)
            self.down.append(nn.Sequential(nn.MaxPool2d(2), double_convolution(narrow, wide)))
            self.enlarge.insert(
                0, nn.ConvTranspose2d(wide, narrow, 2, stride=2, output_padding=lost_to_pooling)
            )
            self.up.insert(0, double_convolution(wide, narrow))
        self.output = nn.Conv2d(width, channels, 1, bias=False)
        nn.init.zeros_(self.output.weight)

    def forward(self, sent: Tensor) -> Tensor:
        maps, skips = sent, []
        for down in self.down:
            maps = down(maps)
            skips.append(maps)
        skips.pop()
        for enlarge, up in zip(self.enlarge, self.up, strict=True):
            maps = up(torch.cat([skips.pop(), enlarge(maps)], dim=1))
        change: Tensor = self.output(maps)
        return sent + change


class FilterBank(nn.Module):
    """Bias-free circular convolutions of each channel: the only work that commutes with binding."""

    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        self.filters = nn.Conv2d(
            channels, channels * filters, FILTER_SIDE, groups=channels, bias=False
        )
        # Near the identity, every frequency reaches the head from the first step.
        with torch.no_grad():
            self.filters.weight[:, :, FILTER_SIDE // 2, FILTER_SIDE // 2] += 1

    def forward(self, maps: Tensor) -> Tensor:
        filtered: Tensor = self.filters(functional.pad(maps, [FILTER_SIDE // 2] * 4, "circular"))
        return filtered


def classifier(shape: Shape, width: int, classes: int) -> nn.Sequential:
    """Blocks of convolution and pooling, then one linear layer: the head, and the adversary."""
    channels, rows, columns = shape
    layers: list[nn.Module] = []
    while not layers or min(rows, columns) > HEAD_FINAL_SIDE:
        outputs = width << min(len(layers), 2)
        layers.append(pooled_convolution(channels, outputs))
        channels, rows, columns = outputs, rows // 2, columns // 2
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels * rows * columns, classes))


class Residual(nn.Sequential):
    def forward(self, maps: Tensor) -> Tensor:
        change: Tensor = super().forward(maps)  # type: ignore[no-untyped-call]
        return maps + change


def stem_stride(shape: Shape) -> int:
    return max(2, min(shape[1:]) // STEM_SIDE)


def least_residual_side(shape: Shape) -> int:
    """Of an image or a crop: the stem and two poolings must leave a pixel."""
    return 4 * stem_stride(shape)


def residual_classifier(shape: Shape, width: int, classes: int) -> nn.Sequential:
    """Six convolutions and a mean over the image, so it can learn from crops. For many classes."""
    check_sides(shape, least_residual_side(shape), "the residual head")
    stride = stem_stride(shape)
    stem = nn.Conv2d(shape[0], width, stride + 2, stride, padding=1, bias=False)
    return nn.Sequential(
        nn.Sequential(stem, nn.BatchNorm2d(width), nn.ReLU(inplace=True)),
        pooled_convolution(width, 2 * width),
        Residual(convolution(2 * width, 2 * width)),
        pooled_convolution(2 * width, 4 * width),
        Residual(convolution(4 * width, 4 * width)),
        convolution(4 * width, 8 * width),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8 * width, classes),
    )
