"""ResNet-4B, the encoder of the PredRNet paper (section III-A)."""

import math
from typing import Literal

import attrs
import torch
from attrs.validators import and_, deep_iterable, ge, le, lt, max_len, min_len, optional
from torch import Tensor, nn
from torch.nn import functional as F

from avrcore import Encoder
from avrcore.nn import ConvNorm, Dropout, to_unit_range


class ResBlock(nn.Module):
    """3×3 convolutions, the first strided, plus a pooled 1×1 shortcut. No ReLU follows the sum."""

    def __init__(self, inputs: int, outputs: int, stride: int, depth: int, dropout: float) -> None:
        super().__init__()
        self.stride = stride
        self.branch = nn.Sequential(
            ConvNorm(inputs, outputs, stride=stride), *(ConvNorm(outputs, outputs) for _ in range(depth - 1))
        )
        self.dropout = Dropout(dropout)
        self.shortcut = ConvNorm(inputs, outputs, 1, relu=False)

    def forward(self, maps: Tensor) -> Tensor:
        branch = self.dropout(self.branch(maps))
        return self.shortcut(self._pooled(maps)).add_(branch)

    def _pooled(self, maps: Tensor) -> Tensor:
        if self.stride == 1:
            return maps
        # Channels-last pooling of a single channel is four times slower, so that axis is left out.
        grey = maps.shape[1] == 1
        # Rounding up matches the strided convolution on maps of odd size.
        pooled = F.avg_pool2d(maps[:, 0] if grey else maps, self.stride, ceil_mode=True)
        return pooled[..., None].permute(0, 3, 1, 2) if grey else pooled


class ResNet4B(Encoder):
    """A small residual network, sized for drawings rather than photographs."""

    @attrs.frozen(kw_only=True)
    class Config:
        widths: tuple[int, ...] = attrs.field(
            default=(32, 64, 96, 128),
            validator=[min_len(1), max_len(16), deep_iterable(and_(ge(1), le(1024)))],
        )
        """The channels of each block."""
        strides: tuple[int, ...] | None = attrs.field(
            default=None,
            validator=optional(deep_iterable(and_(ge(1), le(4)))),  # type: ignore[type-var]
            metadata={"one_for_each": "widths"},
        )
        """How much each block shrinks the map. The default is 2 for every block, and returns when a later
        layer changes the number of widths."""
        depth: int = attrs.field(default=3, validator=[ge(1), le(8)])
        """Convolutions in each block's branch."""
        dropout: float = attrs.field(default=0.1, validator=[ge(0), lt(1)])
        """The share of each branch's output that is dropped in training."""
        pixels: Literal["centred", "ink"] = "centred"
        """``centred`` scales pixels to −1…1; ``ink`` makes white paper 0 and black ink 1."""

        def __attrs_post_init__(self) -> None:
            if self.strides is not None and len(self.strides) != len(self.widths):
                raise ValueError(f"'strides' must have one entry for each of the {len(self.widths)} widths")

    def __init__(self, config: Config, channels: int, size: int) -> None:
        super().__init__(config, channels, size)
        widths, strides = config.widths, config.strides or (2,) * len(config.widths)
        self.blocks = nn.Sequential()
        for inputs, outputs, stride in zip((channels, *widths[:-1]), widths, strides, strict=True):
            self.blocks.append(ResBlock(inputs, outputs, stride, config.depth, config.dropout))
            size = math.ceil(size / stride)
        self.shapes = ((widths[-1], size, size),)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        scaled = 1 - pixels / 255 if self.config.pixels == "ink" else to_unit_range(pixels)
        # Unlike `contiguous`, `to` also marks a one-channel picture as channels-last.
        return (self.blocks(scaled.to(memory_format=torch.channels_last)),)
