"""Contrast between different problems: equations 7 to 9."""

import math
from typing import Any

import attrs
from attrs.validators import ge, le
from torch import Tensor
from torch.nn import functional as F

from avrcore import Model, Needs, ObjectiveSetup, ProblemFormat
from avrcore_analogy.analogy import MAX_QUERIES, MAX_WEIGHT, Analogy, add_terms
from avrcore_analogy.copinet import RuleCode
from avrcore_analogy.kernels import InferenceKernel, code_mismatch, teaching
from avrcore_analogy.queries import Versions

LOGIT_LIMIT = math.log(999)
"""Keeps probabilities within 0.001…0.999. Under a negative weight the loss would otherwise have no floor."""


class MetaContrast(Analogy):
    """Adds to `analogy` a term that draws problems with like rule codes together and pushes others apart."""

    @attrs.frozen(kw_only=True)
    class Config(Analogy.Config):
        queries: int = attrs.field(default=2, validator=[ge(0), le(MAX_QUERIES)])
        """Damaged copies of each problem. With 0, the contrast is added to the base alone."""
        near: float = attrs.field(default=0.2, validator=[ge(0), le(0.5)])
        """The paper's p: problems whose normalised codes are closer than this attract."""
        far: float = attrs.field(default=0.4, validator=[ge(0), le(0.5)])
        """The paper's n: problems whose normalised codes are farther apart than this repel."""
        contrast_weight: float = attrs.field(default=1.0, validator=[ge(0), le(MAX_WEIGHT)])
        """Multiplies equation 7's term, which is a mean over pairs and units."""

        def __attrs_post_init__(self) -> None:
            if self.kernel != "plain" and not self.queries:
                raise ValueError(f"'queries' must be at least 1 for the kernel {self.kernel!r}")

    @classmethod
    def needs(cls, config: Any, format: ProblemFormat) -> Needs:
        needs = super().needs(config, format)
        return attrs.evolve(needs, outputs=needs.outputs | {"feature"})

    def __init__(self, config: Config, setup: ObjectiveSetup) -> None:
        super().__init__(config, setup)
        # The paper has one inference encoder, so the inference kernel's serves here too.
        self.rule_code = None if isinstance(self.kernel, InferenceKernel) else RuleCode(setup.feature_size)

    def terms(self, model: Model, versions: Versions) -> dict[str, Tensor]:
        rule_code = self.kernel.rule_code if isinstance(self.kernel, InferenceKernel) else self.rule_code
        assert rule_code is not None
        source = rule_code(versions.feature()[:, 0]).float()
        target = source.roll(-1, 0)  # batches are shuffled, so the next problem is a random partner
        directions = F.normalize(source.detach(), dim=1)
        distance = (directions - directions.roll(-1, 0)).norm(dim=1)
        weight = (self.config.near - distance).clamp(0, 1) - (distance - self.config.far).clamp(0, 1)
        teacher = teaching(source, self.config.fixed_teacher)
        mismatch = code_mismatch(teacher, target.clamp(-LOGIT_LIMIT, LOGIT_LIMIT))
        contrast = self.config.contrast_weight * (weight * mismatch).mean()
        return add_terms(
            super().terms(model, versions), {"contrast": contrast, "stat/distance": distance.mean()}
        )
