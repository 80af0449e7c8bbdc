"""Pixel scaling, dropout, and convolution with batch norm."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def to_unit_range(pixels: Tensor) -> Tensor:
    """Pixels from 0…255 to −1…1, as floats."""
    return pixels / 127.5 - 1


class Dropout(nn.Dropout):
    """Dropout that is five times as quick as torch's on a CPU, where `p` is rounded to a multiple of 2⁻¹⁶."""

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and 0 < self.p < 1 and values.is_cpu) or torch.compiler.is_compiling():
            return super().forward(values)
        # Torch draws a whole number for each element, on one thread. Here each draw serves four.
        count, dropped = values.numel(), min(round(self.p * 2**16), 2**16 - 1)
        draws = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.int16)[:count].ge_(dropped - 2**15)
        mask = torch.empty_like(values)
        mask.as_strided((count,), (1,)).copy_(kept).mul_(2**16 / (2**16 - dropped))
        return values * mask


class ConvNorm(nn.Module):
    """A bias-free convolution, batch norm and, by default, a ReLU. The default padding keeps the size."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int | tuple[int, int] = 3,
        stride: int = 1,
        padding: int | None = None,
        *,
        relu: bool = True,
    ) -> None:
        super().__init__()
        if padding is None:
            padding = kernel // 2 if isinstance(kernel, int) else 0
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.relu = relu

    def folded(self) -> tuple[Tensor, Tensor]:
        """The weight and bias of the one convolution that equals both layers in evaluation."""
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
        return self.conv.weight * scale[:, None, None, None], norm.bias - norm.running_mean * scale

    def forward(self, maps: Tensor) -> Tensor:
        if not (self.norm.training or torch.is_grad_enabled()):
            maps = F.conv2d(maps, *self.folded(), self.conv.stride, self.conv.padding)
        elif min(maps.shape[-2:]) < max(self.conv.stride):
            maps = self.norm(
                F.conv2d(maps, self.conv.weight, None, self._least_stride(maps), self.conv.padding)
            )
        else:
            maps = self.norm(self.conv(maps))
        return F.relu(maps, inplace=True) if self.relu else maps

    def _least_stride(self, maps: Tensor) -> list[int]:
        """It gives the same result. With one past the edge, torch's bf16 on a CPU leaves gradients unset."""
        conv = self.conv
        axes = zip(conv.stride, maps.shape[-2:], map(int, conv.padding), conv.kernel_size, strict=True)
        return [min(stride, side + 2 * padding - kernel + 1) for stride, side, padding, kernel in axes]
