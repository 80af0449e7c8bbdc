"""Reflecting measured objects, whose first two numbers are the centre's x and y, from −1 to 1."""

import torch
from torch import Tensor

REFLECTIONS = {"mirror": lambda x, y: (-x, y), "flip": lambda x, y: (x, -y), "transpose": lambda x, y: (y, x)}


def reflect_centres(objects: Tensor, name: str) -> Tensor:
    """For objects [..., measures] whose other measures no reflection changes."""
    x, y, rest = objects.tensor_split([1, 2], -1)
    return torch.cat([*REFLECTIONS[name](x, y), rest], -1)
