# mypy: allow-untyped-defs
"""Pieces of device code that several kernels share.

A norm is float32 [4, C]: its scale and shift, then the mean and 1 / deviation that they came from.
Its slopes are float32 [3, C]: the gradient of its input y is `slopes[0] * grad + slopes[1] * y + slopes[2]`.
Sums are float32 [2, C, slots]: each program adds up its own pixels, so that results never vary.
"""

import triton
import triton.language as tl

# Compiling once for all sizes matters more than knowing which of them are multiples of 16.
kernel = triton.jit(do_not_specialize=["images", "height", "width", "pixels", "slots", "depth", "threshold"])


@triton.jit
def load_row(table, row, channel, channels):
    """One row of a table [rows, channels], as [1, channel]."""
    return tl.load(table + row * channels + channel, channel < channels, 0.0)[None, :]


@triton.jit
def load_affine(norm, channel, channels):
    return load_row(norm, 0, channel, channels), load_row(norm, 1, channel, channels)


@triton.jit
def load_slopes(slopes, channel, channels):
    by_grad, by_input = load_affine(slopes, channel, channels)
    return by_grad, by_input, load_row(slopes, 2, channel, channels)


@triton.jit
def load_tile(maps, pixel, live, channel, channels):
    """[pixel, channel], with zeros for pixels that are not live and channels that do not exist."""
    mask = live[:, None] & (channel < channels)[None, :]
    return tl.load(maps + pixel[:, None] * channels + channel[None, :], mask, 0.0)


@triton.jit
def store_tile(maps, pixel, live, channel, channels, values):
    mask = live[:, None] & (channel < channels)[None, :]
    tl.store(maps + pixel[:, None] * channels + channel[None, :], values.to(maps.dtype.element_ty), mask)


@triton.jit
def normalise(values, affine):
    return values.to(tl.float32) * affine[0] + affine[1]


@triton.jit
def relu(values):
    return tl.maximum(values, 0.0, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def activate(values, affine):
    return relu(normalise(values, affine))


@triton.jit
def keep(tile, mask):
    """Zero outside the mask. Unlike `where`, a product works on two 16-bit numbers at a time."""
    return tile * tl.where(mask, 1.0, 0.0).to(tile.dtype)


@triton.jit
def load_input(maps, pixel, live, channel, channels, affine, RAW: tl.constexpr):
    """A convolution's zero-padded input. RAW maps are still to pass through their norm and ReLU."""
    tile = load_tile(maps, pixel, live, channel, channels)
    if RAW:
        tile = keep(activate(tile, affine).to(tile.dtype), live[:, None])
    return tile


@triton.jit
def through_norm(grad, values, slopes):
    """The gradient of a norm's input `values`, from that of its output."""
    return grad.to(tl.float32) * slopes[0] + (values.to(tl.float32) * slopes[1] + slopes[2])


@triton.jit
def store_sums(sums, slot, slots, channel, channels, first, second):
    """Add up two tiles over their pixels."""
    sums += channel * slots + slot
    tl.store(sums, tl.sum(first, 0), channel < channels)
    tl.store(sums + channels * slots, tl.sum(second, 0), channel < channels)


@triton.jit
def place(channels, CHANNELS: tl.constexpr):
    """This program's slot, the number of slots, and its channels.

    Programs that read the same pixels are neighbours, so that they find them in the cache.
    """
    blocks = tl.cdiv(channels, CHANNELS)
    channel = tl.program_id(0) % blocks * CHANNELS + tl.arange(0, CHANNELS)
    return tl.program_id(0) // blocks, tl.num_programs(0) // blocks, channel


@triton.jit
def load_matrix(weight, output, outputs, inputs, INPUTS: tl.constexpr):
    """[INPUTS, output] of a weight [outputs, inputs]."""
    source = tl.arange(0, INPUTS)[:, None]
    mask = (source < inputs) & (output < outputs)[None, :]
    return tl.load(weight + output[None, :] * inputs + source, mask, 0.0)


@triton.jit
def project(tile, matrix):
    """A 1×1 convolution. Tensor cores cannot take a single channel, and it needs none."""
    return tile.to(tl.float32) * matrix.to(tl.float32) if matrix.shape[0] == 1 else tl.dot(tile, matrix)


@triton.jit
def load_tap(weight, tap, source, sources, target, targets, TRANSPOSED: tl.constexpr):
    """[source, target] of a weight [outputs, 3, 3, inputs]. TRANSPOSED, it leads from outputs to inputs."""
    if TRANSPOSED:
        offset = (source[:, None] * 9 + 8 - tap) * targets + target[None, :]
    else:
        offset = (target[None, :] * 9 + tap) * sources + source[:, None]
    return tl.load(weight + offset, (source < sources)[:, None] & (target < targets)[None, :], 0.0)
