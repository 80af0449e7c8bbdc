"""The ``bongard_logo`` dataset."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar, Literal

import attrs
import numpy as np
from attrs.validators import min_len

from avrcore import Dataset, Limit, Problem, Source
from avrcore.data import PICTURE_SUFFIXES, SPLITS, Pixels, Release, Resize
from avrcore_bongard.logo.generator.problems import GeneratedPrograms
from avrcore_bongard.logo.ink import Ink
from avrcore_bongard.logo.layout import SPLIT_FILE, LogoFiles, write_index, write_problem
from avrcore_bongard.logo.names import FAMILIES, RELEASED_COUNT, family_of, tags_of
from avrcore_bongard.logo.painter import paint
from avrcore_bongard.logo.table import ProgramTable
from avrcore_bongard.sides import ANSWER, FORMAT, PANEL_ORDER
lazy from avrcore_bongard.logo.align import aligned


class BongardLogo(Dataset):
    """Bongard problems of drawn shapes: free-form, basic and abstract."""

    @attrs.frozen(kw_only=True)
    class Config(Dataset.Config):
        resize: Resize = "area"
        """``area`` averages; ``nearest`` breaks up thin strokes."""
        crop: bool = False
        """Crops each picture to the smallest circle round its ink, so that turning it cuts nothing off."""
        align: bool = False
        """Instead turns each shape onto its long axis and enlarges it; two separate shapes get half each."""
        families: tuple[Literal["ff", "bd", "hd"], ...] = attrs.field(
            default=("ff", "bd", "hd"), validator=min_len(1)
        )
        """The kinds of problem to keep: free-form, basic, abstract. Only their test splits exist."""
        max_shapes: Literal[1, 2] = attrs.field(default=2, metadata={"of_source": True})
        """The most shapes in a picture. With 1, each generated split has basic shapes of its own."""

    format = FORMAT
    breakdown = ("family", "shapes", "attribute")
    suffixes = (*PICTURE_SUFFIXES, ".json")
    humans: ClassVar = {"accuracy": 0.932, "source": "Nie et al., NeurIPS 2020 (experts)"}
    has_table = True
    revision = 2

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.archives = {f"*{SPLIT_FILE.lower()}": "*Bongard_V2*"}
        # Uncropped ink reaches into the corners, where a turn would cut it off.
        turns: tuple[str, ...] = ("rotate", "jitter") if config.crop else ()
        turns = ("wobble",) if config.align else turns
        self.safe_augmentations = (
            "mirror",
            "flip",
            "transpose",
            "shuffle_supports",
            "redraw_queries",
            *turns,
        )

    def source(self, release: Release | None) -> Source:
        return self._painted() if release is None else self._released(release)

    def limits(self) -> Sequence[Limit]:
        found = []
        if set(self.config.families) != set(FAMILIES):
            found += [Limit("families", role, "family", self.config.families) for role in SPLITS]
        if self.config.max_shapes == 1:
            found += [Limit("max_shapes", role, "shapes", ("1",)) for role in SPLITS]
        return found

    def _released(self, release: Release) -> Source:
        files = LogoFiles(release)
        provenance = release.provenance(files.anchor)
        return Source(
            provenance=provenance,
            splits=files.splits,
            load=lambda name: self._problem(name, files.pictures(name), published=provenance != "look-alike"),
            whole=provenance != "look-alike" and "train" in files.splits and _is_whole(files.splits),
            stratum=family_of,
            tags=tags_of,
            notes=files.notes,
        )

    def _painted(self) -> Source:
        config = self.config
        programs = (
            ProgramTable(config.table)
            if config.table
            else GeneratedPrograms(config.families, config.max_shapes, config.count, config.seed)
        )

        def load(name: str) -> Problem:
            pictures = paint(programs.program(name))
            return self._problem(
                name, [pictures[index] for index in PANEL_ORDER], published=bool(config.table)
            )

        return Source(
            provenance="regenerated" if config.table else "look-alike",
            splits=programs.splits,
            load=load,
            whole=bool(config.table) and _is_whole(programs.splits),
            stratum=family_of,
            tags=tags_of,
            save=lambda name, folder: write_problem(programs.program(name), folder),
            save_index=partial(write_index, programs.splits, programs.program),
        )

    def prepare(self, panels: Pixels) -> Pixels:
        fitted = [self._fit(Ink.of(picture)) for picture in panels.reshape(-1, *panels.shape[-2:])]
        return np.reshape(fitted, (*panels.shape[:-2], self.config.size, self.config.size))

    def _fit(self, ink: Ink) -> Pixels:
        size = self.config.size
        if self.config.align:
            return aligned(ink, size)
        return (ink.cropped(size) if self.config.crop else ink).resized(size, self.config.resize)

    def _problem(self, name: str, pictures: Sequence[Ink], *, published: bool) -> Problem:
        panels = np.stack([self._fit(ink) for ink in pictures])[:, None]
        original = [ink.darkness.tobytes() for ink in pictures]
        # A table and a release hold the same problems under the same names, in other poses.
        return Problem(name, panels, ANSWER, tags_of(name), original=original, known_by_name=published)


def _is_whole(splits: Mapping[str, Sequence[str]]) -> bool:
    return sum(map(len, splits.values())) == RELEASED_COUNT
