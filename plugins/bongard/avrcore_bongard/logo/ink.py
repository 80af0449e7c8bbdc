"""Line drawings are mostly paper, so they are cropped and shrunk without their blank rows and columns."""

import math
from functools import cache
from itertools import combinations
from typing import Self

import attrs
import numpy as np
from numpy.typing import NDArray

from avrcore.data import Pixels, Resize, coverage, resize
from avrcore_bongard.logo.strokes import Points


@attrs.frozen(eq=False)
class Ink:
    """A picture that is white outside some rows and columns."""

    darkness: Pixels
    """[rows, columns], with paper at 0."""
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    shape: tuple[int, int]
    """The whole picture's height and width."""

    @classmethod
    def of(cls, picture: Pixels) -> Self:
        """From grey pixels [H, W]."""
        return cls.within(~picture, 0, 0, picture.shape)

    @classmethod
    def within(cls, darkness: Pixels, top: int, left: int, shape: tuple[int, int]) -> Self:
        """From the darkness of a box that holds all the ink."""
        rows = darkness.max(1).nonzero()[0]
        darkness = darkness.take(rows, 0)
        columns = darkness.max(0, initial=0).nonzero()[0]
        return cls(darkness[:, columns], rows + top, columns + left, shape)

    def pixels(self) -> Pixels:
        """The whole picture, [H, W]."""
        picture = np.full(self.shape, 255, np.uint8)
        picture[self.rows[:, None], self.columns] = ~self.darkness
        return picture

    def cropped(self, size: int) -> Ink:
        """The square round the ink's smallest circle, with a pixel to spare once it is resized to `size`."""
        if not self.darkness.size:
            return self
        # Faint pixels are left out, since scans and JPEG files have them everywhere.
        inked = self.darkness > self.darkness.max() // 4
        # Only the first and last ink of a column can touch the circle.
        ends = self.rows[inked.argmax(0)], self.rows[::-1][inked[::-1].argmax(0)]
        centre, radius = _enclosing_circle((ends + 1j * self.columns)[:, inked.any(0)].ravel())
        # Few distinct sides keep the resizing weights few.
        side = 4 * math.ceil((radius + 1.5) * size / (size - 2) / 2)
        rows = self.rows - (math.floor(centre.real + 1) - side // 2)
        columns = self.columns - (math.floor(centre.imag + 1) - side // 2)
        down, across = (slice(*axis.searchsorted([0, side])) for axis in (rows, columns))
        return Ink(self.darkness[down, across], rows[down], columns[across], (side, side))

    def resized(self, size: int, method: Resize) -> Pixels:
        """The whole picture at [size, size]."""
        if method == "nearest" or not self.darkness.size:
            return resize(self.pixels(), size, method)
        spans, weights = [], []
        for inked, whole in zip((self.rows, self.columns), self.shape, strict=True):
            spans.append(slice(int(inked[0]) * size // whole, int(inked[-1] + 1) * size // whole + 1))
            weights.append(_coverage_by_source(whole, size).take(inked, 0)[:, spans[-1]])
        picture = np.full((size, size), 255, np.uint8)
        picture[*spans] = 255.5 - weights[0].T @ self.darkness.astype(np.float32) @ weights[1]
        return picture


@cache
def _coverage_by_source(old: int, new: int) -> NDArray[np.float32]:
    """[old, new], since picking rows is quicker than picking columns."""
    return np.ascontiguousarray(coverage(old, new).T)


def _enclosing_circle(points: Points) -> tuple[complex, float]:
    """The centre and radius of the smallest circle round the points."""
    held = [complex(points[0])]
    centre, radius = held[0], 0.0
    while True:
        distances = np.abs(points - centre)
        farthest = distances.argmax()
        if distances[farthest] <= radius + 1e-6:
            return centre, radius
        # The new circle passes through the stray point, and through one or two of those held so far.
        stray = complex(points[farthest])
        others = [point - stray for point in held]
        centres = [a / 2 for a in others]
        for a, b in combinations(others, 2):
            if area := (a.conjugate() * b).imag:
                centres.append(0.5j * (a * abs(b) ** 2 - b * abs(a) ** 2) / area)
        radii = [max(abs(trial - point) for point in (0, *others)) for trial in centres]
        radius = min(radii)
        centre = stray + centres[radii.index(radius)]
        held.append(stray)
