"""Shaded cubes, spheres and cylinders, ray-cast once for a camera that looks down on them from the front.

Axes: x to the right, y up and z towards the camera, in units of a thing's radius.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from avrcore_clevr.generator import LIGHTS

Field = NDArray[np.float64]

COLORS = (
    (87, 87, 87),
    (173, 35, 35),
    (42, 75, 215),
    (29, 105, 20),
    (129, 74, 25),
    (129, 38, 192),
    (41, 208, 208),
    (255, 238, 51),
)
"""CLEVR's grey, red, blue, green, brown, purple, cyan and yellow."""
REACH = 1.7
"""Half a sprite's side, in radii."""

_PITCH, _CUBE_YAW = math.radians(38), math.radians(35)
_TO_CAMERA = np.array([0, math.sin(_PITCH), math.cos(_PITCH)])
_UP = np.array([0, math.cos(_PITCH), -math.sin(_PITCH)])
_CUBE_AXES = np.array(
    [[math.cos(_CUBE_YAW), 0, math.sin(_CUBE_YAW)], [0, 1, 0], [-math.sin(_CUBE_YAW), 0, math.cos(_CUBE_YAW)]]
)
_HALF_HEIGHTS = (0.78, 1.0, 0.85)
_FINE = 2


def _round_wall(points: Field, axes: Field) -> tuple[Field, Field, Field]:
    """Where rays enter and leave a unit sphere, or with the y of `axes` zero a tube; and its normal."""
    points, direction = points * axes, -_TO_CAMERA * axes
    square, along = direction @ direction, points @ direction
    discriminant = along**2 - square * ((points**2).sum(-1) - 1)
    root = np.sign(discriminant) * np.sqrt(np.abs(discriminant))  # a miss leaves before it enters
    enter = (-along - root) / square
    return enter, (-along + root) / square, points + enter[..., None] * direction


def _slab(points: Field, normal: Field, half: float) -> tuple[Field, Field, Field]:
    """As `_round_wall`, for the space between two planes."""
    normal = normal * np.sign(normal @ _TO_CAMERA)
    height, speed = points @ normal, normal @ _TO_CAMERA
    return (height - half) / speed, (height + half) / speed, np.broadcast_to(normal, points.shape)


@cache
def _surface(shape: int, radius: int) -> tuple[Field, NDArray[np.bool_], Field]:
    """For each ray: a point on it [H, W, 3], whether it hits, and the normal there."""
    half = math.ceil(REACH * radius)
    ticks = ((np.arange(2 * half * _FINE) + 0.5) / _FINE - half) / radius
    points = ticks[None, :, None] * np.array([1, 0, 0]) - ticks[:, None, None] * _UP
    if shape == 0:
        walls = [_slab(points, axis, _HALF_HEIGHTS[shape]) for axis in _CUBE_AXES]
    elif shape == 1:
        walls = [_round_wall(points, np.ones(3))]
    else:
        side = _round_wall(points, np.array([1.0, 0.0, 1.0]))
        walls = [side, _slab(points, _CUBE_AXES[1], _HALF_HEIGHTS[shape])]
    enter, leave, normals = map(np.stack, zip(*walls, strict=True))
    normal = np.take_along_axis(normals, enter.argmax(0)[None, ..., None], axis=0)[0]
    return points.astype(np.float32), enter.max(0) < leave.min(0), normal.astype(np.float32)


def _shrunk(field: Field) -> Field:
    return np.mean([field[row::_FINE, column::_FINE] for row, column in np.ndindex(_FINE, _FINE)], axis=0)


@cache
def _shading(shape: int, radius: int, metal: bool, light: int) -> NDArray[np.float32]:
    """[3, H, W]: how much each pixel shows of the floor, of the thing's colour and of a white highlight."""
    points, hit, normal = _surface(shape, radius)
    sideways = 1.6 * light / (LIGHTS - 1) - 0.8
    to_light = np.array([sideways, 1.2, 0.7]) / math.hypot(sideways, 1.2, 0.7)
    halfway = (to_light + _TO_CAMERA) / np.linalg.norm(to_light + _TO_CAMERA)
    lit, gleam = (np.clip(normal @ direction, 0, 1) * hit for direction in (to_light, halfway))
    tint, highlight = (
        (0.3 + 0.85 * lit**2, 0.8 * gleam**40) if metal else (0.42 + 0.62 * lit, 0.06 * gleam**6)
    )
    drop = (points[..., 1] + _HALF_HEIGHTS[shape]) / _TO_CAMERA[1]
    floor_x, floor_z = points[..., 0] + 0.35 * sideways, points[..., 2] - drop * _TO_CAMERA[2]
    shadow = 0.45 * np.clip((1.3 - np.hypot(floor_x, floor_z)) / 0.45, 0, 1)
    return np.array([_shrunk(part) for part in ((1 - shadow) * ~hit, tint * hit, highlight)], np.float32)


@cache
def sprite(
    shape: int, radius: int, color: int, metal: bool, light: int
) -> tuple[NDArray[np.uint16], NDArray[np.uint8]]:
    """The share of the floor that shows, [H, W] from 0 to 256, and the light to add to it, [3, H, W]."""
    floor, tint, highlight = _shading(shape, radius, metal, light)
    light_added = np.array(COLORS[color], np.float32)[:, None, None] * tint + 255 * highlight
    return (floor * 256).astype(np.uint16), np.minimum(light_added, 255 * (1 - floor)).astype(np.uint8)
