"""Training the grouped predictor on a matrix's own rows, with or without its answer.

Axes: B problems, R rows, C columns, K candidates, S predictions a problem, F numbers in an embedding.
"""

import math

import attrs
import torch
from attrs.validators import ge, le
from torch import Tensor
from torch.nn import functional as F

from avrcore import (
    Batch,
    Features,
    InferenceRule,
    Matrix,
    Misfit,
    Model,
    Needs,
    Objective,
    ObjectiveSetup,
    ProblemFormat,
)
from avrcore.nn import one_hot
from avrcore_factored.grouped import GroupedPredictor, Prediction

EXCLUDED = -1e4


def _matrix(format: ProblemFormat) -> Matrix:
    if not isinstance(format, Matrix) or format.rows < 2:
        raise Misfit("it needs a matrix of two or more rows")
    return format


def _last_row(
    reasoner: GroupedPredictor, embeddings: Tensor, matrix: Matrix
) -> tuple[Tensor, Tensor, Prediction]:
    """The full rows [B, R − 1, C, F], the last row's start [B, C − 1, F], and predictions of its end: one
    from each full row, then one from them all."""
    full = (matrix.rows - 1) * matrix.columns
    rows, start = (
        embeddings[:, :full].unflatten(1, (-1, matrix.columns)),
        embeddings[:, full : matrix.context],
    )
    evidence = reasoner.compare(rows, start[:, None])
    return rows, start, reasoner.predict(torch.cat([evidence, reasoner.join(evidence)[:, None]], 1))


class RowPrediction(Objective):
    """Predicts each row's last panel from the other rows, against every context panel of the batch.

    Without labels, the model's own guess completes the last row, which then serves as an example for the
    others. A wrong guess does little harm as an example. The ``answer`` term uses the guess as a label,
    which would lock in early mistakes, so that term starts only at `Config.guess_from`.
    """

    @attrs.frozen(kw_only=True)
    class Config:
        labels: bool = False
        """Whether the answer completes the last row, and is trained on."""
        separation: float = attrs.field(default=1.0, validator=[ge(0), le(100)])
        """The weight of the term that keeps a problem's candidates apart."""
        answer: float = attrs.field(default=1.0, validator=[ge(0), le(100)])
        """The weight of predicting the last row's answer: the label, or else the model's own guess."""
        guess_from: float = attrs.field(default=0.3, validator=[ge(0), le(1)])
        """Without labels, the share of the run after which guesses are trained on."""

    pairs: Tensor
    others: Tensor

    @classmethod
    def needs(cls, config: Config, format: ProblemFormat) -> Needs:
        return Needs(
            length=_matrix(format).context + 1,
            reasoner=GroupedPredictor,
            labels=config.labels,
            progress=bool(config.answer) and not config.labels,
            pixels=False,
        )

    def __init__(self, config: Config, setup: ObjectiveSetup) -> None:
        super().__init__(config, setup)
        self.matrix = matrix = _matrix(setup.format)
        # For each full row, the rows that are its examples. The completed last row comes last.
        others = [other for row in range(matrix.rows - 1) for other in range(matrix.rows) if other != row]
        self.register_buffer("others", torch.tensor(others), persistent=False)
        self.register_buffer("pairs", torch.triu_indices(matrix.choices, matrix.choices, 1), persistent=False)

    def forward(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        reasoner, matrix, config = model.reasoner, self.matrix, self.config
        assert isinstance(reasoner, GroupedPredictor)
        embeddings = reasoner.embed(model.encode(batch.panels)[-1])
        context, candidates = embeddings.split([matrix.context, matrix.choices], 1)
        rows, start, last = _last_row(reasoner, embeddings, matrix)
        fit_BSK = -last.distance(candidates)
        belief_BK = self._belief(fit_BSK.detach(), batch)
        chosen = one_hot(belief_BK.argmax(-1), matrix.choices)
        completed = torch.cat([start, (chosen[..., None] * candidates).sum(1, keepdim=True)], 1)

        every_row = torch.cat([rows, completed[:, None]], 1)
        examples = every_row.index_select(1, self.others).unflatten(1, (matrix.rows - 1, -1))
        evidence = reasoner.compare(examples, rows[:, :, None, :-1])  # [B, R − 1, R − 1, G, H]
        # Each full row alone, which needs no guess; then all the other rows together.
        evidence = torch.cat([evidence[:, :, :-1], reasoner.join(evidence)[:, :, None]], 2)
        known = reasoner.predict(evidence.flatten(1, 2))
        rivals_BSM = -Prediction(*(part.flatten(0, 1) for part in known)).distance(context.flatten(0, 1))
        own_BSK = -known.distance(candidates)
        problem = torch.arange(len(context), device=context.device)[:, None] * matrix.context
        ends = torch.arange(1, matrix.rows, device=context.device) * matrix.columns - 1
        targets = (problem + ends)[..., None].expand(-1, -1, matrix.rows - 1).flatten()
        terms = {"rows": F.cross_entropy(torch.cat([rivals_BSM, own_BSK.flatten(0, 1)], 1), targets)}

        if config.separation:
            terms["separation"] = config.separation * self._confusion(known.precision, candidates)
        if config.answer:
            weight = config.answer
            if not config.labels and batch.progress is not None:
                weight = weight * (batch.progress >= config.guess_from)
            joint = Prediction(*(part[:, -1] for part in last))
            strangers = torch.eye(len(context), device=context.device).repeat_interleave(matrix.context, 1)
            logits = torch.cat(
                [fit_BSK[:, -1], strangers * EXCLUDED - joint.distance(context.flatten(0, 1))], 1
            )
            likelihood = logits.log_softmax(1)[:, : matrix.choices]
            terms["answer"] = -weight * (belief_BK * likelihood).sum(1).mean()
        return terms

    def _belief(self, fit_BSK: Tensor, batch: Batch) -> Tensor:
        if batch.answers is None:
            return fit_BSK.sum(1).softmax(-1)
        return one_hot(batch.answers[:, 0], self.matrix.choices).float()

    def _confusion(self, precision: Tensor, candidates: Tensor) -> Tensor:
        """How easily two candidates would be mistaken for each other, even by a perfect prediction.

        A batch's panels differ in many attributes, so the easiest few would tell them apart. A problem's
        candidates differ in few, and keeping them apart makes the embedding carry each one.
        """
        gaps = (
            candidates.index_select(1, self.pairs[0]) - candidates.index_select(1, self.pairs[1])
        ).square()
        with torch.autocast(gaps.device.type, enabled=False):
            closeness = -(precision @ gaps.mT)
        return F.softplus(closeness.logsumexp(-1) + math.log(2 / self.matrix.choices)).mean()


class Nearest(InferenceRule):
    """Chooses the candidate nearest to the grouped predictor's prediction, which is made once a problem."""

    @attrs.frozen(kw_only=True)
    class Config:
        single_rows: float = attrs.field(default=0.0, validator=[ge(0), le(100)])
        """The weight of the predictions from each full row alone, beside the one from them all."""

    @classmethod
    def needs(cls, config: Config, format: ProblemFormat) -> Needs:
        return Needs(length=_matrix(format).context + 1, reasoner=GroupedPredictor)

    def __call__(self, model: Model, features: Features) -> Tensor:
        reasoner, matrix = model.reasoner, _matrix(self.format)
        assert isinstance(reasoner, GroupedPredictor)
        embeddings = reasoner.embed(features[-1])
        fit_BSK = -_last_row(reasoner, embeddings, matrix)[2].distance(embeddings[:, matrix.context :])
        return fit_BSK[:, -1:] + self.config.single_rows * fit_BSK[:, :-1].sum(1, keepdim=True)
