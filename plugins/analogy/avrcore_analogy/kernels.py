"""The analogy kernels that compare features: task inference and the variational latent."""

from torch import Tensor, nn
from torch.nn import functional as F

from avrcore_analogy.copinet import RuleCode
from avrcore_analogy.queries import Versions

LATENT_SIZE = 256
LOG_VARIANCE_LIMIT = 10.0


def code_mismatch(teacher: Tensor, learner: Tensor) -> Tensor:
    """A_e of equation 2, between two codes [..., 64] read as logits."""
    target = teacher.sigmoid().expand_as(learner)
    return F.binary_cross_entropy_with_logits(learner, target, reduction="none").mean(-1)


def teaching(outputs: Tensor, fixed: bool) -> Tensor:
    return outputs.detach() if fixed else outputs


def _spread(outputs: Tensor) -> Tensor:
    """How much the supports' outputs vary over the batch. A constant head meets either kernel trivially."""
    return outputs.detach()[:, 0].std(0, correction=0).mean()


class InferenceKernel(nn.Module):
    """Asks each query for the rule code of its support (equation 2)."""

    def __init__(self, feature_size: int, fixed_teacher: bool) -> None:
        super().__init__()
        self.fixed_teacher = fixed_teacher
        self.rule_code = RuleCode(feature_size)

    def forward(self, versions: Versions) -> dict[str, Tensor]:
        codes = self.rule_code(versions.feature()).float()
        support = teaching(codes[:, :1], self.fixed_teacher)
        return {"analogy": code_mismatch(support, codes[:, 1:]).mean(), "stat/spread": _spread(codes)}


class VariationalKernel(nn.Module):
    """The divergence KL(support ‖ query) between Gaussian latents (equation 3)."""

    def __init__(self, feature_size: int, fixed_teacher: bool) -> None:
        super().__init__()
        self.fixed_teacher = fixed_teacher
        self.latent = nn.Linear(feature_size, 2 * LATENT_SIZE)

    def forward(self, versions: Versions) -> dict[str, Tensor]:
        mean, log_variance = self.latent(versions.feature()).float().chunk(2, -1)
        log_variance = log_variance.clamp(-LOG_VARIANCE_LIMIT, LOG_VARIANCE_LIMIT)
        of_queries = log_variance[:, 1:]
        log_ratio = teaching(log_variance[:, :1], self.fixed_teacher) - of_queries
        shift = teaching(mean[:, :1], self.fixed_teacher) - mean[:, 1:]
        divergence = (log_ratio.exp() - log_ratio + shift.square() * (-of_queries).exp() - 1).mean() / 2
        return {"analogy": divergence, "stat/spread": _spread(mean)}
