"""Augmentation on the device.

An augmentation is a function ``(panels, draws, format) -> panels``. Panels are uint8 [B, N, C, H, W], and
may lack the queries. Draws are [B, N, DRAWS], uniform in [0, 1) during training, and draws of zero change
nothing. It never moves the answer; whether the answer stays true is for each dataset to say.
It raises `Misfit` for a format that it cannot serve.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from avrcore.errors import Misfit
from avrcore.formats import Matrix, TwoSets
from avrcore.interfaces.format import ProblemFormat
from avrcore.interfaces.network import Encoder, StagedEncoder
from avrcore.registry import component

DRAWS = 4
REORDERINGS: set[Callable[..., Tensor]] = set()


def moves_whole_panels[T: Callable[..., Tensor]](augmentation: T) -> T:
    """Declare that an augmentation only reorders panels, so that it can move cached measurements as well."""
    REORDERINGS.add(augmentation)
    return augmentation


class Augmenter:
    """Applies named augmentations in order: at random for training, or as fixed views for answering."""

    def __init__(self, names: Sequence[str], format: ProblemFormat, encoder: Encoder | None = None) -> None:
        self.steps = [component("augmentation", name) for name in names]
        self.names, self.format, self.encoder = names, format, encoder

    def __call__(self, panels: Tensor) -> Tensor:
        for name, step in zip(self.names, self.steps, strict=True):
            draws = torch.rand(*panels.shape[:2], DRAWS, device=panels.device)
            panels = self._apply(name, step, panels, draws)
        return panels

    def _apply(self, name: str, step: Callable[..., Tensor], panels: Tensor, draws: Tensor) -> Tensor:
        encoder = self.encoder
        if panels.ndim == 3 and isinstance(encoder, StagedEncoder) and name in encoder.reflections:
            reflected = encoder.to_bytes(encoder.reflect(encoder.from_bytes(panels.flatten(0, 1)), name))
            return _half_the_problems(reflected.view_as(panels), panels, draws)
        return step(panels, draws, self.format)

    def view(self, panels: Tensor, index: int, count: int) -> Tensor:
        """View `index` of `count`; the first is the problem itself.

        Every panel gets the same draws, so a score depends neither on the batch nor on a query's place.
        """
        for position, (name, step) in enumerate(zip(self.names, self.steps, strict=True)):
            # Each step goes round twice as often as the one before it, so 2ⁿ views cover n coin flips.
            draw = index * 2**position / count % 1
            if draw:
                draws = panels.new_full((*panels.shape[:2], DRAWS), draw, dtype=torch.float32)
                panels = self._apply(name, step, panels, draws)
        return panels


def _half_the_problems(changed: Tensor, panels: Tensor, draws: Tensor) -> Tensor:
    return torch.where(draws[:, 0, 0].view(-1, *[1] * (panels.ndim - 1)) >= 0.5, changed, panels)


def mirror(panels: Tensor, draws: Tensor, format: ProblemFormat) -> Tensor:
    """Mirror every panel of half the problems, left to right."""
    return _half_the_problems(panels.flip(-1), panels, draws)


def flip(panels: Tensor, draws: Tensor, format: ProblemFormat) -> Tensor:
    """Mirror every panel of half the problems, top to bottom."""
    return _half_the_problems(panels.flip(-2), panels, draws)


def transpose(panels: Tensor, draws: Tensor, format: ProblemFormat) -> Tensor:
    """Mirror every panel of half the problems about its diagonal."""
    return _half_the_problems(panels.transpose(-1, -2), panels, draws)


def warp(panels: Tensor, angle: Tensor, zoom: Tensor, shift: Tensor) -> Tensor:
    """Turn each panel by `angle` [B, N] in radians, scale it by `zoom` [B, N] and move it by `shift`
    [B, N, 2] in half-widths. White paper fills the edges."""
    ink = 255 - panels.flatten(0, 1).float()
    cos, sin = (part.flatten()[:, None, None] for part in (angle.cos() / zoom, angle.sin() / zoom))
    dx, dy = shift.flatten(0, 1)[:, None, None].unbind(-1)
    side = ink.shape[-1]
    x = (torch.arange(side, device=ink.device) * 2 + 1) / side - 1
    y = x[:, None]
    grid = torch.stack([(cos * x + dx) - sin * y, (sin * x + dy) + cos * y], dim=-1)
    moved = F.grid_sample(ink, grid, align_corners=False)
    return (255.5 - moved).to(torch.uint8).view(panels.shape)


def rotate(panels: Tensor, draws: Tensor, format: ProblemFormat) -> Tensor:
    """Turn each panel by its own angle. Ink outside the inscribed circle may be cut off."""
    angle = draws[..., 0] * math.tau
    return warp(panels, angle, torch.ones_like(angle), torch.zeros_like(draws[..., :2]))


def jitter(panels: Tensor, draws: Tensor, format: ProblemFormat) -> Tensor:
    """As `rotate`, and also shrink each panel by up to a fifth and move it within the room this makes."""
    zoom = 1 - 0.2 * draws[..., 1]
    shift = (draws[..., 2:] * 2 - 1) * (1 - zoom[..., None]) * math.sqrt(0.5)
    return warp(panels, draws[..., 0] * math.tau, zoom, shift)


def reorder(panels: Tensor, order: Tensor) -> Tensor:
    """Put the first n panels of each problem in `order` [B, n]."""
    count, stack = panels.shape[:2]
    rest = torch.arange(order.shape[1], stack, device=panels.device).expand(count, -1)
    rows = torch.cat([order, rest], dim=1) + torch.arange(count, device=panels.device)[:, None] * stack
    return panels.flatten(0, 1).index_select(0, rows.flatten()).view(panels.shape)


def _permutation(draws: Tensor) -> Tensor:
    """A random order of the last axis. Equal draws, as a fixed view has, give a rotation."""
    count = draws.shape[-1]
    return ((draws + torch.arange(count, device=draws.device) / count) % 1).argsort(dim=-1, stable=True)


@moves_whole_panels
def shuffle_rows(panels: Tensor, draws: Tensor, format: ProblemFormat) -> Tensor:
    """Put a matrix's complete rows in another order. It breaks rules that run down the columns."""
    if not isinstance(format, Matrix):
        raise Misfit("it needs a matrix")
    rows = _permutation(draws[:, : format.rows - 1, 0])
    columns = torch.arange(format.columns, device=panels.device)
    return reorder(panels, (rows[..., None] * format.columns + columns).flatten(1))


@moves_whole_panels
def shuffle_supports(panels: Tensor, draws: Tensor, format: ProblemFormat) -> Tensor:
    """Shuffle the supports within each side."""
    if not isinstance(format, TwoSets):
        raise Misfit("it needs two sets of supports")
    order = _permutation(draws[:, : format.context, 0].unflatten(1, (2, -1)))
    return reorder(panels, torch.cat([order[:, 0], order[:, 1] + format.support], dim=1))
