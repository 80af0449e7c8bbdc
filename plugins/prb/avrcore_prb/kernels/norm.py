# mypy: allow-untyped-defs
"""Batch norm, from the sums that other kernels gather. `parts` describes the tables."""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from avrcore_prb.kernels import launches
from avrcore_prb.kernels.parts import kernel, load_slopes, load_tile, place, relu, store_tile, through_norm


@triton.jit
def _add_slots(sums, slots):
    first, second = tl.zeros([1024], tl.float32), tl.zeros([1024], tl.float32)
    sums += tl.program_id(0) * slots
    for start in range(0, slots, 1024):
        slot = start + tl.arange(0, 1024)
        first += tl.load(sums + slot, slot < slots, 0.0)
        second += tl.load(sums + tl.num_programs(0) * slots + slot, slot < slots, 0.0)
    return tl.sum(first), tl.sum(second)


@kernel
def _settle_norm(norm, sums, weight, bias, means, variances, batches, slots, pixels, momentum, eps):
    channel, channels = tl.program_id(0), tl.num_programs(0)
    mean, variance = tl.load(means + channel), tl.load(variances + channel)
    gain, offset = tl.load(weight + channel), tl.load(bias + channel)
    if sums is not None:
        total, squares = _add_slots(sums, slots)
        running_mean, running_variance = mean, variance
        mean = total / pixels
        variance = relu(squares / pixels - mean * mean)
        unbiased = variance * pixels / (pixels - 1)
        tl.store(means + channel, running_mean + momentum * (mean - running_mean))
        tl.store(variances + channel, running_variance + momentum * (unbiased - running_variance))
        if channel == 0:
            tl.atomic_add(batches, 1)
    sharpness = tl.rsqrt(variance + eps)
    tl.store(norm + channel, gain * sharpness)
    tl.store(norm + channels + channel, offset - mean * gain * sharpness)
    tl.store(norm + 2 * channels + channel, mean)
    tl.store(norm + 3 * channels + channel, sharpness)


def settle_norm(module: nn.BatchNorm2d, sums: Tensor | None = None, pixels: int = 0) -> Tensor:
    """The norm of a batch with these sums of y and y², which updates the module; or else the running one."""
    norm = module.weight.new_empty(4, module.num_features)
    state = (module.weight, module.bias, module.running_mean, module.running_var, module.num_batches_tracked)
    slots = 0 if sums is None else sums.shape[2]
    _settle_norm[(module.num_features,)](norm, sums, *state, slots, pixels, module.momentum, module.eps)
    return norm


@kernel
def _settle_slopes(slopes, weight_grad, bias_grad, sums, norm, slots, pixels):
    channel, channels = tl.program_id(0), tl.num_programs(0)
    scale, mean = tl.load(norm + channel), tl.load(norm + 2 * channels + channel)
    sharpness = tl.load(norm + 3 * channels + channel)
    total, products = _add_slots(sums, slots)
    by_weight = (products - mean * total) * sharpness
    by_input = -scale * sharpness * by_weight / pixels
    tl.store(weight_grad + channel, by_weight)
    tl.store(bias_grad + channel, total)
    tl.store(slopes + channel, scale)
    tl.store(slopes + channels + channel, by_input)
    tl.store(slopes + 2 * channels + channel, -scale * total / pixels - mean * by_input)


def settle_slopes(norm: Tensor, sums: Tensor, pixels: int) -> tuple[Tensor, Tensor, Tensor]:
    """From the sums of grad and grad · y: a norm's slopes, and the gradients of its weight and bias."""
    channels = norm.shape[1]
    results = norm.new_empty(3, channels), norm.new_empty(channels), norm.new_empty(channels)
    _settle_slopes[(channels,)](*results, sums, norm, sums.shape[2], pixels)
    return results


@kernel
def _apply_slopes(grad, raw, slopes, pixels, channels, PIXELS: tl.constexpr, CHANNELS: tl.constexpr):
    slot, _, channel = place(channels, CHANNELS)
    pixel = slot * PIXELS + tl.arange(0, PIXELS)
    live = pixel < pixels
    tile, values = (
        load_tile(grad, pixel, live, channel, channels),
        load_tile(raw, pixel, live, channel, channels),
    )
    result = through_norm(tile, values, load_slopes(slopes, channel, channels))
    store_tile(grad, pixel, live, channel, channels, result)


def apply_slopes(grad: Tensor, raw: Tensor, slopes: Tensor) -> None:
    """Turn the gradient of a norm's output into that of its input `raw`, in place."""
    pixels, channels = grad.shape[:3].numel(), grad.shape[3]
    launch = launches.elementwise(channels)
    _apply_slopes[launch.grid(launch.tiles(pixels), channels)](
        grad, raw, slopes, pixels, channels, **launch.options
    )


def new_sums(maps: Tensor, slots: int) -> Tensor:
    return maps.new_empty(2, maps.shape[3], slots, dtype=torch.float32)
