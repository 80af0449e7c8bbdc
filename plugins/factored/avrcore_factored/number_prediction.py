"""Training `invariants` without labels: each number of the likeliest candidate must stand out from others'.

Axes: B problems, O candidates, K numbers of a panel.
"""

import attrs
import torch
from attrs.validators import ge, gt, le
from torch import Tensor
from torch.nn import functional as F

from avrcore import Batch, Matrix, Misfit, Model, Needs, Objective, ObjectiveSetup, ProblemFormat
from avrcore_factored.invariants import Invariants


class NumberPrediction(Objective):
    """A wrong guess shares most of its numbers with the answer, so it still teaches most of the rules."""

    @attrs.frozen(kw_only=True)
    class Config:
        sharpness: float = attrs.field(default=4.0, validator=[gt(0), le(100)])
        """Multiplies the scores from which the model guesses the answer."""
        answer: float = attrs.field(default=1.0, validator=[ge(0), le(100)])
        """The weight of a second term, which trains the whole score on that guess."""
        temperature: float = attrs.field(default=10.0, validator=[gt(0), le(1000)])
        """Divides the scores in that term, so that it widens the guess's lead even where it is sure."""

    table: Tensor

    @classmethod
    def needs(cls, config: Config, format: ProblemFormat) -> Needs:
        if not isinstance(format, Matrix):
            raise Misfit("it predicts the last cell of a matrix")
        return Needs(tables={"completions"}, outputs={"scores"}, reasoner=Invariants, pixels=False)

    def __init__(self, config: Config, setup: ObjectiveSetup) -> None:
        super().__init__(config, setup)
        context, panels = setup.format.context, setup.format.panels
        # After the candidates come their rivals: the context's own panels, and another problem's candidates.
        lasts = [*range(context, panels), *range(context), *range(panels, 2 * panels - context)]
        table = torch.tensor([[*range(context), last] for last in lasts])
        self.register_buffer("table", table[None, :, None], persistent=False)

    def forward(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        format, reasoner = self.setup.format, model.reasoner
        assert isinstance(reasoner, Invariants)
        encoded = model.encode(batch.panels)
        features = tuple(torch.cat([maps, maps[:, format.context :].roll(1, 0)], 1) for maps in encoded)
        by_number = torch.cat([credit.sum(3) for credit, _ in reasoner.credits(features, self.table)], 2)
        own, rivals = by_number.tensor_split([format.options], 1)
        scores = own.sum(2)
        guess = (self.config.sharpness * scores.detach()).softmax(1)
        losses = F.softplus(rivals.logsumexp(1, keepdim=True) - own).mean(2)  # [B, O]
        return {
            "numbers": (guess * losses).sum(1).mean(),
            "answer": self.config.answer * F.cross_entropy(scores / self.config.temperature, guess),
        }
