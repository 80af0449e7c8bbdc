"""From what every number added to a score, the few relations worth telling."""

from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

from avrcore import Reason

MOST = 4
LEAST_SHARE = 0.1
ALIKE = 0.97
"""Numbers that correlate so strongly over a problem's panels say the same thing."""
FAINT = 0.75
BLENDED = 0.1
"""How much of a number's variation a mixture of two others may leave unexplained."""
HOLDS = 0.5
"""The largest squared miss at which a relation counts as holding."""


class Finding(NamedTuple):
    """One number of the panels, or one lattice. R is its relations."""

    subject: str
    pattern: Tensor
    """Its values in all the panels, flat."""
    values: list[str]
    relations: dict[str, int]
    """Each in words, with the number of equations that it stands for."""
    leads: Tensor
    """[R]: how much more each relation gave the chosen option than the mean one."""
    misses: Tensor
    """[R]: how far each is from holding, with that option in place."""

    def is_like(self, other: Finding) -> bool:
        if self.pattern.shape != other.pattern.shape:
            return False
        return bool(torch.corrcoef(torch.stack([self.pattern, other.pattern]))[0, 1].abs() > ALIKE)

    def told(self, share: float) -> Reason | None:
        """One relation may imply others, so the strictest of those that hold is told."""
        holding = [
            name for name, miss in zip(self.relations, self.misses.tolist(), strict=True) if miss < HOLDS
        ]
        if not holding:
            return None
        return Reason(self.subject, self.values, max(holding, key=self.relations.__getitem__), share)


def _is_blend(finding: Finding, findings: list[Finding]) -> bool:
    """Whether it is only a mixture of the same measure of two other groups, as a whole is of its halves."""
    measure = finding.subject.partition(" of ")[0]
    kin = [
        other
        for other in findings
        if other.subject.startswith(f"{measure} of ") and other.pattern.shape == finding.pattern.shape
    ]
    own = finding.pattern - finding.pattern.mean()
    for pair in combinations(
        [other.pattern - other.pattern.mean() for other in kin if not finding.is_like(other)], 2
    ):
        parts = torch.stack(pair, 1)
        weights = parts.pinverse() @ own
        if (weights > 0).all() and (parts @ weights - own).norm() < BLENDED * own.norm():
            return True
    return False


def _plainest(group: list[Finding], order: list[str]) -> Finding:
    """The first with a measured name. A faint copy, as a nearly empty group gives, is passed over."""
    named = [each for each in group if not each.subject.startswith(("learnt", "spread"))] or group
    widest = max(float(each.pattern.std()) for each in named)
    clear = [each for each in named if each.pattern.std() >= FAINT * widest]
    return min(clear, key=lambda each: order.index(each.subject))


def weightiest(findings: list[Finding]) -> list[Reason]:
    """Findings that say the same thing are joined, and told once."""
    order = [finding.subject for finding in findings]
    joined: list[list[Finding]] = []
    for finding in sorted(findings, key=lambda finding: -finding.leads.sum()):
        if finding.leads.sum() > 0:
            if (alike := next((group for group in joined if finding.is_like(group[0])), None)) is None:
                joined.append(alike := [])
            alike.append(finding)
    joined = [group for group in joined if not all(_is_blend(finding, findings) for finding in group)]
    weights = [sum(float(finding.leads.sum()) for finding in group) for group in joined]
    reasons = []
    for group, weight in zip(joined, weights, strict=True):
        plainest = _plainest(group, order)
        if (share := weight / sum(weights)) >= LEAST_SHARE and (reason := plainest.told(share)):
            reasons.append(reason)
    return sorted(reasons, key=lambda reason: -reason.share)[:MOST]
