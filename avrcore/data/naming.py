"""Which picture in a folder is which panel, from the names that people give them."""

import math
import re
import string
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import zip_longest
from pathlib import PurePosixPath
from typing import NamedTuple

from avrcore.errors import UserError
from avrcore.formats import Matrix, TwoSets
from avrcore.interfaces.format import ProblemFormat

SIDES = (("left", "right"), ("1", "0"), ("positive", "negative"), ("pos", "neg"))
"""The folders of two sets, the positive one first."""
CHOICES = ("choice", "candidate", "option")
QUERY_NAMES = ("query", "queries")
"""How the name of a query, or of a folder of them, starts."""
ROLES = ("context", "choice")
"""The two series of a matrix. Twelve of either are half a matrix, and not two sets."""
USUAL_SUPPORT = 6
SCHEMES = (
    "Name a matrix's pictures context_0… and choice_0…, or A… and 1…. For two sets use left/ and right/, "
    "1/ and 0/, or twelve numbered pictures."
)
WHOLE_SHEET = (
    "it is a single picture, and a whole sheet cannot be read. Save each panel alone, in one folder. "
    + SCHEMES
)


class Layout(NamedTuple):
    """One problem of a format."""

    files: list[str]
    answer: list[int] | None
    """Known for queries that lie in a side's folder."""
    asked: list[str]
    """The choices, or the queries. A query that only fills a place is not listed."""


class Grid(NamedTuple):
    cells: list[str]
    choices: list[str]

    def format(self, where: str, rows: int | None = None) -> Matrix:
        count = len(self.cells) + 1
        fits = count % rows == 0 and count > rows if rows else math.isqrt(count) ** 2 == count
        rows = rows or math.isqrt(count)
        if not fits:
            raise UserError(
                f"{where}: its {count - 1} pictures and the missing one make no square matrix, "
                "nor the rows that data.rows gives. Add any that is missing, or set data.rows."
            )
        if len(self.choices) < 2:
            raise UserError(f"{where}: it has only one choice. Add the others.")
        return Matrix(rows, count // rows, len(self.choices))

    def layouts(self, where: str, format: ProblemFormat) -> list[Layout]:
        if not format.has_candidates or (len(self.cells), len(self.choices)) != (
            format.context,
            format.options,
        ):
            raise _misfit(where, f"{len(self.cells)} pictures and {len(self.choices)} choices", format)
        return [Layout(self.cells + self.choices, None, self.choices)]


class Sets(NamedTuple):
    sides: tuple[list[str], list[str]]
    queries: list[str]
    """Those that lie in neither side."""

    def format(self, where: str, support: int | None = None) -> TwoSets:
        fewest, most = sorted(map(len, self.sides))
        if support is None:
            # As in Bongard-LOGO, a seventh picture on a side is a query.
            support = USUAL_SUPPORT if most == USUAL_SUPPORT + 1 and not self.queries else most
        if fewest < max(2, support):
            raise UserError(
                f"{where}: its sides have {len(self.sides[0])} and {len(self.sides[1])} pictures, "
                f"and each needs {max(2, support)}. Add those that are missing, or set data.support."
            )
        return TwoSets(support, len(self.queries) or fewest + most - 2 * support or 2)

    def layouts(self, where: str, format: ProblemFormat) -> list[Layout]:
        fewest, most = sorted(map(len, self.sides))
        spare = 0 if self.queries else 1
        if not isinstance(format, TwoSets) or not format.support <= fewest <= most <= format.support + spare:
            raise _misfit(where, f"two sets of {len(self.sides[0])} and {len(self.sides[1])}", format)
        supports = [side[: format.support] for side in self.sides]
        judged: list[tuple[str, int | None]] = [(query, None) for query in self.queries]
        judged += [(side[-1], option) for option, side in enumerate(self.sides) if len(side) > format.support]
        if judged:
            return _ask(supports[0] + supports[1], judged, format.queries)
        found = []
        for place in range(format.support):
            # Both sides lose a picture and repeat another, or a side's repeat would give the answer away.
            rests = [[*side[place + 1 :], *side[:place]] for side in supports]
            judged = [(side[place], option) for option, side in enumerate(supports)]
            found += _ask([file for rest in rests for file in (*rest, rest[0])], judged, format.queries)
        return found


def _ask(supports: list[str], judged: list[tuple[str, int | None]], at_once: int) -> list[Layout]:
    found = []
    for group in (judged[start : start + at_once] for start in range(0, len(judged), at_once)):
        files, sides = zip(
            *(own for own, _ in zip_longest(group, range(at_once), fillvalue=group[0])), strict=True
        )
        found.append(
            Layout([*supports, *files], None if None in sides else list(sides), list(files[: len(group)]))
        )
    return found


def _misfit(where: str, found: str, format: ProblemFormat) -> UserError:
    return UserError(f"{where}: it has {found}, where a problem is a {format}. Add or remove pictures.")


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Numbers sort as numbers, so that 2 comes before 10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda run: run[0].zfill(30), name.lower()), name))


def arrange(where: str, files: Collection[str]) -> Grid | Sets:
    """What the pictures at these paths, relative to a problem's folder, make. Others are passed over."""
    inside: defaultdict[str, list[str]] = defaultdict(list)
    series: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    letters, queries = [], []
    for file in in_natural_order(files):
        path = PurePosixPath(file.lower())
        word, number = re.findall(r"(?s)(.*?)[ _-]?(\d{0,9})$", path.stem.strip())[0]
        if path.parts[0].startswith(QUERY_NAMES) or (word == "test" and len(path.parts) == 1):
            queries.append(file)
        elif len(path.parts) > 1:
            inside[str(path.parent)].append(file)
        elif number:
            series["choice" if word in CHOICES else word].append((int(number), file))
        elif len(word) == 1 and word in string.ascii_lowercase:
            letters.append((string.ascii_lowercase.index(word), file))

    found: list[Grid | Sets] = [
        Sets((inside[a], inside[b]), queries) for a, b in SIDES if inside[a] and inside[b]
    ]
    if "context" in series and "choice" in series:
        found.append(Grid(*(_unbroken(where, series[word], f"{word}_") for word in ROLES)))
    # A lone numbered picture, such as p001.png, is rather the whole sheet than a series.
    several = [word for word, own in series.items() if len(own) > 1]
    if letters and "" in series:
        found.append(Grid(_unbroken(where, letters, None), _unbroken(where, series[""], "")))
    elif len(several) == 1 and len(series[several[0]]) == 2 * USUAL_SUPPORT and several[0] not in ROLES:
        twelve = _unbroken(where, series[several[0]], several[0])
        found.append(Sets((twelve[:USUAL_SUPPORT], twelve[USUAL_SUPPORT:]), queries))
    if len(found) == 1:
        return found[0]
    if found:
        raise UserError(
            f"{where}: its pictures are named in {len(found)} ways at once. Keep one problem in a folder."
        )
    if len(files) == 1:
        raise UserError(f"{where}: {WHOLE_SHEET}")
    listed = ", ".join(in_natural_order(files)[:3])
    raise UserError(
        f"{where}: the names of its {len(files)} pictures ({listed}…) do not say which is which. {SCHEMES}"
    )


def _unbroken(where: str, numbered: list[tuple[int, str]], word: str | None) -> list[str]:
    """A series that counts up from 0 or 1; or, without a `word`, from A."""
    numbered = sorted(numbered)
    for expected, (number, file) in enumerate(numbered, 0 if word is None else min(numbered[0][0], 1)):
        name = (
            string.ascii_uppercase[min(number, expected)]
            if word is None
            else f"{word}{min(number, expected)}"
        )
        if number < expected:
            raise UserError(f"{where}: several pictures named {name}. Remove {file}, or the other.")
        if number > expected:
            raise UserError(
                f"{where}: no picture named {name}, but it also has {file}. Add one, or rename that."
            )
    return [file for _, file in numbered]


def layouts_in(where: str, files: Collection[str], format: ProblemFormat) -> list[Layout]:
    """The problems that a folder's pictures make: one, or one for each pair that is left out."""
    if isinstance(format, Matrix | TwoSets):
        return arrange(where, files).layouts(where, format)
    stems, named = format.picture_names, defaultdict[str, list[str]](list)
    for file in files:
        named[str(PurePosixPath(file.lower()).with_suffix(""))].append(file)
    # A picture that is numbered like the panels is one of them, and may well be the answer.
    series = {stem.rstrip(string.digits) for stem in stems}
    for stem in [*stems, *(stem for stem in named if stem.rstrip(string.digits) in series)]:
        if len(named[stem]) != (stem in stems):
            raise UserError(
                f"{where}: it has {len(named[stem])} pictures named {stem}. "
                f"A problem has one PNG or JPEG file for each of: {', '.join(stems)}."
            )
    return [Layout([named[stem][0] for stem in stems], None, [])]
