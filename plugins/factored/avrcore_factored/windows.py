"""Round windows that slide over a picture at several scales, and filters that ignore angles.

A scale of n steps has (n − 1)² windows. Each is centred where steps cross, and has a radius of one step.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

FINENESS = 4
"""A filter's pixel is the mean of this many samples a side."""


def window_centres(steps: Sequence[int]) -> Tensor:
    """[windows, 3]: the index of each one's scale, and its x and y from −1 to 1, in reading order."""
    return torch.tensor(
        [
            (scale, 2 * column / count - 1, 2 * row / count - 1)
            for scale, count in enumerate(steps)
            for row in range(1, count)
            for column in range(1, count)
        ]
    )


def ring_filters(side: int, rings: int, harmonics: int) -> Tensor:
    """[1 + 2·harmonics, rings, side²]: each ring's mean, then its cosine waves, then its sine waves."""
    axis = (torch.arange(side * FINENESS) + 0.5) * 2 / (side * FINENESS) - 1
    points = axis + 1j * axis[:, None]
    middles = torch.arange(rings)[:, None, None] + 0.5
    bands = (1 - (points.abs() * rings - middles).abs()).clamp(min=0)
    angles = torch.arange(1, harmonics + 1)[:, None, None] * points.angle()
    waves = torch.cat([torch.ones_like(angles[:1]), 2 * angles.cos(), 2 * angles.sin()])
    fine = waves[:, None] * bands / bands.sum((1, 2), keepdim=True)
    return F.avg_pool2d(fine, FINENESS, divisor_override=1).flatten(2)


def ring_spectra(pictures: Tensor, side: int, filters: Tensor) -> Tensor:
    """From [..., n·side/2, n·side/2] to [..., windows, (1 + harmonics)·rings]: means, then amplitudes."""
    windows = pictures.unfold(-2, side, side // 2).unfold(-2, side, side // 2).flatten(-2).flatten(-3, -2)
    means, waves = (windows @ filters.flatten(0, 1).T).tensor_split([filters.shape[1]], -1)
    return torch.cat([means, torch.hypot(*waves.chunk(2, -1))], -1)
