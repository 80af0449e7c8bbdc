"""Finding and measuring the outlined shapes of a drawing. Nothing here is learnt."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from avrcore.data import Pixels

Contour = NDArray[Any]
"""int32 [points, 1, 2], as OpenCV gives it."""

HARMONICS = np.arange(2, 7)
MEASURES = 5 + len(HARMONICS)
SMALLEST = 6
"""Ink that is neither this wide nor this tall, in pixels, is a speck."""
CLEAR_OF_CORNER = 12
"""How far from a sharp corner, in pixels, a shape's fill is clear of its outline."""
_WIDER_THAN_A_LINE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


def find_shapes(ink: Pixels, threshold: int, *, split: bool = True) -> list[tuple[float, ...]]:
    """The shapes of one picture [H, W] in which 0 is paper, the largest first.

    Each has its centre's x and y, its radius to the farthest corner, the radius of a disc of its area, the
    ink of its fill, and how strongly it repeats 2 to 6 times round its centre. Lengths are in pixels.
    """
    shapes = []
    for contour in _outlines((ink > threshold).view(np.uint8), split):
        left, top, width, height = cv2.boundingRect(contour)
        if max(width, height) >= SMALLEST:
            x, y, radius, extent, (column, row), harmonics = _geometry(_from_corner(contour, left, top))
            shapes.append((x + left, y + top, radius, extent, ink.item(top + row, left + column), *harmonics))
    return sorted(shapes, key=lambda shape: -shape[2])


def _outlines(dark: Pixels, split: bool) -> Iterator[Contour]:
    contours, links = cv2.findContours(dark, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for contour, parent in zip(contours, links[0, :, 3].tolist() if contours else (), strict=True):
        if parent < 0:
            yield contour
        elif split:
            left, top, width, height = cv2.boundingRect(contour)
            if min(width, height) > 4 * SMALLEST and _is_dented(_from_corner(contour, left, top)):
                yield from _dents(contours[parent], contour, dark.shape)


def _from_corner(contour: Contour, left: int, top: int) -> bytes:
    """A drawing repeats a few shapes in many places, so each is measured once, under this key."""
    return (contour - np.array((left, top), np.int32)).tobytes()


def _filled(contour: Contour, shape: tuple[int, ...] | None = None) -> Pixels:
    canvas = np.zeros(shape or contour.max((0, 1))[::-1] + 1, np.uint8)
    cv2.drawContours(canvas, [contour], 0, 1, cv2.FILLED)
    return canvas


def _contour(key: bytes) -> Contour:
    return np.frombuffer(key, np.int32).reshape(-1, 1, 2)


@lru_cache(maxsize=16_384)
def _geometry(key: bytes) -> tuple[float, float, float, float, tuple[int, int], tuple[float, ...]]:
    """The centre's x and y, both radii, a pixel of the fill, and the harmonics."""
    rows, columns = np.nonzero(_filled(_contour(key)))
    centre = complex(columns.mean(), rows.mean())
    offsets = columns + 1j * rows - centre
    reach = np.abs(offsets)
    radius, corner = float(reach.max()), offsets[reach.argmax()]
    # Other shapes may cover the middle of a large one.
    probe = centre + corner * max(0, 1 - CLEAR_OF_CORNER / radius)
    turns = np.exp(1j * np.angle(offsets)[:, None] * HARMONICS)
    harmonics = np.abs(reach**2 @ turns) / (reach**2).sum()
    extent, fill = math.sqrt(len(rows) / math.pi), (round(probe.real), round(probe.imag))
    return centre.real + 0.5, centre.imag + 0.5, radius, extent, fill, tuple(harmonics.tolist())


@lru_cache(maxsize=4096)
def _is_dented(key: bytes) -> bool:
    """Whether something thicker than a line reaches into a hole."""
    hole = _contour(key)
    missing = _filled(cv2.convexHull(hole)) > _filled(hole)
    return bool(cv2.erode(missing.view(np.uint8), _WIDER_THAN_A_LINE, borderValue=0).any())


def _dents(outline: Contour, hole: Contour, size: tuple[int, ...]) -> Iterator[Contour]:
    """The shapes that touch an outline from within."""
    # A hole's contour runs through the ink that borders it.
    paper, room = (
        cv2.erode(_filled(each, size), np.ones((3, 3), np.uint8)) for each in (hole, cv2.convexHull(hole))
    )
    ink = (_filled(outline, size) > paper).view(np.uint8)
    thick: NDArray[Any] = cv2.morphologyEx(ink, cv2.MORPH_OPEN, _WIDER_THAN_A_LINE)
    inner: NDArray[Any] = cv2.erode(room, np.ones((3, 3), np.uint8))
    for piece in cv2.findContours(ink & inner | thick, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        own = _filled(piece, size)
        if 2 * np.count_nonzero(own & inner) > np.count_nonzero(own):
            yield piece
