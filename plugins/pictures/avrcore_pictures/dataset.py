"""A folder or archive of pictures, with a folder for each problem."""

import zlib
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np
from attrs.validators import ge, le, optional

from avrcore import Dataset, Matrix, Problem, ProblemFormat, Source, TwoSets, UserError
from avrcore.data import (
    ORIGINAL_SIZE,
    PICTURE_SUFFIXES,
    Grid,
    Layout,
    Pixels,
    Release,
    Resize,
    open_picture,
    resize,
    to_pixels,
)
from avrcore.recipe import DatasetChoice
from avrcore_pictures.answers import answer_of, read_rows, split_of
from avrcore_pictures.folders import Puzzle, find_puzzles

UNREAD = (".gif", ".bmp", ".webp", ".tif", ".tiff", ".heic", ".avif", ".svg")
"""Listed only to be named, since a problem that has no other pictures would vanish."""
SUFFIXES = (*PICTURE_SUFFIXES, *UNREAD, ".csv")
ARCHIVES = {"*.[pj][np]*g": "*"}
"""Archives in the folder are opened only if it has no loose pictures."""
MAX_PANELS = 256
HELD_BACK = 10
"""Without validation problems, one training problem in so many becomes one."""

_puzzles: dict[str, list[Puzzle]] = {}
"""Those of the release that was listed last, by its fingerprint. A recipe is built several times over."""


def _listed(release: Release) -> list[Puzzle]:
    if release.fingerprint not in _puzzles:
        _puzzles.clear()
        _puzzles[release.fingerprint] = find_puzzles(release)
    return _puzzles[release.fingerprint]


def _count(least: int) -> Any:
    return attrs.field(
        default=None, validator=optional([ge(least), le(MAX_PANELS)]), metadata={"of_source": True}
    )


class Key(NamedTuple):
    puzzle: Puzzle
    name: str
    layout: Layout
    tags: dict[str, str]


class Pictures(Dataset):
    """Your own matrices or Bongard problems, as pictures."""

    @attrs.frozen(kw_only=True)
    class Config(Dataset.Config):
        resize: Resize = "area"
        """``area`` averages; ``nearest`` keeps some pixels, and may erase thin lines."""
        rows: int | None = _count(1)
        """A matrix's rows. It is needed only if the matrix is not square."""
        columns: int | None = _count(2)
        """A matrix's columns. They are counted from the files."""
        choices: int | None = _count(2)
        """A matrix's choices. They are counted from the files."""
        support: int | None = _count(2)
        """The examples on each side of a Bongard problem. One more on a side is a query."""
        queries: int | None = _count(1)
        """A Bongard problem's queries. They are counted from the files."""
        colour: bool = False
        """Read the pictures in colour, although ``like`` is grey or unset."""
        like: DatasetChoice | None = attrs.field(default=None, metadata={"replaced": True})
        """Prepare the pictures as this dataset does its own: by default, the one that they replace."""

        def __attrs_post_init__(self) -> None:
            """The format is filled in from the files, so that a stored run needs them no longer."""
            super().__attrs_post_init__()
            known = (self.rows and self.columns and self.choices) or (self.support and self.queries)
            if self.root and not known:
                for key, value in attrs.asdict(self._format_of_files(self.root)).items():
                    object.__setattr__(self, key, getattr(self, key) or value)
            if (self.support or self.queries) and (self.rows or self.columns or self.choices):
                raise ValueError(
                    "set rows, columns and choices for matrices, or support and queries for two sets"
                )

        def _format_of_files(self, root: Path) -> Matrix | TwoSets:
            folder, _, pictures = _listed(Release(root, SUFFIXES, ARCHIVES))[0]
            return pictures.format(folder, self.rows if isinstance(pictures, Grid) else self.support)

    suffixes = SUFFIXES
    archives = ARCHIVES
    breakdown = ()
    safe_augmentations = ("shuffle_supports",)
    how_to_split = "Put the problems in train/, val/ and test/, or give the CSV file a column named split."

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.format = _format(config)
        self.like: Dataset | None = None
        if config.like:
            sized = attrs.evolve(config.like.config, size=config.size, resize=config.resize)
            self.like = attrs.evolve(config.like, config=sized).build()
        self.channels = 3 if config.colour else self.like.channels if self.like else 1

    def prepare(self, panels: Pixels) -> Pixels:
        return self.like.prepare(panels) if self.like else super().prepare(panels)

    def source(self, release: Release | None) -> Source:
        if release is None:
            raise UserError("data.root is missing. Name the folder or archive of your pictures.")
        puzzles = _listed(release)
        rows, notes = read_rows(release, puzzles), []
        if unread := [name for name in release.names if name.lower().endswith(UNREAD)]:
            notes.append(
                f"{len(unread):,} picture(s) are not PNG or JPEG, and are passed over, such as {unread[0]}."
            )
        places = {puzzle.name: split_of(puzzle, rows.get(puzzle.name)) for puzzle in puzzles}
        if any(places.values()) and (lost := [name for name, split in places.items() if not split]):
            raise UserError(f"{lost[0]}: it is in no split, though others are. {self.how_to_split}")
        if (
            "val" not in places.values()
            and (train := [name for name in places if places[name] == "train"])[1:]
        ):
            chosen = sorted(train, key=lambda name: zlib.crc32(name.encode(errors="replace")))
            places |= dict.fromkeys(chosen := chosen[: max(1, len(train) // HELD_BACK)], "val")
            notes.append(
                f"There are no validation problems, so {len(chosen):,} training problem(s) are held back."
            )
        splits = defaultdict(list)
        for puzzle in puzzles:
            row = rows.get(puzzle.name)
            layouts, answer = self._layouts(puzzle), answer_of(puzzle, row)
            for turn, layout in enumerate(layouts, 1):
                name = puzzle.name + (f" ({turn} of {len(layouts)})" if layouts[1:] else "")
                tags = (row.tags if row else {}) | (
                    {"puzzle": puzzle.name} if isinstance(self.format, TwoSets) else {}
                )
                key = Key(puzzle, name, layout._replace(answer=answer or layout.answer), tags)
                splits[places[puzzle.name] or "test"].append(key)
        if rows and (bare := [key.name for keys in splits.values() for key in keys if not key.layout.answer]):
            notes.append(f"{len(bare):,} problem(s) have no answer in the CSV file, such as {bare[0]}.")

        @lru_cache(self.format.panels)  # the turns of one puzzle follow each other
        def panel(name: str) -> tuple[Pixels, Pixels]:
            pixels = to_pixels(open_picture(name, release.read(name), self.channels))
            return self.prepare(pixels), resize(pixels, ORIGINAL_SIZE, "nearest")

        def load(key: Key) -> Problem:
            names = [f"{key.puzzle.folder}/{file}".removeprefix("./") for file in key.layout.files]
            panels, original = map(np.stack, zip(*map(panel, names), strict=True))
            return Problem(key.name, panels, key.layout.answer, key.tags, original=original)

        return Source(provenance="files", splits=splits, load=load, whole=True, notes=notes)

    def _layouts(self, puzzle: Puzzle) -> list[Layout]:
        layouts = puzzle.pictures.layouts(puzzle.folder, self.format)
        if isinstance(self.format, TwoSets) and not isinstance(puzzle.pictures, Grid):
            own = puzzle.pictures.format(puzzle.folder, self.format.support)
            if own != self.format:
                raise UserError(
                    f"{puzzle.folder}: it is {own}, and others are {self.format}. Make them alike."
                )
        return layouts


def _format(config: Pictures.Config) -> ProblemFormat:
    """Until there are files to count, it is the usual one."""
    if config.support or config.queries:
        return TwoSets(config.support or 6, config.queries or 2)
    return Matrix(config.rows or 3, config.columns or 3, config.choices or 8)
