"""One run's scores, and the facts that say which experiment it is."""

import os
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from avrcore.data import Pack
from avrcore.recipe import SPEED_ONLY, flatten, registry
from avrcore.runs import (
    PARTIAL,
    TRAINED_ON_LESS,
    Run,
    departures,
    mean_by_value,
    scored_problems,
    solved,
)

INCIDENTAL = (*SPEED_ONLY, "train.seed", "train.snapshots", "data.root", "data.table")
"""Settings in which repeats of one experiment may differ. The data's fingerprints stand in for its path."""


@attrs.frozen(kw_only=True, eq=False, slots=False)
class Result:
    """One run's scores on one set of problems."""

    run: Run
    record: dict[str, Any]
    """``results.json``, or an evaluation in its form."""
    row: str
    column: str
    changed: Sequence[str] = ()
    """What ``--set`` changed in its sweep."""
    varied: bool = False
    """Whether its labels stand for changes to its recipe's method."""
    candidate: str = ""
    """Its labels on the axes that its sweep chooses along."""
    contest: str = ""
    """Its other labels."""

    @property
    def is_transfer(self) -> bool:
        return "overrides" in self.record

    @property
    def split(self) -> str:
        """The split that the tables show. Settings that compete are compared on validation."""
        order = ("val", "test") if self.candidate else ("test", "val")
        return next(split for split in order if split in self.record["accuracy"])

    def breakdown(self, tag: str) -> dict[str, float]:
        """Accuracy by a tag's values. If the results lack it, it is worked out from the test scores."""
        return self.record["breakdown"][self.split].get(tag) or self._by_other_tag(tag)

    @cached_property
    def _by_other_tag(self) -> Callable[[str], dict[str, float]]:
        return cache(partial(mean_by_value, splits=self._marked))

    @property
    def other_tags(self) -> set[str]:
        return {tag for pack, _ in self._marked for tags in pack.tags.distinct for tag in tags}

    @cached_property
    def _marked(self) -> list[tuple[Pack, NDArray[np.float64]]]:
        if self.is_transfer or self.split != "test":
            return []  # only a run's own test scores are kept
        return [
            (pack, solved(scores, pack.answers)) for pack, scores in scored_problems(self.run)[1].values()
        ]

    @property
    def caveat(self) -> str | None:
        """What a reader must know of a solver's accuracy."""
        if not self.run.info.get("solver"):
            return None
        lost = "{failed:,} failed and {unreadable:,} unreadable answer(s) count as wrong; "
        known = lost.format_map(self.record) if self.record["failed"] or self.record["unreadable"] else ""
        return f"{known}what it was trained on is unknown"

    @property
    def lone_configuration(self) -> str | None:
        """The configuration of all its problems, where they are only a part of the dataset."""
        found = self.record["breakdown"][self.split].get("configuration", {})
        return next(iter(found)) if len(found) == 1 and not self.record["whole"] else None

    @cached_property
    def settings(self) -> dict[str, Any]:
        recipe = flatten(self.run.settings)
        kept = {key: value for key, value in recipe.items() if key not in INCIDENTAL}
        other = {f"evaluate.{key}": value for key, value in self.record.get("overrides", {}).items()}
        problems = "+".join(fingerprint[:6] for fingerprint in self.run.info["data"].values())
        if files := self.record.get("files"):
            problems += f"+{files[-6:]}"
        registered = self.run.info.get("registered", {}).items()
        return (
            {key: value for key, value in kept.items() if not key.startswith("published.")}
            | _versions(recipe, self.run.info.get("versions", {}))
            | {f"code of {key}": origin["code"] for key, origin in registered if "callback." not in key}
            | {"train.pieces": (self.run.results or {}).get("pieces", recipe.get("train.pieces", 1))}
            # Two solvers may have one name, and nothing else tells them apart.
            | ({"folder": os.path.relpath(self.run.folder)} if self.run.info.get("solver") else {})
            | other
            | {"problems": problems}
        )

    @property
    def scale(self) -> tuple[str, ...]:
        """In words, where its problems came from and how it falls short of a full experiment."""
        trained_on = (self.is_transfer and self.run.results) or self.record
        facts = {
            f"provenance {self.record['provenance']}": True,
            f"trained on provenance {trained_on['provenance']}": trained_on["provenance"]
            != self.record["provenance"],
            PARTIAL: not self.record["whole"],
            TRAINED_ON_LESS: TRAINED_ON_LESS in self.departures,
            "scaled down": self.record["scaled_down"],
            "without the problems that it trained on": self.record.get("left_out"),
            # Scores that the first release took on other data were not checked for such problems.
            "perhaps with problems that it trained on": not (
                self.record.get("training_known", not self.is_transfer) or self.run.info.get("solver")
            ),
            "validation accuracy": self.split == "val",
            f"run with {' '.join(self.changed)}": self.changed,
        }
        return tuple(fact for fact, holds in facts.items() if holds)

    @cached_property
    def departures(self) -> set[str]:
        """Why it compares with no published figure."""
        changed = [change.partition("=")[0] for change in self.changed]
        reasons = departures(self.record, self.run.info, flatten(self.run.settings), changed)
        return {*reasons, *(["validation accuracy"] if self.split == "val" else [])}


def _versions(recipe: dict[str, Any], recorded: dict[str, str]) -> dict[str, str]:
    """The versions that a run recorded for the core, and for the plugins that its components came from."""
    installed = registry()
    used = {"avrcore"}
    for name in (value for key, value in recipe.items() if key.endswith(".name")):
        offers = [offers for key, offers in installed.components.items() if key.partition(".")[2] == name]
        # A component that is unknown here came from one of the plugins that are no longer installed.
        gone = recorded.keys() - installed.versions.keys() - {"python", "torch"}
        used |= {offer.package for own in offers for offer in own} or gone
    return {package: version for package, version in recorded.items() if package in used}
