"""The predictive reasoning block (eqs. 5 to 10 of the PredRNet paper) and its variants (Table V).

A batch of sequences is one channels-last tensor [S, D, L, P]: S sequences, D channels, L panels in a
sequence, P positions in a panel's map. The paper writes C + 1 for L, and L for P.
"""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from avrcore.nn import ConvNorm, Dropout

Variant = Literal[
    "error", "mlp", "no_error", "error_only", "context_prediction", "context_prediction_choice", "sum"
]
EXPANSION = 4


def error_size(target: Tensor, prediction: Tensor) -> Tensor:
    """The distance [S] between two maps [S, D, 1, P], each averaged over positions and of unit length."""
    target, prediction = (F.normalize(maps.float().mean((2, 3)), dim=1) for maps in (target, prediction))
    # The gradient of `vector_norm` is 0 at zero, where that of a plain square root is infinite.
    return torch.linalg.vector_norm(target - prediction, dim=1)


class Refiner(nn.Module):
    """Eqs. 9 and 10: two 3×3 convolutions of the evidence, plus a 1×1 shortcut of the block's input."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.branch = nn.Sequential(ConvNorm(width, EXPANSION * width), ConvNorm(EXPANSION * width, width))
        self.dropout = Dropout(dropout)
        self.shortcut = ConvNorm(width, width, 1, relu=False)

    def forward(self, evidence: Tensor, sequences: Tensor) -> Tensor:
        """`evidence` has the shape of `sequences`, or a single row, which is then added to every row."""
        return self.dropout(self.branch(evidence)) + self.shortcut(sequences)


class MergingRefiner(Refiner):
    """For evidence with one row too many: the branch's last two rows are added to make one."""

    def forward(self, evidence: Tensor, sequences: Tensor) -> Tensor:
        refined = self.dropout(self.branch(evidence))
        merged = torch.cat([refined[:, :, :-2], refined[:, :, -2:].sum(2, keepdim=True)], 2)
        return merged + self.shortcut(sequences)


class PredictiveBlock(nn.Module):
    """Predicts the last panel from the context, then refines the sequence with the prediction's error."""

    def __init__(self, width: int, length: int, dropout: float, variant: Variant, *, refines: bool) -> None:
        super().__init__()
        self.variant = variant
        self.predictor = None if variant == "no_error" else ConvNorm(width, width, (length - 1, 1))
        refiner = MergingRefiner if variant == "context_prediction_choice" else Refiner
        self.refiner = refiner(width, dropout) if refines else None

    def forward(self, sequences: Tensor, measure: bool) -> tuple[Tensor, Tensor | None]:
        """The refined sequences and, if `measure` is set, the size [S] of each one's error."""
        evidence, size = sequences, None
        if self.predictor is not None:
            context, last = sequences.split([sequences.shape[2] - 1, 1], 2)  # eq. 5
            target, prediction = F.relu(last), self.predictor(context)  # eq. 6
            size = error_size(target, prediction) if measure else None
            if self.refiner is not None:
                evidence = torch.cat(self._evidence(context, target, prediction), 2)  # eq. 8
        return sequences if self.refiner is None else self.refiner(evidence, sequences), size

    def _evidence(self, context: Tensor, target: Tensor, prediction: Tensor) -> list[Tensor]:
        match self.variant:
            case "error_only":
                return [target - prediction]
            case "context_prediction":
                return [context, prediction]
            case "context_prediction_choice":
                return [context, prediction, target]
            case "sum":
                return [context, target + prediction]
        return [context, target - prediction]  # eq. 7
