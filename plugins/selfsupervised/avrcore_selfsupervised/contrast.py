"""SSPredRNet's label-free loss (eq. 19 of the PredRNet paper)."""

import attrs
import numpy as np
import torch
from attrs.validators import gt, le
from torch import Tensor

from avrcore import Batch, Model, Needs, Objective, ObjectiveSetup, ProblemFormat


class ErrorContrast(Objective):
    """Shrinks the prediction errors of intact sequences, and pushes those of broken ones past a margin."""

    @attrs.frozen(kw_only=True)
    class Config:
        margin: float = attrs.field(default=0.7, validator=[gt(0), le(100)])
        """The paper's τ: the error beyond which a broken sequence costs nothing."""

    sequences: Tensor

    @classmethod
    def needs(cls, config: Config, format: ProblemFormat) -> Needs:
        return Needs(tables={"intact", "broken"}, outputs={"errors"}, pixels=False)

    def __init__(self, config: Config, setup: ObjectiveSetup) -> None:
        super().__init__(config, setup)
        tables = setup.format.tables()
        intact, broken = (np.concatenate(tables[name])[:, None] for name in ("intact", "broken"))
        self.intact_count = len(intact)
        # One table, so that batch norm sees both kinds together and cannot tell them apart by statistics.
        sequences = np.concatenate([intact, broken])
        self.register_buffer("sequences", torch.from_numpy(sequences), persistent=False)

    def forward(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        # Panels in no sequence are encoded too, since the authors' batch norm sees them.
        features = model.encode(batch.panels)
        errors = model.reason(features, self.sequences)("errors").sum((2, 3))  # [B, sequences, blocks]
        # The first block is left free, unless it is the only one.
        errors = errors[..., 1:] if errors.shape[2] > 1 else errors
        intact, broken = errors[:, : self.intact_count], errors[:, self.intact_count :]
        return {
            "intact": intact.square().mean(2).sum() / 2,
            "broken": (self.config.margin - broken).relu().square().mean(2).sum() / 2,
        }
