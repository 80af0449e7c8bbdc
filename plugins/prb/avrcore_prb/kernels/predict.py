# mypy: allow-untyped-defs
"""A PRB's first half: predict the last row of sequences [S, rows, L, D], and replace it with the error.

Here a pixel is a place in one row of every sequence, S · L in all.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from avrcore.nn import ConvNorm
from avrcore_prb.kernels import launches
from avrcore_prb.kernels.norm import new_sums, settle_norm, settle_slopes
from avrcore_prb.kernels.parts import (
    activate,
    kernel,
    load_affine,
    load_slopes,
    load_tile,
    normalise,
    relu,
    store_sums,
    store_tile,
    through_norm,
)


@triton.jit
def _locate(pixels, height, width, PIXELS: tl.constexpr, CHANNELS: tl.constexpr):
    """This program's pixels, which of them are live, their places in the first row, and the channels."""
    pixel = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)
    return pixel, pixel < pixels, pixel // width * height * width + pixel % width, tl.arange(0, CHANNELS)


@triton.jit
def _load_weight(weight, row, height, channel, channels):
    """[outputs, inputs] of a weight [outputs, height − 1, inputs]."""
    return load_tile(weight, channel * (height - 1) + row, channel < channels, channel, channels)


@kernel
def _predict(
    raw, sums, evidence, sequences, weight, pixels, height, width, channels,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    pixel, live, top, channel = _locate(pixels, height, width, PIXELS, CHANNELS)
    total = tl.zeros([PIXELS, CHANNELS], tl.float32)
    for row in range(height - 1):
        tile = load_tile(sequences, top + row * width, live, channel, channels)
        store_tile(evidence, top + row * width, live, channel, channels, tile)
        total = tl.dot(tile, _load_weight(weight, row, height, channel, channels).to(tile.dtype).T, total)
    store_tile(raw, pixel, live, channel, channels, total)
    store_sums(sums, tl.program_id(0), tl.num_programs(0), channel, channels, total, total * total)


@kernel
def _compare(
    evidence, target, prediction, sequences, raw, norm, pixels, height, width, channels,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    pixel, live, top, channel = _locate(pixels, height, width, PIXELS, CHANNELS)
    last = top + (height - 1) * width
    seen = relu(load_tile(sequences, last, live, channel, channels).to(tl.float32))
    foreseen = activate(load_tile(raw, pixel, live, channel, channels), load_affine(norm, channel, channels))
    store_tile(target, pixel, live, channel, channels, seen)
    store_tile(prediction, pixel, live, channel, channels, foreseen)
    store_tile(evidence, last, live, channel, channels, seen - foreseen)


@kernel
def _compare_back(
    out, norm_grad, sums, evidence_grad, target_grad, prediction_grad, sequences, raw, norm,
    pixels, height, width, channels, PIXELS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    pixel, live, top, channel = _locate(pixels, height, width, PIXELS, CHANNELS)
    last = top + (height - 1) * width
    by_error = load_tile(evidence_grad, last, live, channel, channels).to(tl.float32)
    by_target = load_tile(target_grad, pixel, live, channel, channels) + by_error
    by_target = tl.where(load_tile(sequences, last, live, channel, channels) > 0, by_target, 0.0)
    store_tile(out, last, live, channel, channels, by_target)
    values = load_tile(raw, pixel, live, channel, channels).to(tl.float32)
    grad = load_tile(prediction_grad, pixel, live, channel, channels) - by_error
    grad = tl.where(normalise(values, load_affine(norm, channel, channels)) > 0, grad, 0.0)
    store_tile(norm_grad, pixel, live, channel, channels, grad)
    store_sums(sums, tl.program_id(0), tl.num_programs(0), channel, channels, grad, grad * values)


@kernel
def _predict_back(
    out, products, norm_grad, slopes, evidence_grad, sequences, raw, weight,
    pixels, height, width, channels, PIXELS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    pixel, live, top, channel = _locate(pixels, height, width, PIXELS, CHANNELS)
    row = tl.program_id(1)
    context = load_tile(sequences, top + row * width, live, channel, channels)
    grad, values = (
        load_tile(norm_grad, pixel, live, channel, channels),
        load_tile(raw, pixel, live, channel, channels),
    )
    grad = through_norm(grad, values, load_slopes(slopes, channel, channels)).to(context.dtype)
    total = tl.dot(grad, _load_weight(weight, row, height, channel, channels).to(grad.dtype))
    total += load_tile(evidence_grad, top + row * width, live, channel, channels)
    store_tile(out, top + row * width, live, channel, channels, total)
    output = (tl.program_id(0) * channels + channel) * (height - 1) + row
    store_tile(products, output, channel < channels, channel, channels, tl.dot(grad.T, context))


def run(layer: ConvNorm, sequences: Tensor) -> tuple[Tensor, ...]:
    """The evidence, shaped like `sequences`; then the target and the prediction, each [S, 1, L, D]."""
    with torch.cuda.device_of(sequences):
        return _Prediction.apply(layer, sequences, layer.conv.weight, layer.norm.weight, layer.norm.bias)


class _Prediction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, layer: ConvNorm, sequences: Tensor, weight: Tensor, *_: Tensor
    ) -> tuple[Tensor, ...]:
        count, height, width, channels = sequences.shape
        pixels, launch = count * width, launches.prediction(channels)
        slots, sizes = launch.tiles(pixels), (pixels, height, width, channels)
        weight = weight.permute(0, 2, 3, 1).contiguous()
        raw, target, prediction = (sequences.new_empty(count, 1, width, channels) for _ in range(3))
        evidence, sums = torch.empty_like(sequences), new_sums(raw, slots)
        _predict[(slots,)](raw, sums, evidence, sequences, weight, *sizes, **launch.options)
        norm = settle_norm(layer.norm, sums, pixels) if layer.norm.training else settle_norm(layer.norm)
        _compare[(slots,)](evidence, target, prediction, sequences, raw, norm, *sizes, **launch.options)
        ctx.save_for_backward(sequences, weight, raw, norm)
        ctx.plan = launch, slots, sizes
        return evidence, target, prediction

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        sequences, weight, raw, norm = ctx.saved_tensors
        launch, slots, sizes = ctx.plan
        grads = tuple(grad.contiguous() for grad in grads)
        out, norm_grad, sums = torch.empty_like(sequences), torch.empty_like(raw), new_sums(raw, slots)
        _compare_back[(slots,)](out, norm_grad, sums, *grads, sequences, raw, norm, *sizes, **launch.options)
        slopes, *norm_grads = settle_slopes(norm, sums, sizes[0])
        products = weight.new_empty(slots, *weight.shape)
        _predict_back[slots, weight.shape[1]](
            out, products, norm_grad, slopes, grads[0], sequences, raw, weight, *sizes, **launch.options
        )
        return None, out, products.sum(0).permute(0, 3, 1, 2), *norm_grads
