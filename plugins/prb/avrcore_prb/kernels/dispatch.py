"""Decides whether the kernels can compute a block, and hands it to them."""

import functools
import importlib.util
from typing import cast

import torch
from torch import Tensor, nn

from avrcore.nn import Accelerated, ConvNorm
lazy from avrcore_prb.kernels import block, predict

MOST_CHANNELS = 256
MOST_COLOURS = 3
MOST_VALUES = 2**31
"""Offsets are 32-bit."""


@functools.cache
def is_supported(device: torch.device) -> bool:
    # The launch settings need Hopper's shared memory.
    return (
        device.type == "cuda"
        and torch.cuda.get_device_capability(device)[0] == 9
        and importlib.util.find_spec("triton") is not None
    )


def kernel_dtype(device: torch.device) -> torch.dtype | None:
    """The precision in which kernels would run on this device now, or None if they would not."""
    if torch.compiler.is_compiling() or not is_supported(device) or not torch.is_autocast_enabled("cuda"):
        return None
    # In fp16, a raw map may overflow before its norm.
    return torch.bfloat16 if torch.get_autocast_dtype("cuda") == torch.bfloat16 else None


class Fusable(Accelerated):
    """`dropout(branch(maps)) + shortcut(skipped)`, which subclasses compute plainly unless `fused` can."""

    branch: nn.Sequential
    dropout: nn.Dropout
    shortcut: ConvNorm

    def fused(self, maps: Tensor, skipped: Tensor | None = None) -> Tensor | None:
        """The block's output [N, C, H, W], or None where the kernels do not apply.

        `skipped` is for unstrided blocks. Without it, the shortcut reads `maps`, pooled by the stride.
        """
        dtype = kernel_dtype(maps.device) if self.accelerated else None
        layers = cast(list[ConvNorm], [*self.branch, self.shortcut])
        if dtype is None or not self._covers(layers, maps, skipped):
            return None
        skipped = None if skipped is None else _lay_out(skipped, dtype)
        return block.run(layers, self.dropout.p, _lay_out(maps, dtype), skipped).permute(0, 3, 1, 2)

    def _covers(self, layers: list[ConvNorm], maps: Tensor, skipped: Tensor | None) -> bool:
        batch, inputs, height, width = maps.shape
        stride, widths = layers[0].conv.stride[0], [layer.conv.out_channels for layer in layers]
        pixels = batch * -(-height // stride) * -(-width // stride)
        is_picture = inputs <= MOST_COLOURS and not maps.requires_grad
        return (
            len(self.branch) > 1
            and stride <= 2
            and (skipped is None or skipped.shape == maps.shape)
            and all(n % 16 == 0 and n <= MOST_CHANNELS for n in (widths if is_picture else [inputs, *widths]))
            and pixels > 1
            and max(maps.numel(), pixels * max(widths)) < MOST_VALUES
            and _norms_agree(self.dropout, layers)
        )


def fused_prediction(block: Accelerated, predictor: ConvNorm, sequences: Tensor) -> tuple[Tensor, ...] | None:
    """The evidence, target and prediction of a PRB (eqs. 5 to 8), or None where the kernels do not apply."""
    dtype = kernel_dtype(sequences.device) if block.accelerated else None
    count, channels, _, positions = sequences.shape
    fits = channels in (16, 32, 48, 64) and count * positions > 1 and sequences.numel() < MOST_VALUES
    if dtype is None or not fits or not _norms_agree(block, [predictor]):
        return None
    return tuple(maps.permute(0, 3, 1, 2) for maps in predict.run(predictor, _lay_out(sequences, dtype)))


def _lay_out(maps: Tensor, dtype: torch.dtype) -> Tensor:
    return maps.to(dtype).permute(0, 2, 3, 1).contiguous()


def _norms_agree(module: nn.Module, layers: list[ConvNorm]) -> bool:
    """Whether all are ordinary batch norms in the module's mode. Frozen ones get no gradients here."""
    return (module.training or not torch.is_grad_enabled()) and all(
        type(norm) is nn.BatchNorm2d and norm.training == module.training and norm.momentum is not None
        for norm in (layer.norm for layer in layers)
    )
