"""Augmentations for Bongard problems. `avrcore.data.augment` describes the arguments."""

import math

import torch
from torch import Tensor

from avrcore import Misfit, ProblemFormat, TwoSets
from avrcore.data import moves_whole_panels, reorder, warp


@moves_whole_panels
def redraw_queries(panels: Tensor, draws: Tensor, format: ProblemFormat) -> Tensor:
    """Shuffle each side together with its query, as the official loaders do in training.

    It takes the first query to be positive and the second negative, and leaves panels without queries alone.
    """
    if not isinstance(format, TwoSets):
        raise Misfit("it needs two sets of supports")
    support = format.support
    if panels.shape[1] != format.context + 2:
        return panels
    ranks = draws[..., 0]
    sides = torch.cat([ranks[:, :-2].unflatten(1, (2, support)), ranks[:, -2:, None]], dim=2)
    picked = sides.argsort(dim=2, stable=True)
    side = torch.arange(2, device=panels.device)[:, None]
    order = torch.where(picked < support, picked + side * support, format.context + side)
    return reorder(panels, torch.cat([order[..., :-1].flatten(1), order[..., -1]], dim=1))


def wobble(panels: Tensor, draws: Tensor, format: ProblemFormat) -> Tensor:
    """Turn each panel by up to 8°, and scale and move it a little, so that aligned shapes stay nearly so."""
    signed = (draws + 0.5) % 1 * 2 - 1
    zoom = 1 - 0.15 * draws[..., 1]
    return warp(panels, signed[..., 0] * math.radians(8), zoom, signed[..., 2:] * 0.05)
