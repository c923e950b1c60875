"""Trains the main network and the head together, against an adversary that has no secret."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from veil_training.augmentation import Augmentation, augment
from veil_training.csps.hrr import Binding, conceal, reveal
from veil_training.csps.networks import (
    FilterBank,
    HeadKind,
    UNet,
    classifier,
    least_residual_side,
    residual_classifier,
)
from veil_training.data import Dataset, Shape
from veil_training.errors import InputError
from veil_training.fitting import Checkpoint, Runtime, Schedule, fit

Baseline = Literal["no-secret", "head-alone"]


@dataclass(frozen=True)
class Architecture:
    binding: Binding = "phase"
    width: int = 16
    levels: int = 3
    filters: int = 8
    head_width: int = 32
    # At the paper's 1, the main network gives up points of accuracy to blur a reply, while what
    # was sent leaks as much as ever.
    reversal: float = 0.1
    baseline: Baseline | None = None
    head: HeadKind = "plain"


@dataclass(frozen=True)
class Lessons:
    """What the networks are shown, and which of them learn in each epoch."""

    augmentation: Augmentation = "shift"
    label_smoothing: float = 0
    # The head starts alone on plain images, which is what an untrained U-Net hands it.
    solo_epochs: int = 0
    # The side of the random crops that it sees meanwhile.
    solo_crop: int | None = None
    # After this many more epochs, only the head goes on learning.
    joint_epochs: int | None = None
    # Shortens each joint epoch to this many images.
    joint_limit: int | None = None


class Pipeline(nn.Module):
    """One query from end to end: conceal, main network, reveal, head."""

    def __init__(self, architecture: Architecture, shape: Shape, classes: int) -> None:
        super().__init__()
        self.architecture = architecture
        self.input_shape = self.output_shape = shape
        self.main: nn.Module
        if architecture.baseline == "head-alone":
            self.main = nn.Identity()
        elif architecture.binding == "unit":
            self.main = UNet(shape, architecture.width, architecture.levels)
        else:
            self.main = FilterBank(shape[0], architecture.filters)
            self.output_shape = (shape[0] * architecture.filters, shape[1], shape[2])
        make_head = classifier if architecture.head == "plain" else residual_classifier
        self.head = make_head(self.output_shape, architecture.head_width, classes)
        # Under `phase` the reply is independent of the input, so an adversary has nothing to learn.
        self.adversary = (
            make_head(self.output_shape, architecture.head_width, classes)
            if architecture.binding == "unit" and architecture.baseline is None
            else None
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the head's logits and the server's reply."""
        # A filter bank commutes with binding, so a secret would change nothing that it learns.
        if self.architecture.baseline or (self.training and self.architecture.binding == "phase"):
            reply = self.main(channels_last(images))
            return self.head(reply), reply
        sent, key = conceal(images, self.architecture.binding)
        if self.training:
            reply = self.main(channels_last(sent))
        else:
            reply = over_the_wire(self.main(channels_last(over_the_wire(sent))))
        return self.head(channels_last(reveal(reply, key))), reply

    def loss(self, images: Tensor, targets: Tensor, label_smoothing: float) -> Tensor:
        logits, reply = self(images)
        loss = functional.cross_entropy(logits, targets, label_smoothing=label_smoothing)
        if self.adversary is None or not self.main.training:
            return loss
        guesses = self.adversary(reverse_gradient(reply, self.architecture.reversal))
        return loss + functional.cross_entropy(guesses, targets)


def channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)


def over_the_wire(values: Tensor) -> Tensor:
    return values.half().float()


def reverse_gradient(values: Tensor, weight: float) -> Tensor:
    """The same values, whose gradient is multiplied by -weight."""
    return values.detach() + weight * (values.detach() - values)


def train(
    data: Dataset,
    architecture: Architecture,
    lessons: Lessons,
    schedule: Schedule,
    runtime: Runtime,
    checkpoint: Checkpoint | None = None,
) -> Pipeline:
    pipeline = Pipeline(architecture, data.shape, len(data.labels))
    _check_lessons(lessons, pipeline, schedule)
    is_solo = False

    def loss(images: Tensor, targets: Tensor) -> Tensor:
        images = augment(images, lessons.augmentation, lessons.solo_crop if is_solo else None)
        if not is_solo:
            return pipeline.loss(images, targets, lessons.label_smoothing)
        logits = pipeline.head(channels_last(images))
        return functional.cross_entropy(logits, targets, label_smoothing=lessons.label_smoothing)

    def before_epoch(epoch: int) -> int | None:
        nonlocal is_solo
        is_solo = epoch < lessons.solo_epochs
        if lessons.joint_epochs and epoch >= lessons.solo_epochs + lessons.joint_epochs:
            pipeline.main.eval().requires_grad_(False)
            return None
        return None if is_solo else lessons.joint_limit

    title = architecture.baseline or architecture.binding
    fit(title, pipeline, loss, data, schedule, runtime, checkpoint, before_epoch)
    return pipeline


def _check_lessons(lessons: Lessons, pipeline: Pipeline, schedule: Schedule) -> None:
    architecture, shape = pipeline.architecture, pipeline.input_shape
    if lessons.solo_epochs and isinstance(pipeline.main, FilterBank):
        raise InputError("--solo-epochs is for --binding unit: a phase head reads filtered images")
    if lessons.solo_epochs >= schedule.epochs:
        raise InputError(f"--solo-epochs must be fewer than all {schedule.epochs} epochs")
    if lessons.joint_limit == 1:
        raise InputError("--joint-limit must be at least 2")
    if lessons.solo_crop is None:
        return
    if not lessons.solo_epochs or architecture.head != "residual":
        raise InputError("--solo-crop needs --solo-epochs and --head residual")
    least, most = least_residual_side(shape), min(shape[1:])
    if not least <= lessons.solo_crop <= most:
        raise InputError(f"--solo-crop is {lessons.solo_crop}; give {least} to {most}")
