"""Learning Bongard problems from their supports alone: each in turn plays the query."""

import attrs
import numpy as np
import torch
from attrs.validators import ge, gt, le
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from avrcore import (
    Batch,
    Features,
    InferenceRule,
    Misfit,
    Model,
    Needs,
    Objective,
    ObjectiveSetup,
    ProblemFormat,
    TwoSets,
)
from avrcore_factored.embedding import PanelEmbedding


def _sets(format: ProblemFormat) -> TwoSets:
    if not isinstance(format, TwoSets):
        raise Misfit("it needs two sets of supports")
    return format


def _without(sets: TwoSets, place: int, query: int) -> list[list[int]]:
    """Each side less its support at `place`, then the query."""
    kept = [index for index in range(sets.support) if index != place]
    return [[*(side * sets.support + index for index in kept), query] for side in range(2)]


class LeaveOneOut(Objective):
    """Asks for the side of every support, given the others. The real queries take no part."""

    @attrs.frozen(kw_only=True)
    class Config:
        contrast: float = attrs.field(default=0.0, validator=[ge(0), le(100)])
        """The weight of a second task: telling each positive from all other pictures of the batch."""
        temperature: float = attrs.field(default=0.1, validator=[gt(0), le(100)])
        """Divides the cosines of that task."""

    table: Tensor
    sides: Tensor

    @classmethod
    def needs(cls, config: Config, format: ProblemFormat) -> Needs:
        return Needs(length=_sets(format).support, outputs={"scores"}, pixels=False)

    def __init__(self, config: Config, setup: ObjectiveSetup) -> None:
        super().__init__(config, setup)
        self.sets = sets = _sets(setup.format)
        table = [_without(sets, panel % sets.support, panel) for panel in range(sets.context)]
        self.register_buffer("table", torch.tensor(table)[:, :, None], persistent=False)
        self.register_buffer("sides", torch.arange(sets.context) // sets.support, persistent=False)
        self.project = PanelEmbedding(setup.shapes[-1], 256, 128, 0.0) if config.contrast else None

    def forward(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        features = model.encode(batch.panels)
        scores = model.reason(features, self.table)("scores").sum(3).float()
        terms = {"side": F.cross_entropy(scores.flatten(0, 1), self.sides.repeat(len(scores)))}
        if self.project is not None:
            terms["contrast"] = self.config.contrast * self._contrast(self.project(features[-1]))
        return terms

    def _contrast(self, embeddings: Tensor) -> Tensor:
        """The mean of the other positives must pick out a positive among the batch's pictures [B, N, F]."""
        count, support = len(embeddings), self.sets.support
        pictures = F.normalize(embeddings, dim=-1)
        positives = pictures[:, :support]
        concepts = F.normalize(positives.sum(1, keepdim=True) - positives, dim=-1) / self.config.temperature
        right = (concepts * positives).sum(-1)
        own_positives = torch.eye(count, device=right.device)[:, :, None] * (self.sides == 0)
        rivals = (concepts @ pictures.flatten(0, 1).T).float() - 1e4 * own_positives.flatten(1)[:, None]
        return F.softplus(rivals.logsumexp(-1) - right).mean()


class MeanOverLeaveOuts(InferenceRule):
    """Averages a query's scores over every way of leaving out one support of each side."""

    @classmethod
    def needs(cls, config: InferenceRule.Config, format: ProblemFormat) -> Needs:
        return Needs(length=_sets(format).support, outputs={"scores"})

    def tables(self) -> dict[str, NDArray[np.int64]]:
        sets = _sets(self.format)
        queries = range(sets.context, sets.panels)
        table = [[_without(sets, place, query) for place in range(sets.support)] for query in queries]
        return {"leave_outs": np.array(table, dtype=np.int64).transpose(0, 2, 1, 3).copy()}

    def __call__(self, model: Model, features: Features) -> Tensor:
        return model.reason(features, model.table("leave_outs"))("scores").mean(3)
