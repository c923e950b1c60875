"""AdamW, and for short schedules Muon on the hidden convolutions."""

from typing import Any

import torch
from torch import Tensor, nn

# An input or output layer has few channels on one side, and Muon is meant for hidden ones.
MIN_HIDDEN_CHANNELS = 8
MOMENTUM = 0.95
# A quintic that takes singular values towards 1 in few Newton-Schulz steps.
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5
# The root mean square of a typical AdamW update, so that one rate serves both optimizers.
ADAMW_UPDATE_SIZE = 0.2


class Muon(torch.optim.Optimizer):
    """Steps along the orthogonalised Nesterov momentum (Jordan et al., 2024), in float32.

    PyTorch's own is fixed to bfloat16, which doubles the training time on a CPU that lacks it.
    """

    def __init__(self, matrices: list[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            momentum = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - MOMENTUM)
            update = _orthogonalised(matrix.grad.lerp(momentum, MOMENTUM))
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(update, alpha=group["lr"] * ADAMW_UPDATE_SIZE * max(matrix.shape) ** 0.5)


class Optimizers:
    """Steps all of a model's weights, which must already be channels last, at one rate."""

    def __init__(self, model: nn.Module, weight_decay: float, muon: bool) -> None:
        self.model = model
        self.kernels = [w for w in model.parameters() if muon and _is_hidden_kernel(w)]
        rest = [w for w in model.parameters() if not (muon and _is_hidden_kernel(w))]
        self.each: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(rest, weight_decay=weight_decay, fused=True)
        ]
        # Muon takes only matrices, so it steps views that share the kernels' memory.
        self.matrices = [_as_matrix(kernel.detach()) for kernel in self.kernels]
        if self.matrices:
            self.each.append(Muon(self.matrices, weight_decay))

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


def _orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


def _is_hidden_kernel(weights: Tensor) -> bool:
    return weights.ndim == 4 and min(weights.shape[:2]) >= MIN_HIDDEN_CHANNELS


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
