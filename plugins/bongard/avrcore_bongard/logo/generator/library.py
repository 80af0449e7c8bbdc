"""The shapes that basic and abstract problems show. They are the same for every seed."""

import math
from functools import cache
from itertools import zip_longest

import attrs
import numpy as np

from avrcore_bongard.logo.generator.designs import DESIGNS
from avrcore_bongard.logo.generator.outline import Outline
from avrcore_bongard.logo.strokes import SIZE

MAX_STROKES = 9
_DRAWS = 300
_PER_DESIGN = 120
_LEAST_DIFFERENCE = 0.09
"""Between the magnitudes of two shapes' moments. Below it, shapes begin to look alike."""


@attrs.frozen(eq=False)
class Shape:
    design: str
    number: int
    outline: Outline

    @property
    def name(self) -> str:
        return f"{self.design}{self.number}"

    @property
    def takes_styles(self) -> bool:
        """Whether the shape can still be made out under zigzags and stamps."""
        return bool(self.outline.lengths.min() * self.outline.scale > 0.26 and self.outline.breadth > 0.4)

    @property
    def split(self) -> str:
        """The only split that shows this shape, when no basic problem has two."""
        return {4: "val", 14: "val", 1: "test_bd", 8: "test_bd", 17: "test_bd"}.get(self.number % 20, "train")


@cache
def library() -> dict[str, Shape]:
    """By name, with the designs taking turns."""
    kept = np.empty((0, 14))
    families = []
    for index, (design, draw) in enumerate(DESIGNS.items()):
        rng = np.random.default_rng(index)
        family: list[Shape] = []
        for _ in range(_DRAWS):
            if not _is_clear(outline := draw(rng)):
                continue
            signature = np.abs(outline.moments).ravel()
            if (np.square(kept - signature).sum(1) > _LEAST_DIFFERENCE**2).all():
                kept = np.vstack([kept, signature])
                family.append(Shape(design, len(family), outline))
            if len(family) == _PER_DESIGN:
                break
        families.append(family)
    return {shape.name: shape for shapes in zip_longest(*families) for shape in shapes if shape}


def _is_clear(outline: Outline) -> bool:
    """Whether every edge and corner can be seen, and the release's notation can describe the shape."""
    if len(outline.sweeps) > MAX_STROKES:
        return False
    sweeps, headings = outline.sweeps.tolist(), outline.headings.tolist()
    is_closed = abs(outline.corners[0] - outline.corners[-1]) < 1e-6
    for edge in range(0 if is_closed else 1, len(sweeps)):
        bend = abs(math.remainder(math.degrees(headings[edge] - headings[edge - 1]), 360))
        if sweeps[edge] == sweeps[edge - 1] == 0 and not 21 < bend < 164:
            return False
    if outline.lengths.min() * outline.scale < 0.14:
        return False
    # Edges whose middles meet are drawn over each other.
    middles = outline.samples.mean(1)
    crowded = (np.abs(middles[:, None] - middles) < 0.07).sum() > len(middles)
    return not crowded and bool(outline.strokes[:, SIZE].max() < 1.0001)
