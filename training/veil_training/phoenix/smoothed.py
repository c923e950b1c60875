"""A residual network for certificates over pixels: a public encoder, then a private head.

Jeong and Shin, "Consistency Regularization for Certified Robustness of Smoothed Classifiers",
NeurIPS 2020.

The client runs the encoder on every noisy copy, so it is small. The head is a polynomial, which
encryption computes as it is.
"""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from veil_training.augmentation import augment
from veil_training.data import Dataset
from veil_training.fitting import Checkpoint, Runtime, Schedule, fit
from veil_training.phoenix.activation import Quadratic
from veil_training.phoenix.recipes import Noise, Objective, disagreement, spread_penalty
from veil_training.phoenix.resnet import Block, normalised

# The first epochs see one noisy copy of each image in place of two, at half the cost.
SINGLE_COPY_SHARE = 0.55


def build_smoothed(channels: int, width: int, classes: int) -> nn.Sequential:
    encoder = nn.Sequential(
        *(normalised(channels, width, side=4, stride=2), nn.ReLU()),
        *(normalised(width, 2 * width, stride=2), nn.ReLU(), Block(2 * width)),
        *(normalised(2 * width, 4 * width, stride=2), nn.ReLU()),
        *(normalised(4 * width, 4 * width), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    )
    head = nn.Sequential(
        nn.Linear(4 * width, 12 * width), Quadratic(), nn.Linear(12 * width, classes)
    )
    return nn.Sequential(OrderedDict(encoder=encoder, head=head))


def train_smoothed(
    data: Dataset,
    width: int,
    noise: Noise,
    objective: Objective,
    schedule: Schedule,
    runtime: Runtime,
    checkpoint: Checkpoint | None = None,
) -> nn.Sequential:
    network = build_smoothed(data.shape[0], width, len(data.labels))
    copies = 1

    def before_epoch(epoch: int) -> None:
        nonlocal copies
        copies = 1 if epoch + 1 <= SINGLE_COPY_SHARE * schedule.epochs else 2

    def loss(images: Tensor, targets: Tensor) -> Tensor:
        noisy = noise.add_to(torch.cat([augment(images, "shift-flip")] * copies))
        scores = network(noisy).float()
        error = functional.cross_entropy(scores, targets.repeat(copies))
        if copies == 2:
            error = error + objective.consistency * disagreement(*scores.chunk(2))
        return error + spread_penalty(scores, objective.max_spread)

    fit("smoothed", network, loss, data, schedule, runtime, checkpoint, before_epoch)
    return network
