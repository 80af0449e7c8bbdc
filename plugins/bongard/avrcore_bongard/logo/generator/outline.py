"""A shape as corners joined by lines and arcs: easier to compose and to measure than a turtle program."""

from functools import cached_property

import attrs
import numpy as np

from avrcore_bongard.logo.strokes import Floats, Points, chord

SAMPLES = 7
"""Chords that stand in for an edge when it is measured."""
_ALONG = np.linspace(0, 1, SAMPLES + 1)
_ORDERS = np.arange(7)
_DIRECTIONS = np.exp(1j * np.radians(np.arange(0, 180, 3)))


@attrs.frozen(eq=False, slots=False)
class Outline:
    """One unbroken path of E edges."""

    corners: Points
    """[E + 1]."""
    sweeps: Floats
    """[E], in radians: how far each edge bends to the left. A line's is 0."""

    def mapped(self, factor: complex) -> Outline:
        """Turned and scaled about the origin."""
        return Outline(self.corners * factor, self.sweeps)

    def mirrored(self) -> Outline:
        """Reflected in the x axis."""
        return Outline(self.corners.conj(), -self.sweeps)

    def reversed(self) -> Outline:
        return Outline(self.corners[::-1], -self.sweeps[::-1])

    def __add__(self, other: Outline) -> Outline:
        """This path, then `other` from where this one ends."""
        rest = other.corners[1:] - other.corners[0] + self.corners[-1]
        return Outline(np.concatenate([self.corners, rest]), np.concatenate([self.sweeps, other.sweeps]))

    @cached_property
    def lengths(self) -> Floats:
        return np.abs(np.diff(self.corners)) / np.sinc(self.sweeps / (2 * np.pi))

    @cached_property
    def headings(self) -> Floats:
        """The direction in which each edge sets out."""
        return np.angle(np.diff(self.corners)) - self.sweeps / 2

    @cached_property
    def samples(self) -> Points:
        """[E, SAMPLES + 1]: points along each edge, with the ink's centre at 0 and the diameter 1."""
        steps = chord(self.headings[:, None], self.lengths[:, None] * _ALONG, self.sweeps[:, None] * _ALONG)
        points = self.corners[:-1, None] + steps
        points -= points.mean(1) @ self.lengths / self.lengths.sum()
        return points / np.abs(points.reshape(-1, 1) - points.ravel()).max()

    @cached_property
    def scale(self) -> float:
        """The factor that brings the diameter to 1."""
        return abs(self.samples[0, -1] - self.samples[0, 0]) / abs(self.corners[1] - self.corners[0])

    @cached_property
    def moments(self) -> Points:
        """[2, 7]: how the ink varies with the bearing, by frequency, weighted by radius and by its square.

        Turning or mirroring the shape changes only their phases.
        """
        points = (self.samples[:, 1:] + self.samples[:, :-1]).ravel()
        weights = self.lengths.repeat(SAMPLES) / (SAMPLES * self.lengths.sum())
        radii = np.abs(points)
        return np.array([radii, radii**2]) * weights @ np.exp(1j * np.angle(points)[:, None] * _ORDERS)

    @cached_property
    def breadth(self) -> float:
        """The narrowest extent in any direction, as a share of the diameter."""
        return float(np.ptp((self.samples.reshape(-1, 1) * _DIRECTIONS).real, axis=0).min())

    @cached_property
    def strokes(self) -> Floats:
        """The turtle program, [E, 5], in the normal style and with the diameter 1."""
        is_arc = self.sweeps != 0
        size = self.scale * self.lengths / np.where(is_arc, np.abs(self.sweeps), 1)
        # The turtle can only bend right by going backwards.
        facing = self.headings + np.pi * (self.sweeps < 0)
        turns = np.append(0, facing[1:] - (facing + self.sweeps)[:-1])
        turns = (np.degrees(turns) + 180) % 360 - 180
        return np.column_stack([is_arc, np.zeros(len(size)), size, np.degrees(self.sweeps), turns])
