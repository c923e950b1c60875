"""Trains networks that `veil compile` takes: with noise, and with tame logits.

Jovanović, Fischer, Steffen and Vechev, "Private and Reliable Neural Network Inference", CCS 2022.

The encrypted argmax resolves a fixed share of the largest difference between logits, and a
polynomial network left alone has a long tail of them. So the loss penalises spreads past a
limit, on the data and on unusual inputs made from it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from veil_training.data import Dataset
from veil_training.fitting import Checkpoint, Runtime, Schedule, fit, infer, top_share
from veil_training.phoenix.activation import Quadratic

SPREAD_PENALTY = 0.1
# One unusual input joins each batch for every so many real ones.
REAL_PER_UNUSUAL = 4
# Enough examples to estimate a mean and a deviation.
STATISTICS_SAMPLE = 10_000


@dataclass(frozen=True)
class Noise:
    """Gaussian with deviation `scale`, or uniform on [-scale, scale]; one, or one per feature."""

    scale: Tensor
    uniform: bool = False

    def add_to(self, inputs: Tensor) -> Tensor:
        draw = torch.rand_like(inputs) * 2 - 1 if self.uniform else torch.randn_like(inputs)
        return inputs + draw * self.scale.to(inputs.device)


@dataclass(frozen=True)
class Objective:
    max_spread: float = 16
    # A certificate needs nearly every vote, so two noisy copies of an input are pulled together.
    consistency: float = 1


class Standardise(nn.Module):
    """Part of the graph, so that callers send raw values."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, rows: Tensor, each_column: bool) -> None:
        super().__init__()
        deviation = rows.std(0) if each_column else rows.std().repeat(rows.shape[1])
        self.register_buffer("mean", rows.mean(0))
        self.register_buffer("deviation", torch.where(deviation > 0, deviation, 1))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) / self.deviation


def build_network(data: Dataset, hidden: Sequence[int], noise: Noise) -> nn.Sequential:
    """Two classes share one logit, positive for class 1: it halves the encrypted comparisons."""
    sample = noise.add_to(data.floats(torch.randperm(len(data))[:STATISTICS_SAMPLE])).flatten(1)
    layers: list[nn.Module] = [] if data.features else [nn.Flatten()]
    layers.append(Standardise(sample, each_column=bool(data.features)))
    width = sample.shape[1]
    for next_width in hidden:
        layers += [nn.Linear(width, next_width), Quadratic()]
        width = next_width
    classes = len(data.labels)
    return nn.Sequential(*layers, nn.Linear(width, 1 if classes == 2 else classes))


def class_scores(logits: Tensor) -> Tensor:
    return functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


def spread(scores: Tensor) -> Tensor:
    return scores.amax(1) - scores.amin(1)


def spread_penalty(scores: Tensor, limit: float) -> Tensor:
    # The logarithm keeps one wild input from swamping a step.
    return SPREAD_PENALTY * (spread(scores) - limit).relu().log1p().square().mean()


def disagreement(first: Tensor, second: Tensor) -> Tensor:
    """The symmetric Kullback-Leibler divergence between two batches of predictions."""
    return ((first.softmax(1) - second.softmax(1)) * (first - second)).sum(1).mean() / 2


def unusual_images(images: Tensor) -> Tensor:
    """Overlaid, inverted, overexposed and flat images, all still in [0, 1]."""
    level = torch.rand_like(images[:, :, :1, :1])
    kinds = torch.stack(
        [
            torch.maximum(images, images.roll(1, 0)),
            1 - images,
            ((images - level / 2) * 4).clamp(0, 1),
            (level * 2 - 0.5).clamp(0, 1).expand_as(images),
        ]
    )
    return kinds[torch.randint(len(kinds), (len(images),)), torch.arange(len(images))]


def unusual_rows(rows: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Rows with about a third of their cells moved anywhere in the column's range, often an end."""
    anywhere = torch.lerp(low, high, (torch.rand_like(rows) * 2 - 0.5).clamp(0, 1))
    return torch.where(torch.rand_like(rows) < 1 / 3, anywhere, rows)


def train(
    data: Dataset,
    hidden: Sequence[int],
    noise: Noise,
    objective: Objective,
    schedule: Schedule,
    runtime: Runtime,
    checkpoint: Checkpoint | None = None,
) -> nn.Sequential:
    network = build_network(data, hidden, noise)
    low, high = data.inputs.amin(0).to(runtime.device), data.inputs.amax(0).to(runtime.device)

    def loss(inputs: Tensor, targets: Tensor) -> Tensor:
        some = inputs[::REAL_PER_UNUSUAL]
        unusual = unusual_rows(some, low, high) if data.features else unusual_images(some)
        scores = class_scores(network(noise.add_to(torch.cat([inputs, inputs, unusual])))).float()
        draws = scores[: 2 * len(inputs)]
        error = functional.cross_entropy(draws, targets.repeat(2))
        penalty = spread_penalty(scores, objective.max_spread)
        return error + objective.consistency * disagreement(*draws.chunk(2)) + penalty

    fit("phoenix", network, loss, data, schedule, runtime, checkpoint)
    return network


def measure(network: nn.Module, test: Dataset, noise: Noise, runtime: Runtime) -> dict[str, object]:
    """Figures for one draw of noise. `veil evaluate` measures the certificates."""
    clean = class_scores(infer(network, test, runtime))
    noisy = class_scores(infer(lambda inputs: network(noise.add_to(inputs)), test, runtime))
    return {
        "inputs": len(test),
        "cleanAccuracy": top_share(clean, test.targets),
        "noisyAccuracy": top_share(noisy, test.targets),
        "medianSpread": round(float(spread(noisy).median()), 1),
        "largestSpread": round(float(spread(noisy).max()), 1),
    }
