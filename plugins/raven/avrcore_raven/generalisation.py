"""A-I-RAVEN and I-RAVEN-Mesh (Małkiński and Mańdziuk, 2025), which test how far a model generalises."""

from typing import Literal, NamedTuple, get_args

import attrs
import numpy as np
from numpy.typing import NDArray

from avrcore.data import Release, Resize
from avrcore_raven import identity, metadata
from avrcore_raven.dataset import IRaven
from avrcore_raven.listing import File, peek
from avrcore_raven.mesh import generate_with_mesh
from avrcore_raven.rules import ASPECTS, Limits
from avrcore_raven.scene import SPLITS, Configuration, RuleName, Scene
from avrcore_raven.settings import Settings

RegimeName = Literal[
    "color",
    "position",
    "size",
    "type",
    "color-size",
    "color-type",
    "size-type",
    "color-progression",
    "color-arithmetic",
    "color-distributethree",
]
_TRAINING_RULES: dict[str, RuleName] = {
    "progression": "Progression",
    "arithmetic": "Arithmetic",
    "distributethree": "Distribute_Three",
}


class Regime(NamedTuple):
    """Its aspects follow one rule in training and validation, and any other in the test."""

    aspects: frozenset[str]
    rule: RuleName

    @classmethod
    def named(cls, name: str) -> Regime:
        words = name.replace("position", "layout").split("-")
        return cls(frozenset(words).intersection(ASPECTS), _TRAINING_RULES.get(words[-1], "Constant"))

    def allows(self, split: str, aspect: str, rule: str) -> bool:
        return aspect not in self.aspects or (rule == self.rule) != (split == "test")


REGIMES = {name: Regime.named(name) for name in get_args(RegimeName)}


@attrs.frozen(kw_only=True)
class SmoothedSettings(Settings):
    resize: Resize = attrs.field(default="area", metadata={"own": True})
    """``area`` averages, as the dataset's authors do. ``nearest`` can erase a mesh's lines."""


def _sampled_rules(release: Release, files: list[File]) -> list[tuple[File, NDArray[np.uint8]]]:
    """The ``meta_matrix`` of some files of each split."""
    by_split = ([file for file in files if file.split == split and file.configuration] for split in SPLITS)
    sample = [file for own in by_split for file in own[:: max(1, len(own) // identity.SAMPLE)]]
    found = ((file, matrix) for file in sample for matrix in peek(release, file.name, "meta_matrix").values())
    shapes = (metadata.MATRIX_SHAPE, metadata.LONG_MATRIX_SHAPE)
    return [(file, (matrix != 0).view(np.uint8)) for file, matrix in found if matrix.shape in shapes]


def _has_mesh(matrix: NDArray[np.uint8]) -> bool:
    return "mesh" in metadata.rule_tags(matrix)


class IRavenMesh(IRaven):
    """I-RAVEN-Mesh: lines over the shapes follow a rule of their own, and every problem needs them."""

    Config = SmoothedSettings
    name, family = "iraven_mesh", "iraven"
    breakdown = (*IRaven.breakdown, "mesh")
    has_table = False

    def generate(self, seed: str, configuration: Configuration, limits: Limits) -> Scene:
        return generate_with_mesh(seed, configuration, limits)

    def objection(self, release: Release, home: str, files: list[File]) -> str | None:
        if all(_has_mesh(matrix) for _, matrix in _sampled_rules(release, files)):
            return None
        return "holds problems with no mesh. Name a copy of I-RAVEN-Mesh, or change data.name."


@attrs.frozen(kw_only=True)
class RegimeSettings(SmoothedSettings):
    regime: RegimeName = attrs.field(default="color", metadata={"own": True})
    """The attributes whose rule is Constant, or else the named one, in training, and another in the test."""

    def limits(self, split: str) -> Limits:
        limits, regime = super().limits(split), REGIMES[self.regime]
        allowed = zip(ASPECTS, limits.rules, strict=True)
        rules = [tuple(rule for rule in own if regime.allows(split, aspect, rule)) for aspect, own in allowed]
        return attrs.evolve(limits, rules=tuple(rules))


class AttributelessIRaven(IRaven):
    """A-I-RAVEN: the test pairs rules and attributes in ways that training never does."""

    Config = RegimeSettings
    config: RegimeSettings
    name, family = "a_iraven", "iraven"
    has_table = False

    def generate(self, seed: str, configuration: Configuration, limits: Limits) -> Scene:
        return super().generate(f"{self.config.regime} {seed}", configuration, limits)

    def objection(self, release: Release, home: str, files: list[File]) -> str | None:
        sample = _sampled_rules(release, files)
        if any(_has_mesh(matrix) for _, matrix in sample):
            return 'holds I-RAVEN-Mesh. Set data.name = "iraven_mesh", or name a copy of A-I-RAVEN.'
        possible, marker = _possible_regimes(sample), release.marker(files[0].name) or {}
        # A name only chooses among the regimes that the rules allow.
        stated = [
            marker.get("settings", {}).get("regime"),
            *(part.partition("attributeless-")[2] for part in home.lower().split("/")),
        ]
        possible = [name for name in possible if name in stated] or possible
        if self.config.regime in possible:
            return None
        found = f"the regime {' or '.join(possible)}" if possible else "no regime of A-I-RAVEN"
        return f"holds {found}, not {self.config.regime}. Change data.regime, or name that regime's folder."


def _possible_regimes(sample: list[tuple[File, NDArray[np.uint8]]]) -> list[str]:
    seen = {
        (file.split, tag.removesuffix(" rules"), rule)
        for file, matrix in sample
        if file.configuration
        for tag, rules in metadata.rules_by_aspect(file.configuration, matrix).items()
        for rule in rules
    }
    obeyed = {name: regime for name, regime in REGIMES.items() if all(regime.allows(*fact) for fact in seen)}
    if len(sample) < identity.ENOUGH:
        return list(obeyed)
    # Files of color-size also obey color; and those with no grid obey position, whatever they are.
    shown = {name: regime.aspects & {aspect for _, aspect, _ in seen} for name, regime in obeyed.items()}
    return [name for name in obeyed if not any(shown[name] < other for other in shown.values())]
