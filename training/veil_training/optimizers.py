"""AdamW, and for short schedules Muon on the hidden convolutions."""

from typing import Any

import torch
from torch import Tensor, nn

# An input or output layer has few channels on one side, and Muon is meant for hidden ones.
MIN_HIDDEN_CHANNELS = 8


class Optimizers:
    """Steps all of a model's weights, which must already be channels last, at one rate."""

    def __init__(self, model: nn.Module, weight_decay: float, muon: bool) -> None:
        self.model = model
        self.kernels = [w for w in model.parameters() if muon and _is_hidden_kernel(w)]
        rest = [w for w in model.parameters() if not (muon and _is_hidden_kernel(w))]
        self.each: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(rest, weight_decay=weight_decay, fused=True)
        ]
        # PyTorch's Muon takes only matrices, so it steps views that share the kernels' memory.
        self.matrices = [_as_matrix(kernel.detach()) for kernel in self.kernels]
        if self.matrices:
            self.each.append(
                torch.optim.Muon(
                    self.matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"
                )
            )

    def descend(self, loss: Tensor, rate: float) -> None:
        self.model.zero_grad()
        torch.autograd.backward(loss)
        for kernel, matrix in zip(self.kernels, self.matrices, strict=True):
            matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
        for optimizer in self.each:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()

    def state(self) -> list[dict[str, Any]]:
        return [optimizer.state_dict() for optimizer in self.each]

    def restore(self, states: list[dict[str, Any]]) -> None:
        for optimizer, state in zip(self.each, states, strict=True):
            optimizer.load_state_dict(state)


def _is_hidden_kernel(weights: Tensor) -> bool:
    return weights.ndim == 4 and min(weights.shape[:2]) >= MIN_HIDDEN_CHANNELS


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
