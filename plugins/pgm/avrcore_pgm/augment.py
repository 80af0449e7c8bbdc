"""The one augmentation that keeps PGM's answers true."""

import torch
from torch import Tensor

from avrcore import Matrix
from avrcore.data import moves_whole_panels, reorder


@moves_whole_panels
def swap_axes(panels: Tensor, draws: Tensor, format: Matrix) -> Tensor:
    """Turn the rows of half the matrices into columns. Each panel stays as it is."""
    cells = torch.arange(format.context, device=panels.device)
    swapped = cells % format.rows * format.columns + cells // format.rows
    return reorder(panels, torch.where(draws[:, :1, 0] >= 0.5, swapped, cells))
