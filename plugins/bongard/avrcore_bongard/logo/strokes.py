"""Shapes as turtle programs, and where their strokes lie.

A shape is an array [K, 5], a row for each stroke, with the columns named below. Rows of zeros pad it. Angles
are degrees, left positive. Points are complex numbers, with y upwards.
"""

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Points = NDArray[np.complex128]

IS_ARC, STYLE, SIZE, SWEEP, TURN = range(5)
STYLES = ("normal", "zigzag", "circle", "square", "triangle")
NORMAL, ZIGZAG, CIRCLE, SQUARE, TRIANGLE = range(5)


@attrs.frozen(eq=False)
class Program:
    """All that decides a problem's pictures: seven positives, then seven negatives."""

    name: str
    strokes: Floats
    """[14, shapes, K, 5]."""
    poses: Floats
    """[14, shapes, 4]: x, y, heading and scale."""


@attrs.frozen(eq=False)
class Pieces:
    """Lines, and arcs of at most a quarter turn, in drawing order. Every field is [pieces]."""

    stroke: NDArray[np.intp]
    """The index of the piece's stroke, with all leading axes flattened."""
    start: Points
    heading: Floats
    """In radians, like `sweep`."""
    length: Floats
    """Negative where the pen goes backwards, as it does on an arc of negative sweep."""
    sweep: Floats

    @property
    def end(self) -> Points:
        return self.start + chord(self.heading, self.length, self.sweep)


def chord(heading: Floats, length: Floats, sweep: Floats) -> Points:
    """From the start of a line or arc to its end."""
    return length * np.sinc(sweep / (2 * np.pi)) * np.exp(1j * (heading + sweep / 2))


def spread(counts: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For groups of these sizes, each member's group and its place within it."""
    counts = counts.astype(np.intp)
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (counts.cumsum() - counts)[group]


def trace(strokes: Floats, poses: Floats) -> Pieces:
    """Follow shapes [..., K, 5] from their poses [..., 4]. The pen turns first, then moves."""
    x, y, facing, scale = (poses[..., i, None] for i in range(4))
    sweep = np.radians(strokes[..., SWEEP])
    heading = np.radians(facing + strokes[..., TURN].cumsum(-1)) + sweep.cumsum(-1) - sweep
    length = strokes[..., SIZE] * scale * np.where(strokes[..., IS_ARC], sweep, 1)
    step = chord(heading, length, sweep)
    start = x + 1j * y + step.cumsum(-1) - step

    quarters = np.abs(strokes[..., SWEEP]).ravel() / 90
    stroke, done = spread(np.maximum(np.ceil(quarters - 1e-6), 1) * (length.ravel() != 0))
    start = start.ravel()[stroke]
    heading, length, sweep = (part.ravel()[stroke] for part in (heading, length, sweep))
    quarter = 1 / np.maximum(quarters[stroke], 1)
    before = done * quarter
    share = np.minimum(quarter, 1 - before)
    start = start + chord(heading, length * before, sweep * before)
    return Pieces(stroke, start, heading + sweep * before, length * share, sweep * share)
