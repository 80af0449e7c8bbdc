# mypy: allow-untyped-defs
"""The first convolution, whose input has so few channels that a whole patch is one row of a matrix."""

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
    place,
    store_sums,
    store_tile,
    through_norm,
)


@kernel
def _stem(
    out, sums, picture, weight, norm, grad, slopes, images, height, width, stride, channels,
    COLOURS: tl.constexpr,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr, SOURCES: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """Convolve, and store the result; or, given `grad`, use it to take that back through the norm."""
    slot, slots, channel = place(channels, CHANNELS)
    rows, columns = tl.cdiv(height, stride), tl.cdiv(width, stride)
    column = slot * PIXELS + tl.arange(0, PIXELS)
    image, x = column // columns, column % columns
    live = image < images
    source = tl.arange(0, SOURCES)[None, :]
    tap_y, tap_x = source // (3 * COLOURS) - 1, x[:, None] * stride + source // COLOURS % 3 - 1
    inside = live[:, None] & (source < 9 * COLOURS) & (tap_x >= 0) & (tap_x < width)
    offset = ((image[:, None] * height + tap_y) * width + tap_x) * COLOURS + source % COLOURS

    matrix = load_matrix(weight, channel, channels, 9 * COLOURS, SOURCES)
    affine = load_affine(norm, channel, channels) if norm is not None else 0
    slope = load_slopes(slopes, channel, channels) if slopes is not None else 0
    first, second = tl.zeros([PIXELS, CHANNELS], tl.float32), tl.zeros([PIXELS, CHANNELS], tl.float32)
    products = tl.zeros([CHANNELS, SOURCES], tl.float32)
    for row in tl.range(rows, num_stages=STAGES):
        y, pixel = row * stride, (image * rows + row) * columns + x
        patch = tl.load(
            picture + y * width * COLOURS + offset, inside & (y + tap_y >= 0) & (y + tap_y < height), 0.0
        )
        result = tl.dot(patch, matrix)
        if norm is not None:
            result = activate(result, affine)
        if grad is None:
            store_tile(out, pixel, live, channel, channels, result)
            first += result
            second += result * result
        else:
            tile = through_norm(load_tile(grad, pixel, live, channel, channels), result, slope)
            products = tl.dot(tile.to(patch.dtype).T, patch, products)
    if sums is not None:
        store_sums(sums, slot, slots, channel, channels, first, second)
    if grad is not None:
        store_tile(
            out, slot * channels + channel, channel < channels, tl.arange(0, SOURCES), 9 * COLOURS, products
        )


def convolve_picture(
    picture: Tensor, weight: Tensor, stride: int, norm: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    """The raw result and its sums; or, given a norm, the result after that and a ReLU."""
    images, height, width, colours = picture.shape
    channels = len(weight)
    out = picture.new_empty(images, triton.cdiv(height, stride), triton.cdiv(width, stride), channels)
    launch = launches.stem(colours, channels)
    slots = launch.tiles(images * out.shape[2])
    sums = new_sums(out, slots) if norm is None else None
    _stem[launch.grid(slots, channels)](
        out,
        sums,
        picture,
        weight,
        norm,
        None,
        None,
        images,
        height,
        width,
        stride,
        channels,
        colours,
        **launch.options,
    )
    return out, sums


def picture_weight_grad(picture: Tensor, weight: Tensor, stride: int, grad: Tensor, slopes: Tensor) -> Tensor:
    """The weight's float32 gradient, from that of the norm's output."""
    images, height, width, colours = picture.shape
    channels = len(weight)
    launch = launches.stem(colours, channels)
    slots = launch.tiles(images * grad.shape[2])
    out = weight.new_empty(slots, *weight.shape, dtype=torch.float32)
    _stem[launch.grid(slots, channels)](
        out,
        None,
        picture,
        weight,
        None,
        grad,
        slopes,
        images,
        height,
        width,
        stride,
        channels,
        colours,
        **launch.options,
    )
    return out.sum(0)
