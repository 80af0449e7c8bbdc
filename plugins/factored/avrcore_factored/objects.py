"""An encoder that measures a drawing's shapes, and describes a panel by groups of them.

Axes: M panels, S shapes of a panel, G groups, D traits of a shape.
"""

import attrs
import numpy as np
import torch
from attrs.validators import deep_iterable, ge, le, max_len
from torch import Tensor, nn
from torch.nn import functional as F

from avrcore import StagedEncoder
from avrcore_factored.outlines import MEASURES, find_shapes
from avrcore_factored.places import REFLECTIONS, reflect_centres

X, Y, RADIUS, EXTENT, INK = range(5)
INSIDE, HOLDS = MEASURES, MEASURES + 1
TRAITS = ("size", "ink", "corners")
GROUPS = {
    "all shapes": (0, 0, 0, 0, 1),
    "the shapes on the left": (-3, 0, -2, 0, -0.75),
    "the shapes on the right": (3, 0, -2, 0, -0.75),
    "the shapes at the top": (0, -3, -2, 0, -0.75),
    "the shapes at the bottom": (0, 3, -2, 0, -0.75),
    "the inner shapes": (0, 0, 2, 0, -1),
    "the outer shapes": (0, 0, 0, 2, -1),
}
"""Where each group starts: its weights on x, y, lying inside another shape and holding one, and its bias."""
SHARPNESS = 8
CORNERED = (0.25, 0.14, 0.09, 0.055)
"""About half the harmonic of a regular polygon of 3, 4, 5 and 6 corners. A shape below all counts as 7."""
RIPPLES = (6.0, 12.0, 24.0, 48.0)
"""Frequencies of waves over a shape's log size, with which a network can undo its rounding to pixels."""
MARGIN = 0.06
"""A shape this near a line of a lattice, in half-widths, is in none of its cells."""


class Objects(StagedEncoder):
    """Measures each outlined shape. A panel's numbers are each group's mean traits, spreads and count."""

    @attrs.frozen(kw_only=True)
    class Config:
        threshold: int = attrs.field(default=127, validator=[ge(0), le(254)])
        """How much darker than white paper a pixel of an outline is."""
        split: bool = True
        """Whether to part an outline from the shapes that touch it from within."""
        most: int = attrs.field(default=12, validator=[ge(1), le(256)])
        """The shapes that are kept of a panel, the largest first."""
        traits: int = attrs.field(default=4, validator=[ge(len(TRAITS)), le(64)])
        """The numbers that describe a shape."""
        width: int = attrs.field(default=64, validator=[ge(1), le(1024)])
        """The hidden units of the network that gives them."""
        known_traits: bool = True
        """Whether the first three start as the measured size, ink and corners. Otherwise all are random."""
        known_groups: bool = True
        """Whether the groups start as the panel's halves, and inner and outer shapes. Otherwise at random."""
        lattices: tuple[int, ...] = attrs.field(
            default=(2, 3), validator=[max_len(4), deep_iterable([ge(2), le(8)])]
        )
        """The sides of the grids on which the shapes' places are marked."""

    eager = True
    measured_dtype = torch.float16
    reflections = tuple(REFLECTIONS)

    def __init__(self, config: Config, channels: int, size: int) -> None:
        super().__init__(config, channels, size)
        self.measured_shape = (config.most, MEASURES + 2)
        self.correct = nn.Sequential(
            nn.Linear(MEASURES + 6 + 2 * len(RIPPLES), config.width),
            nn.SiLU(),
            nn.Linear(config.width, config.width),
            nn.SiLU(),
            last := nn.Linear(config.width, config.traits),
        )
        starts = torch.tensor(list(GROUPS.values()))
        self.groups = nn.Parameter(starts if config.known_groups else torch.randn_like(starts))
        with torch.no_grad():
            last.weight[: len(TRAITS)] *= not config.known_traits
        self.channel_names = _names(config)
        numbers = len(self.channel_names)
        self.shapes = (*((1, side, side) for side in config.lattices), (numbers, 1, 1))

    @property
    def first_stage_key(self) -> object:
        return self.config.threshold, self.config.split, self.config.most

    def measure(self, pixels: Tensor) -> Tensor:
        """[M, S, ·], with lengths in half-widths and the centre from −1 to 1. A spare row is all zero."""
        config, half = self.config, pixels.shape[-1] / 2
        shapes = np.zeros((len(pixels), *self.measured_shape), np.float32)
        pictures = pixels.detach().to("cpu", torch.uint8).numpy()
        for rows, ink in zip(
            shapes, ~(pictures[:, 0] if pixels.shape[1] == 1 else pictures.min(1)), strict=True
        ):
            if found := find_shapes(ink, config.threshold, split=config.split)[: config.most]:
                rows[: len(found), :MEASURES] = found
        shapes[..., : INK + 1] /= (half, half, half, half, 255)
        present = shapes[..., RADIUS] > 0
        shapes[..., :RADIUS] -= present[..., None]
        centres = shapes[..., X] + 1j * shapes[..., Y]
        within = abs(centres[:, :, None] - centres[:, None]) < shapes[:, None, :, EXTENT]
        within &= present[:, :, None] & (shapes[:, :, None, RADIUS] < shapes[:, None, :, RADIUS])
        shapes[..., INSIDE], shapes[..., HOLDS] = within.any(2), within.any(1)
        return torch.from_numpy(shapes.astype(np.float16)).to(pixels.device)

    def reflect(self, measures: Tensor, name: str) -> Tensor:
        return reflect_centres(measures, name)

    def traits(self, shapes: Tensor) -> Tensor:
        """From measures [..., ·] to [..., D], in units that make a visible step about 1."""
        radius, extent, ink = shapes[..., RADIUS], shapes[..., EXTENT], shapes[..., INK]
        harmonics = shapes[..., INK + 1 : MEASURES]
        corners = (harmonics[..., 1:] < shapes.new_tensor(CORNERED)).cumprod(-1).sum(-1) + 3.0
        plain = torch.stack(
            [radius.log() + 1, extent.log() + 1, 8 * (radius / extent).log() - 2, 2 * ink - 1], -1
        )
        sides = F.one_hot(corners.long() - 3, 5)[..., [0, 1, 4]]
        # How large a shape counts as depends on the room that its place leaves it.
        place = torch.cat([4 * shapes[..., :RADIUS].abs() - 1, shapes[..., INSIDE:]], -1)
        phases = plain[..., 1:2] * shapes.new_tensor(RIPPLES)
        inputs = [plain, (harmonics + 0.02).log() + 2.5, sides, place, phases.sin() / 2, phases.cos() / 2]
        learnt = self.correct(torch.cat(inputs, -1))
        if not self.config.known_traits:
            return 4 * learnt
        return learnt + F.pad(torch.stack([40 * radius, 9 * ink, corners], -1), (0, learnt.shape[-1] - 3))

    def memberships(self, shapes: Tensor) -> Tensor:
        """From measures [M, S, ·] to how far each shape belongs to each group, [M, S, G]."""
        logits = shapes[..., [X, Y, INSIDE, HOLDS]] @ self.groups[:, :-1].T + self.groups[:, -1]
        return (SHARPNESS * logits).sigmoid() * (shapes[..., RADIUS, None] > 0)

    def read(self, measures: Tensor) -> tuple[Tensor, ...]:
        shapes = measures.float()
        present = shapes[..., RADIUS] > 0
        with torch.autocast(shapes.device.type, enabled=False):
            traits = shapes.new_zeros(*present.shape, self.config.traits)
            traits[present] = self.traits(shapes[present])
            members = self.memberships(shapes)
            counts = members.sum(1)[..., None]
            # A group without members has no traits to speak of.
            shares = members.mT / counts.clamp(min=0.5)
            means = shares @ traits
            # Groups of unlike shapes may well have the same means.
            strays = (traits[:, None, :, : len(TRAITS)] - means[:, :, None, : len(TRAITS)]).square()
            spreads = 2 * ((shares[..., None] * strays).sum(2) + 0.1).sqrt()
        numbers = torch.cat([means, spreads, counts], 2).flatten(1)[..., None, None]
        return (*(_marked(shapes, side) for side in self.config.lattices), numbers)


def _names(config: Objects.Config) -> list[str]:
    known = TRAITS if config.known_traits else ()
    traits = [*known, *(f"learnt trait {number + 1}" for number in range(len(known), config.traits))]
    measures = [*traits, *(f"spread in {trait}" for trait in traits[: len(TRAITS)]), "count"]
    groups = GROUPS if config.known_groups else [f"group {number + 1}" for number in range(len(GROUPS))]
    return [f"{measure} of {group}" for group in groups for measure in measures]


def _marked(shapes: Tensor, side: int) -> Tensor:
    """[M, 1, side, side]: which cells hold the centre of a shape."""
    middles = (torch.arange(side, device=shapes.device) * 2 + 1) / side - 1
    near = ((shapes[..., :RADIUS, None] - middles).abs() < 1 / side - MARGIN) & (
        shapes[..., RADIUS, None, None] > 0
    )
    across, down = near.float().unbind(2)
    return (down.mT @ across).clamp(max=1)[:, None]
