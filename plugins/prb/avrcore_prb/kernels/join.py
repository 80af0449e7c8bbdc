# mypy: allow-untyped-defs
"""Where the branch meets the shortcut: `dropout(relu(norm(raw))) + skip_norm(skipped @ skip_weight)`.

Neither the shortcut's output nor the dropout mask is stored: each kernel computes them afresh.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from avrcore_prb.kernels import launches
from avrcore_prb.kernels.norm import new_sums
from avrcore_prb.kernels.parts import (
    activate,
    kernel,
    load_affine,
    load_matrix,
    load_slopes,
    load_tile,
    normalise,
    place,
    project,
    store_sums,
    store_tile,
    through_norm,
)

FORWARD, SUMS, GRADS = (tl.constexpr(step) for step in range(3))


@triton.jit
def _scramble(bits):
    bits = (bits ^ (bits >> 16)) * 0x7FEB352D
    return (bits ^ (bits >> 15)) * 0x2C1B3C6D


@triton.jit
def _kept(key, pixel, channel, threshold):
    """Dropout's mask, from an integer hash: Philox would take longer than reading the maps does."""
    by_pixel = _scramble(_scramble(pixel.to(tl.uint32) + key) ^ key)
    by_channel = _scramble(_scramble(channel.to(tl.uint32) ^ key) + key)
    bits = (by_pixel[:, None] ^ by_channel[None, :]) * 0x7FEB352D
    return (bits ^ by_pixel[:, None]) * 0x2C1B3C6D >= threshold.to(tl.uint32) << 8


@kernel
def _join(
    out, skip_out, products, sums, skip_sums, grad, slopes, skip_slopes,
    raw, norm, skipped, skip_weight, skip_norm, seed, threshold, boost, pixels, channels, skips,
    STEP: tl.constexpr,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr, SOURCES: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    slot, slots, channel = place(channels, CHANNELS)
    source = tl.arange(0, SOURCES)
    affine, skip_affine = load_affine(norm, channel, channels), load_affine(skip_norm, channel, channels)
    matrix = load_matrix(skip_weight, channel, channels, skips, SOURCES).to(raw.dtype.element_ty)
    key = tl.load(seed).to(tl.uint32) if seed is not None else 0
    if STEP == GRADS:
        slope, skip_slope = (
            load_slopes(slopes, channel, channels),
            load_slopes(skip_slopes, channel, channels),
        )
    zeros = tl.zeros([PIXELS, CHANNELS], tl.float32)
    first, second, skip_first, skip_second = zeros, zeros, zeros, zeros
    product = zeros if SOURCES == 1 else tl.zeros([CHANNELS, SOURCES], tl.float32)

    for start in tl.range(slot * PIXELS, pixels, slots * PIXELS, num_stages=STAGES):
        pixel = start + tl.arange(0, PIXELS)
        live = pixel < pixels
        values = load_tile(raw, pixel, live, channel, channels).to(tl.float32)
        inputs = load_tile(skipped, pixel, live, source, skips)
        skip_values = project(inputs, matrix)
        if STEP == FORWARD:
            branch = activate(values, affine)
        else:
            tile = load_tile(grad, pixel, live, channel, channels).to(tl.float32)
            branch = tl.where(normalise(values, affine) > 0, tile, 0.0)
        if seed is not None:
            branch = tl.where(_kept(key, pixel, channel, threshold), branch * boost, 0.0)

        if STEP == FORWARD:
            store_tile(out, pixel, live, channel, channels, branch + normalise(skip_values, skip_affine))
        elif STEP == SUMS:
            first, second = first + branch, second + branch * values
            skip_first, skip_second = skip_first + tile, skip_second + tile * skip_values
        else:
            store_tile(out, pixel, live, channel, channels, through_norm(branch, values, slope))
            skip_grad = through_norm(tile, skip_values, skip_slope)
            if skip_out is not None:
                store_tile(skip_out, pixel, live, channel, channels, skip_grad)
            if SOURCES == 1:
                product += skip_grad * inputs.to(tl.float32)
            else:
                product = tl.dot(skip_grad.to(inputs.dtype).T, inputs, product)

    if STEP == SUMS:
        store_sums(sums, slot, slots, channel, channels, first, second)
        store_sums(skip_sums, slot, slots, channel, channels, skip_first, skip_second)
    if STEP == GRADS:
        if SOURCES == 1:
            product = tl.sum(product, 0)[:, None]
        store_tile(products, slot * channels + channel, channel < channels, source, skips, product)


class Join(NamedTuple):
    raw: Tensor
    norm: Tensor
    skipped: Tensor
    skip_weight: Tensor
    """[outputs, inputs]."""
    skip_norm: Tensor
    seed: Tensor | None
    """One integer on the device, or None for no dropout."""
    dropout: float

    def forward(self) -> Tensor:
        out = torch.empty_like(self.raw)
        self._run(FORWARD, out=out)
        return out

    def sums(self, grad: Tensor) -> tuple[Tensor, Tensor]:
        """The sums that give the slopes of the branch's norm and of the shortcut's."""
        sums, skip_sums = (new_sums(grad, self._plan(SUMS)[1]) for _ in range(2))
        self._run(SUMS, grad=grad, sums=sums, skip_sums=skip_sums)
        return sums, skip_sums

    def grads(
        self, grad: Tensor, slopes: Tensor, skip_slopes: Tensor, onward: bool
    ) -> tuple[Tensor, Tensor | None, Tensor]:
        """The gradients of `raw`, of the shortcut's raw output if it is to go `onward`, and of its weight."""
        out, skip_out = torch.empty_like(grad), torch.empty_like(grad) if onward else None
        products = self.norm.new_empty(self._plan(GRADS)[1], *self.skip_weight.shape)
        self._run(
            GRADS,
            out=out,
            skip_out=skip_out,
            products=products,
            grad=grad,
            slopes=slopes,
            skip_slopes=skip_slopes,
        )
        return out, skip_out, products.sum(0)

    def _plan(self, step: tl.constexpr) -> tuple[launches.Launch, int]:
        channels, skips = self.skip_weight.shape
        launch = launches.join(skips, channels, step.value)
        return launch, min(launch.slots(channels), launch.tiles(self.raw.shape[:3].numel()))

    def _run(self, step: tl.constexpr, **tensors: Tensor | None) -> None:
        names = ("out", "skip_out", "products", "sums", "skip_sums", "grad", "slopes", "skip_slopes")
        (channels, skips), (launch, slots) = self.skip_weight.shape, self._plan(step)
        _join[launch.grid(slots, channels)](
            *map(tensors.get, names), *self[:6], int(self.dropout * 2**24), 1 / (1 - self.dropout),
            self.raw.shape[:3].numel(), channels, skips, step.value, **launch.options,
        )  # fmt: skip
