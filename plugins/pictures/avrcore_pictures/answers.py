"""The CSV file of answers, splits and tags, as spreadsheets save it."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from avrcore import UserError
from avrcore.data import PICTURE_SUFFIXES, SIDES, Grid, Release
from avrcore_pictures.folders import Puzzle

HEADINGS = {
    "problem": ("problem", "name", "folder", "id", "puzzle"),
    "answer": ("answer", "label", "target", "solution"),
    "split": ("split",),
}
"""For each role, the headings that it may have. The other columns are tags."""
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
DELIMITERS = ",;\t|"
BLANKS = ("", "n/a", "na", "#n/a", "-", "?")
PREDICTIONS = b"question,answer,choice,correct,score_0"
"""Marks a file of ``eval --predictions``. Its answers count from 0, and so would be misread."""


class Row(NamedTuple):
    where: str
    """Its file and line."""
    answer: str
    split: str
    tags: dict[str, str]


def plain(text: str) -> str:
    """A name, less what a spreadsheet or a typist may change: its case, its spaces and a number's form."""
    text = " ".join(text.lower().split()).lstrip("'").replace("\\", "/").strip("/").removeprefix("./")
    return number[1] if (number := re.fullmatch(r"0*(\d+)([.,]0{1,2})?", text)) else text


def read_rows(release: Release, puzzles: Sequence[Puzzle]) -> dict[str, Row]:
    """By the puzzles' names; empty if there is no CSV file."""
    files = [name for name in release.names if name.lower().endswith(".csv")]
    files = [name for name in files if PREDICTIONS not in release.read(name)[:100]]
    if len(files) > 1:
        raise UserError(f"data.root has several CSV files, such as {files[0]} and {files[1]}. Keep one.")
    if not files:
        return {}
    columns, lines = _read_table(files[0], release.read(files[0]))
    by_name = defaultdict(list)
    for puzzle in puzzles:
        parts = puzzle.folder.split("/")
        for ending in {plain("/".join(parts[start:])) for start in range(len(parts))}:
            by_name[ending].append(puzzle.name)
    rows: dict[str, Row] = {}
    for number, fields in lines:
        where = f"{files[0]}, line {number}"
        if any(fields[len(columns) :]):
            raise UserError(f"{where}: it has more fields than there are headings. Put text in quotes.")
        cells = {column: text for column, text in zip(columns, fields, strict=False) if column and text}
        name, answer, split = (cells.pop(role, "") for role in HEADINGS)
        if len(found := by_name.get(plain(name), [])) != 1:
            fault = (
                f"may be {' or '.join(found[:2])}. Give its path" if found else "has no folder. Correct it"
            )
            raise UserError(f"{where}: the problem {name!r} {fault}, or remove the line.")
        row = Row(where, "" if answer.lower() in BLANKS else answer, split, cells)
        other = rows.setdefault(found[0], row)
        if other._replace(where=where) != row:
            raise UserError(f"{where}: {name!r} is also in {other.where}, with other values. Remove one.")
    return rows


def _read_table(name: str, content: bytes) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The columns, and each line below them with its number. A title may stand above the headings."""
    try:
        text = content.decode("utf-8-sig")
        for delimiter in DELIMITERS:
            reader = csv.reader(
                io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=False
            )
            lines = [(reader.line_num, [field.strip() for field in fields]) for fields in reader]
            for place, (_, fields) in enumerate(lines):
                headings = [field.lower() for field in fields]
                if sum(map(bool, headings)) > 1 and not set(headings).isdisjoint(HEADINGS["problem"]):
                    below = [line for line in lines[place + 1 :] if any(line[1]) and line[1] != fields]
                    return _columns(name, headings), below
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f'{name}: not a CSV file in UTF-8. Save it as "CSV UTF-8".') from error
    raise UserError(f'{name}: no line has the headings. Start the file with "problem,answer".')


def _columns(name: str, headings: list[str]) -> list[str]:
    """The headings, each role under its usual one."""
    if twice := [heading for heading in headings if heading and headings.count(heading) > 1]:
        raise UserError(f"{name}: two columns are headed {twice[0]!r}. Rename one.")
    roles: dict[str, str] = {}
    for role, known in HEADINGS.items():
        found = [role] if role in headings else [heading for heading in known if heading in headings]
        if len(found) > 1:
            raise UserError(
                f"{name}: {' and '.join(found)} could each be the {role}. Head one column {role!r}."
            )
        roles |= dict.fromkeys(found, role)
    # The core takes problems with the same ``puzzle`` for variations of one.
    return [roles.get(heading, "puzzle tag" if heading == "puzzle" else heading) for heading in headings]


def split_of(puzzle: Puzzle, row: Row | None) -> str | None:
    """From the folders between the root and the puzzle, or from its row."""
    folders = [SPLITS[part] for part in puzzle.folder.lower().split("/")[:-1] if part in SPLITS]
    if not (row and row.split):
        return folders[-1] if folders else None
    if (split := SPLITS.get(plain(row.split))) is None:
        raise UserError(f"{row.where}: {row.split!r} is not a split. Write train, val or test.")
    if folders and folders[-1] != split:
        raise UserError(
            f"{row.where}: it says {split}, but the folder is {puzzle.folder}. Change one of them."
        )
    return split


def answer_of(puzzle: Puzzle, row: Row | None) -> list[int] | None:
    """An answer names a choice's picture, or each query's side, as the files do."""
    if not (row and row.answer):
        return None
    if isinstance(pictures := puzzle.pictures, Grid):
        stems = [PurePosixPath(file).stem for file in pictures.choices]
        options = {
            plain(name): option
            for option, stem in enumerate(stems)
            for name in (stem, re.sub(r"\D", "", stem))
        }
        given = [re.sub(f"(?i)({'|'.join(map(re.escape, PICTURE_SUFFIXES))})$", "", row.answer)]
        questions, known = 1, f"one of {', '.join(stems)}"
    elif not pictures.queries:
        raise UserError(
            f"{row.where}: {puzzle.name} has no picture named query, so it takes no answer. "
            "Empty the cell, or give the column another heading, such as rule, to keep it as a tag."
        )
    else:
        # A number means a side only where that side's folder has it as its name.
        numbered = pictures.sides[0][0].startswith("1/")
        options = {
            name: option for pair in SIDES if numbered or "0" not in pair for option, name in enumerate(pair)
        }
        given, questions = row.answer.split(), len(pictures.queries)
        known = f"left or right, for each of its {questions} picture(s) named query"
    if len(given) != questions or any(plain(one) not in options for one in given):
        raise UserError(f"{row.where}: {row.answer!r} is no answer to {puzzle.name}. Write {known}.")
    return [options[plain(one)] for one in given]
