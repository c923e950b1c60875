"""The one training loop, shared by the recipes and the audit's attackers."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm

from veil_training.data import Dataset
from veil_training.errors import InputError
from veil_training.files import check_format_version, write_atomically
from veil_training.optimizers import Optimizers

Loss = Callable[[Tensor, Tensor], Tensor]

CHECKPOINT_FORMAT_VERSION = 2
WARM_UP_SHARE = 0.1
INFERENCE_BATCH = 128
# With fewer classes than this, being among the best five says little.
TOP5_MIN_CLASSES = 20


@dataclass(frozen=True)
class Schedule:
    """A linear warm-up to `rate`, then a linear decay to zero."""

    epochs: int
    batch: int = 128
    rate: float = 0.005
    weight_decay: float = 0.05
    muon: bool = False


@dataclass(frozen=True)
class Runtime:
    """Where and in what precision networks train. Accuracy is always measured in float32."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    bfloat16: bool = False


@dataclass(frozen=True)
class Checkpoint:
    """A file written after each epoch. It resumes only the run that `settings` describes."""

    path: Path
    settings: str


def fit(
    title: str,
    model: nn.Module,
    loss: Loss,
    data: Dataset,
    schedule: Schedule,
    runtime: Runtime,
    checkpoint: Checkpoint | None = None,
    before_epoch: Callable[[int], int | None] = lambda epoch: None,
) -> None:
    """Trains `model` to lower `loss(inputs, targets)`, and leaves it in evaluation mode.

    `before_epoch` may return a count, to shorten that epoch to so many examples drawn at random.
    """
    model.to(runtime.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimizers = Optimizers(model, schedule.weight_decay, schedule.muon)
    first_epoch = _resume(checkpoint, model, optimizers) if checkpoint else 0
    for epoch in range(first_epoch, schedule.epochs):
        examples = torch.randperm(len(data))[: before_epoch(epoch)]
        # Even batches, because batch normalisation cannot learn from a last batch of one.
        batches = max(1, len(examples) // schedule.batch)
        caption = f"{title}: epoch {epoch + 1}/{schedule.epochs}"
        started, total = time.process_time(), torch.zeros((), device=runtime.device)
        order = examples.tensor_split(batches)
        for step, rows in enumerate(tqdm(order, caption, leave=False, disable=None)):
            done = (epoch + (step + 0.5) / batches) / schedule.epochs
            ramp = min(done / WARM_UP_SHARE, (1 - done) / (1 - WARM_UP_SHARE))
            inputs, targets = data.floats(rows), data.targets[rows]
            with torch.autocast(runtime.device.type, torch.bfloat16, enabled=runtime.bfloat16):
                value = loss(inputs.to(runtime.device), targets.to(runtime.device))
            optimizers.descend(value, schedule.rate * ramp)
            total += value.detach()
        mean = float(total) / batches
        if not math.isfinite(mean):
            raise InputError(f"{caption}: the loss is {mean}; try a --rate below {schedule.rate}")
        spent = time.process_time() - started
        print(f"{caption}, loss {mean:.4f}, {spent:.0f} s of CPU", file=sys.stderr)
        if checkpoint:
            _save(checkpoint, model, optimizers, epoch + 1)
    model.eval()


@torch.no_grad()
def infer(function: Callable[[Tensor], Tensor], data: Dataset, runtime: Runtime) -> Tensor:
    """Applies `function` to all the inputs, a batch at a time."""
    batches = torch.split(torch.arange(len(data)), INFERENCE_BATCH)
    return torch.cat([function(data.floats(rows).to(runtime.device)).cpu() for rows in batches])


def top_share(scores: Tensor, targets: Tensor, top: int = 1) -> float:
    hits = (scores.topk(top).indices == targets[:, None]).sum()
    return round(int(hits) / len(targets), 4)


def accuracies(scores: Tensor, targets: Tensor) -> dict[str, float]:
    """Top-1, and top-5 where classes are many."""
    figures = {"accuracy": top_share(scores, targets)}
    if scores.shape[1] >= TOP5_MIN_CLASSES:
        figures["top5"] = top_share(scores, targets, 5)
    return figures


def _save(checkpoint: Checkpoint, model: nn.Module, optimizers: Optimizers, epochs: int) -> None:
    state = {
        "formatVersion": CHECKPOINT_FORMAT_VERSION,
        "settings": checkpoint.settings,
        "epochs": epochs,
        "model": model.state_dict(),
        "optimizers": optimizers.state(),
        "random": torch.get_rng_state(),
    }
    with write_atomically(checkpoint.path) as file:
        torch.save(state, file)


def _resume(checkpoint: Checkpoint, model: nn.Module, optimizers: Optimizers) -> int:
    """Returns how many epochs are already done."""
    if not checkpoint.path.exists():
        return 0
    try:
        state = torch.load(checkpoint.path, map_location="cpu", weights_only=True)
        version = state["formatVersion"]
    except Exception as error:  # torch.load names no exception type for a damaged file
        raise InputError(f"{checkpoint.path}: is damaged, or is not a checkpoint") from error
    check_format_version(checkpoint.path, version, CHECKPOINT_FORMAT_VERSION)
    if state["settings"] != checkpoint.settings:
        raise InputError(f"{checkpoint.path}: belongs to another run: {state['settings']}")
    model.load_state_dict(state["model"])
    optimizers.restore(state["optimizers"])
    torch.set_rng_state(state["random"])
    print(f"{checkpoint.path}: resuming after epoch {state['epochs']}", file=sys.stderr)
    return int(state["epochs"])
