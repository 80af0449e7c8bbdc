"""Analogical learning (Kim et al., 2020): equations 5 and 6."""

from typing import Literal

import attrs
import torch
from attrs.validators import ge, le
from torch import Tensor, nn

from avrcore import (
    Batch,
    CompletionLoss,
    Misfit,
    Model,
    Needs,
    ObjectiveChoice,
    ObjectiveSetup,
    ProblemFormat,
    WrappingObjective,
)
from avrcore_analogy.generative import GenerativeKernel
from avrcore_analogy.kernels import InferenceKernel, VariationalKernel
from avrcore_analogy.queries import Versions, judge_versions

MAX_QUERIES = 16
MAX_WEIGHT = 1e6


class Analogy(WrappingObjective):
    """Trains on each problem and on copies with one context panel behind noise, and ties them together."""

    @attrs.frozen(kw_only=True)
    class Config:
        base: ObjectiveChoice = attrs.field(factory=lambda: ObjectiveChoice.of("nce"))
        """The supervised objective, which is applied to the whole problem and to each query."""
        queries: int = attrs.field(default=2, validator=[ge(1), le(MAX_QUERIES)])
        """Damaged copies of each problem, the paper's k. Each hides a different panel."""
        kernel: Literal["plain", "inference", "variational", "generative"] = "plain"
        """What ties a query to its problem besides the answer: nothing, a rule code (+Inf), a Gaussian
        latent (+Var), or the pixels that a decoder rebuilds (+Gen)."""
        query_weight: float = attrs.field(default=1.0, validator=[ge(0), le(MAX_WEIGHT)])
        """Multiplies the base's mean loss on the queries. Their number gives equation 6's sum."""
        kernel_weight: float = attrs.field(default=1.0, validator=[ge(0), le(MAX_WEIGHT)])
        """Multiplies the kernel's term, which is a mean over queries and over units or pixels."""
        fixed_teacher: bool = True
        """Whether the gradient of equations 2, 3 and 7 stops at the support or source."""

    @classmethod
    def needs(cls, config: Config, format: ProblemFormat) -> Needs:
        base = super().needs(config, format)
        if not base.labels or "completions" not in base.tables:
            raise Misfit(
                f"its base must train on the answers by scoring each option, and {config.base} does not"
            )
        if config.queries > format.context:
            raise Misfit(
                f"each of its {config.queries} queries hides another of only {format.context} panels"
            )
        reads_feature = config.kernel in ("inference", "variational")
        return attrs.evolve(base, outputs=base.outputs | {"feature"}) if reads_feature else base

    def __init__(self, config: Config, setup: ObjectiveSetup) -> None:
        super().__init__(config, setup)
        refuse_adapting_base(self)
        self.context = setup.format.context
        self.kernel: nn.Module | None = None
        if config.kernel == "inference":
            self.kernel = InferenceKernel(setup.feature_size, config.fixed_teacher)
        elif config.kernel == "variational":
            self.kernel = VariationalKernel(setup.feature_size, config.fixed_teacher)
        elif config.kernel == "generative":
            self.kernel = GenerativeKernel(setup)

    def forward(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        return self.terms(model, judge_versions(model, batch, self.context, self.config.queries))

    def terms(self, model: Model, versions: Versions) -> dict[str, Tensor]:
        """The base's terms for the support, their means over the queries, and the kernel's."""
        support, *queries = [
            # Any other kind of base may read other panels or tables, so it makes its own pass.
            self.base.terms(reasoning, batch)
            if isinstance(self.base, CompletionLoss)
            else self.base(model, batch)
            for reasoning, batch in versions.each()
        ]
        terms = {}
        for name in support if queries else ():
            terms[f"{name}_of_queries"] = torch.stack([query[name] for query in queries]).mean()
        terms = support | weighted(terms, self.config.query_weight)
        if self.kernel is None:
            return terms
        return add_terms(terms, weighted(self.kernel(versions), self.config.kernel_weight))


def weighted(terms: dict[str, Tensor], weight: float) -> dict[str, Tensor]:
    return {name: term if name.startswith("stat/") else weight * term for name, term in terms.items()}


def add_terms(terms: dict[str, Tensor], more: dict[str, Tensor]) -> dict[str, Tensor]:
    """Join two sets of loss terms, adding those that have the same name."""
    return {**terms, **{name: terms[name] + term if name in terms else term for name, term in more.items()}}


def refuse_adapting_base(wrapper: WrappingObjective) -> None:
    if wrapper.base.adaptation_size:
        raise Misfit(
            f"its base, {wrapper.config.base}, adapts the weights and so must be the outermost objective"
        )
