"""The relations that may hold among a matrix's cells.

A linear one is a few forms, each a weight for every cell, all of which are zero when it holds.
"""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

LETTERS = "abcdefghijklmnopqrstuvwxyz"
MOST_SIGNED = 4
"""Longer lines have too many patterns of signs to try."""


class Linear(NamedTuple):
    equation: str
    forms: NDArray[np.float64]
    """[forms, cells]."""
    level: NDArray[np.float64] | None = None
    """[cells]: a form of the first line that gives the step, or the sum, that stays the same."""


def _equal(groups: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Forms that are zero when, within each group [members, cells], all members have the same value."""
    return np.array([second - first for group in groups for first, second in pairwise(group)])


def _of_lines(cells: NDArray[np.float64], line: str) -> list[Linear]:
    """`cells` is [lines, length, all cells], one-hot."""
    length = cells.shape[1]
    letters = LETTERS[:length]
    found = [Linear(f"{' = '.join(letters)} in each {line}", _equal(list(cells)))]
    if len(cells) > 1 or length > 2:
        steps = np.diff(cells, axis=1).reshape(-1, cells.shape[2])
        found.append(Linear(f"the same step along every {line}", _equal([steps]), steps[0]))
    for signs in product((1, -1), repeat=length - 1) if len(cells) > 2 and length <= MOST_SIGNED else ():
        terms = "".join(
            f" {'+' if sign > 0 else '-'} {letter}" for sign, letter in zip(signs, letters[1:], strict=True)
        )
        sums = np.array([1, *signs]) @ cells
        found.append(Linear(f"a{terms} is the same in every {line}", _equal([sums]), sums[0]))
    return found


def linear_relations(rows: int, columns: int, *, down_columns: bool) -> list[Linear]:
    cells = np.eye(rows * columns).reshape(rows, columns, -1)
    found = _of_lines(cells, "row")
    if down_columns and rows > 1:
        found += _of_lines(cells.swapaxes(0, 1), "column")
    for name, step in (("left", -1), ("right", 1)) if rows > 1 else ():
        unturned = np.stack([np.roll(cells[row], -step * row, 0) for row in range(rows)], 1)
        found.append(Linear(f"each row is the one above, turned to the {name}", _equal(list(unturned))))
    return found


def place_moves(height: int, width: int, *, turns: bool) -> dict[str, NDArray[np.int64]]:
    """How a grid's marks may move from one panel to the next: for each place, where its mark comes from."""
    places = np.arange(height * width)
    moves = {f"each step moves them on by {step}": np.roll(places, step) for step in range(1, len(places))}
    for name, quarters in (("left", 1), ("right", -1)) if turns and height == width else ():
        moves[f"each step turns them to the {name}"] = np.rot90(places.reshape(height, -1), quarters).ravel()
    return moves


def evidence_and_test(forms: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Split a relation by whether it needs the last cell.

    Returns the projection [cells − 1, cells − 1] of a context on what the relation forbids of it, and the
    weights [cells − 1] that give the last cell's least-squares value.
    """
    forbidden = np.linalg.pinv(forms) @ forms
    own, shared = forbidden[-1, -1], forbidden[-1, :-1]
    return forbidden[:-1, :-1] - np.outer(shared, shared) / own, -shared / own
