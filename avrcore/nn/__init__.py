"""Layers and tensor functions for encoders, reasoners and objectives."""

from avrcore.nn.blocks import BasicBlock, Residual, SmallStack, start_from_he_normal
from avrcore.nn.layers import ConvNorm, Dropout, to_unit_range
from avrcore.nn.picking import gather, mix, one_hot

__all__ = [
    "BasicBlock",
    "ConvNorm",
    "Dropout",
    "Residual",
    "SmallStack",
    "gather",
    "mix",
    "one_hot",
    "start_from_he_normal",
    "to_unit_range",
]
