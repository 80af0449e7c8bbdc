"""Muon (Jordan et al., 2024): momentum whose update is made nearly orthogonal.

``torch.optim.Muon`` takes no convolution weights, and handles its matrices one at a time.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from avrcore.hardware import choose_dtype

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
STEPS = 5


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of each wide matrix [M, rows, columns] towards 1."""
    a, b, c = NEWTON_SCHULZ
    x = F.normalize(matrices, dim=(1, 2), eps=1e-7).to(choose_dtype("auto", matrices.device))
    for _ in range(STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


class MuonUpdate(torch.optim.Optimizer):
    """Nesterov momentum and decoupled decay. Updates are scaled to Adam's size, so the two share a rate."""

    def __init__(self, weights: Iterable[Tensor], lr: Tensor, momentum: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        weights = [weight for weight in group["params"] if weight.grad is not None]
        if not weights:
            return
        for weight in weights:
            if "momentum" not in self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        momenta = [self.state[weight]["momentum"] for weight in weights]
        gradients = [weight.grad for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
        updates = torch._foreach_lerp(gradients, momenta, group["momentum"])
        for alike in _batches(updates):
            scale = 0.2 * math.sqrt(alike[0].shape[1])
            torch._foreach_copy_(alike, orthogonalise(torch.stack(alike)).mul_(scale).unbind())
        torch._foreach_add_(updates, weights, alpha=group["weight_decay"])
        torch._foreach_mul_(updates, group["lr"])
        torch._foreach_sub_(weights, updates)


def _batches(updates: Iterable[Tensor]) -> list[list[Tensor]]:
    """Wide matrix views of the updates, grouped by shape."""
    groups: dict[torch.Size, list[Tensor]] = {}
    for update in updates:
        in_memory_order = update if update.is_contiguous() else update.movedim(1, -1)
        matrix = in_memory_order.view(len(update), -1)
        matrix = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
        groups.setdefault(matrix.shape, []).append(matrix)
    return list(groups.values())
