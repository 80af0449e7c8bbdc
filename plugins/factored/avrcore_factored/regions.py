"""An encoder for drawings whose objects do not touch: it finds them first, and learns on each alone.

Axes: M panels, O objects of all the panels, R rings, A angles.
"""

import math
from typing import NamedTuple

import attrs
import numpy as np
import torch
from attrs.validators import ge, le
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional as F

from avrcore import StagedEncoder
from avrcore_factored.places import REFLECTIONS, reflect_centres

RINGS, ANGLES, HARMONICS = 8, 32, 9
SCALES = 24
"""Overlapping bands of the radius, from a thirty-second of the panel to half of it."""
MOST_OBJECTS = 32
"""Of a panel, the heaviest. It bounds the memory that noise or a photograph takes."""


class Objects(NamedTuple):
    panel: Tensor
    """int64 [O]."""
    centre: Tensor
    """[O, 2], as (x, y) in pixels."""
    radius: Tensor
    """[O], of the circle round the centre that holds the object."""
    spread: Tensor
    """[O], the root mean square distance of its ink from the centre."""


def find_objects(ink: Tensor, threshold: int) -> Objects:
    """The connected regions of pictures [M, H, W], on the CPU, whose ink is above the threshold."""
    height, width = ink.shape[1:]
    # One tall picture, with blank rows between its panels, is labelled in a single call.
    tall = F.pad(ink, (0, 0, 0, 1)).flatten(0, 1).numpy()
    inked = tall > threshold
    labels, found = ndimage.label(inked, np.ones((3, 3)))
    places = np.flatnonzero(inked)
    owner = labels.ravel()[places].astype(np.int64) - 1
    # Weighing by darkness makes a thin line count alike whether it falls on one pixel or two.
    weights = tall.ravel()[places].astype(np.float64)
    mass, row = np.bincount(owner, weights, found), places // width
    x = places - row * width
    middle_x, middle_row = (np.bincount(owner, weights * axis, found) / mass for axis in (x, row))
    squares, reach = (x - middle_x[owner]) ** 2 + (row - middle_row[owner]) ** 2, np.zeros(found)
    np.maximum.at(reach, owner, squares)
    spread = np.bincount(owner, weights * squares, found) / mass
    panel, y = np.divmod(middle_row + 0.5, height + 1)

    order = np.lexsort((-mass, panel))
    kept = order[np.arange(found) - np.searchsorted(panel[order], panel[order]) < MOST_OBJECTS]
    measures = (np.stack([middle_x + 0.5, y], 1), np.sqrt(reach) + 0.5, np.sqrt(spread))
    return Objects(
        torch.from_numpy(panel[kept]).long(), *(torch.from_numpy(m[kept]).float() for m in measures)
    )


class Regions(StagedEncoder):
    """Reads each connected region of ink at its own scale, whichever way it is turned, with one small MLP."""

    @attrs.frozen(kw_only=True)
    class Config:
        threshold: int = attrs.field(default=80, validator=[ge(0), le(254)])
        """How much darker than white paper a pixel must be to count as ink."""
        width: int = attrs.field(default=128, validator=[ge(1), le(2048)])
        """The MLP's hidden units."""
        channels: int = attrs.field(default=48, validator=[ge(1), le(1024)])
        """The numbers that describe an object."""
        cells: int = attrs.field(default=5, validator=[ge(1), le(32)])
        """The side of the map. Each object is added to the cell that holds its centre."""

    eager = True
    measured_dtype = torch.float16
    reflections = tuple(REFLECTIONS)
    circles: Tensor
    waves: Tensor
    bands: Tensor

    def __init__(self, config: Config, channels: int, size: int) -> None:
        super().__init__(config, channels, size)
        angles = torch.arange(ANGLES) * math.tau / ANGLES
        radii = ((torch.arange(RINGS) + 0.5) / RINGS).sqrt()  # rings of equal area
        circles = radii[:, None, None] * torch.stack([angles.cos(), angles.sin()], 1)
        phases = angles[:, None] * torch.arange(HARMONICS)
        self.register_buffer("circles", circles, persistent=False)
        self.register_buffer("waves", torch.cat([phases.cos(), phases.sin()], 1) / ANGLES, persistent=False)
        self.register_buffer("bands", torch.linspace(-5, -1, SCALES) * math.log(2), persistent=False)
        looks = channels * (RINGS * HARMONICS + 1)
        self.measured_shape, inputs = (MOST_OBJECTS, 4 + looks), looks + SCALES + 4
        self.norm = nn.BatchNorm1d(inputs, eps=1e-3, affine=False)
        self.describe = nn.Sequential(
            nn.Linear(inputs, config.width),
            nn.ReLU(),
            nn.Linear(config.width, config.width),
            nn.ReLU(),
            nn.Linear(config.width, config.channels),
        )
        self.shapes = ((config.channels, config.cells, config.cells),)

    @property
    def first_stage_key(self) -> object:
        return self.config.threshold

    def measure(self, pixels: Tensor) -> Tensor:
        """[M, MOST_OBJECTS, ·]: each object's centre, radius, spread and look. A spare row is all zero."""
        size = pixels.shape[-1]
        with torch.autocast(pixels.device.type, enabled=False):
            ink = 255 - pixels
            found = find_objects(ink.detach().amax(1).cpu(), self.config.threshold)
            panel, centre, radius, spread = (part.to(pixels.device) for part in found)
            looks = self._look(ink.index_select(0, panel).float(), centre, radius)
        scale = torch.stack([radius / size, spread / radius], 1)
        rank = torch.arange(len(panel), device=panel.device) - torch.searchsorted(panel, panel)
        measures = looks.new_zeros(len(pixels), *self.measured_shape, dtype=self.measured_dtype)
        rows = torch.cat([centre * 2 / size - 1, scale, looks], 1)
        return measures.index_put((panel, rank), rows.to(self.measured_dtype))

    def reflect(self, measures: Tensor, name: str) -> Tensor:
        return reflect_centres(measures, name)

    def read(self, measures: Tensor) -> tuple[Tensor, ...]:
        cells, count = self.config.cells, len(measures)
        panel, rank = measures[..., 2].nonzero().unbind(1)
        centre, scale, looks = measures[panel, rank].float().tensor_split([2, 4], 1)
        place = ((centre + 1) * cells / 2).clamp(0, cells - 1e-3)
        # As a single number among so many, size would be the last thing to be learnt.
        bands = (-(((scale[:, :1].log() - self.bands) * SCALES / 3) ** 2) / 2).exp()
        measures = torch.cat([looks, scale, bands, place % 1], 1)
        # A batch may hold too few objects to have statistics of its own.
        training = self.norm.training
        objects = self.describe(self.norm.train(training and len(measures) > 1)(measures))
        self.norm.train(training)
        column, row = place.long().unbind(1)
        maps = objects.new_zeros(count * cells * cells, objects.shape[1])
        maps = maps.index_add(0, (panel * cells + row) * cells + column, objects)
        return (maps.view(count, cells, cells, -1).permute(0, 3, 1, 2),)

    def _look(self, ink: Tensor, centre: Tensor, radius: Tensor) -> Tensor:
        """From each object's panel [O, C, H, W], the ink at its centre and each ring's spectrum: [O, ·]."""
        points = centre[:, None, None] + radius[:, None, None, None] * self.circles
        rings, middle = (
            F.grid_sample(ink, grid * 2 / ink.shape[-1] - 1, align_corners=False) / 255
            for grid in (points, centre[:, None, None])
        )
        # A turn only shifts the phases, which are dropped.
        strengths = torch.hypot(*(rings @ self.waves).chunk(2, -1))
        return torch.cat([strengths.flatten(1), middle.flatten(1)], 1)
