# mypy: allow-untyped-defs
"""The gradients of a 3×3 convolution that are not themselves such a convolution."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from avrcore_prb.kernels import launches
from avrcore_prb.kernels.parts import (
    keep,
    kernel,
    load_affine,
    load_input,
    load_tap,
    load_tile,
    place,
    store_tile,
)


@kernel
def _spread(
    out, grad, weight, skip_grad, skip_weight, images, height, width, sources, targets,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr, SOURCES: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """Each pixel of `grad` gives a 2×2 square of `out`, whose corners take one, two, two and four taps."""
    slot, _, target = place(targets, CHANNELS)
    rows, columns = tl.cdiv(height, 2), tl.cdiv(width, 2)
    pixel = slot * PIXELS + tl.arange(0, PIXELS)
    image, y, x = pixel // (rows * columns), pixel // columns % rows * 2, pixel % columns * 2
    live = image < images
    has_right, has_below = live & (x + 2 < width), live & (y + 2 < height)

    zeros = tl.zeros([PIXELS, CHANNELS], tl.float32)
    north_west, north_east, south_west, south_east, pooled = zeros, zeros, zeros, zeros, zeros
    for start in tl.range(0, sources, SOURCES, num_stages=STAGES):
        source = start + tl.arange(0, SOURCES)
        tile = load_tile(grad, pixel, live, source, sources)
        north_west = tl.dot(tile, load_tap(weight, 4, source, sources, target, targets, True), north_west)
        north_east = tl.dot(tile, load_tap(weight, 3, source, sources, target, targets, True), north_east)
        south_west = tl.dot(tile, load_tap(weight, 1, source, sources, target, targets, True), south_west)
        south_east = tl.dot(tile, load_tap(weight, 0, source, sources, target, targets, True), south_east)
        tile = load_tile(grad, pixel + 1, has_right, source, sources)
        north_east = tl.dot(tile, load_tap(weight, 5, source, sources, target, targets, True), north_east)
        south_east = tl.dot(tile, load_tap(weight, 2, source, sources, target, targets, True), south_east)
        tile = load_tile(grad, pixel + columns, has_below, source, sources)
        south_west = tl.dot(tile, load_tap(weight, 7, source, sources, target, targets, True), south_west)
        south_east = tl.dot(tile, load_tap(weight, 6, source, sources, target, targets, True), south_east)
        tile = load_tile(grad, pixel + columns + 1, has_right & has_below, source, sources)
        south_east = tl.dot(tile, load_tap(weight, 8, source, sources, target, targets, True), south_east)
        tile = load_tile(skip_grad, pixel, live, source, sources)
        pooled = tl.dot(tile, load_tile(skip_weight, source, source < sources, target, targets), pooled)

    east, south = live & (x + 1 < width), live & (y + 1 < height)
    pooled *= (tl.where(east, 0.5, 1.0) * tl.where(south, 0.5, 1.0))[:, None]
    corner = (image * height + y) * width + x
    store_tile(out, corner, live, target, targets, north_west + pooled)
    store_tile(out, corner + 1, east, target, targets, north_east + pooled)
    store_tile(out, corner + width, south, target, targets, south_west + pooled)
    store_tile(out, corner + width + 1, south & east, target, targets, south_east + pooled)


def strided_input_grad(
    maps: Tensor, grad: Tensor, weight: Tensor, skip_grad: Tensor, skip_weight: Tensor
) -> Tensor:
    """The gradient of `maps` through both a convolution of stride 2 and a pooled 1×1 one."""
    out, sources, targets = torch.empty_like(maps), grad.shape[3], maps.shape[3]
    launch = launches.spread(sources, targets)
    _spread[launch.grid(launch.tiles(grad.shape[:3].numel()), targets)](
        out, grad, weight, skip_grad, skip_weight, *maps.shape[:3], sources, targets, **launch.options
    )
    return out


@kernel
def _correlate(
    out, wide, narrow, narrow_norm, images, height, width, depth, wides, narrows, STRIDE: tl.constexpr,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr, SOURCES: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """Sum the products of each pixel of `narrow` with the 3×3 pixels of `wide` around it.

    One operand holds a row of taps side by side, padded to four, which makes it tall enough for the tensor
    cores. A column runs on through `depth` images, so that there are few partial results.
    """
    RAW: tl.constexpr = narrow_norm is not None
    slot, _, channel = place(narrows, CHANNELS)
    index = tl.arange(0, 4 * SOURCES)
    tap, source = index // SOURCES, tl.program_id(1) * SOURCES + index % SOURCES
    source = tl.max_contiguous(tl.multiple_of(source, SOURCES), SOURCES)
    exists = (tap < 3) & (source < wides)
    rows, columns = tl.cdiv(height, STRIDE), tl.cdiv(width, STRIDE)
    column = slot * PIXELS + tl.arange(0, PIXELS)
    image, x = column // columns * depth, column % columns
    pixel, pixels = image * rows * columns + x, images * rows * columns
    tap_x = (x * STRIDE - 1)[:, None] + tap[None, :]
    inside = exists[None, :] & (tap_x >= 0) & (tap_x < width)
    wide += ((image * height * width)[:, None] + tap_x) * wides + source[None, :]

    affine = load_affine(narrow_norm, channel, narrows) if RAW else 0
    top = tl.zeros([4 * SOURCES, CHANNELS], tl.float32)
    middle, bottom = top, top
    here = load_input(narrow, pixel, pixel < pixels, channel, narrows, affine, RAW)
    above = tl.zeros_like(here)
    tl.assume(depth * rows > 0)
    for step in tl.range(depth * rows, num_stages=STAGES):
        row = step % rows
        start = (step // rows * height + row * STRIDE) * width * wides
        live = pixel + step * columns < pixels
        mask = inside & live[:, None]
        taps = tl.load(wide + start, mask, 0.0).T
        if STRIDE == 1:
            ahead = pixel + (step + 1) * columns
            below = load_input(narrow, ahead, ahead < pixels, channel, narrows, affine, RAW)
            top = tl.dot(taps, keep(below, row + 1 < rows), top)
            middle = tl.dot(taps, here, middle)
            bottom = tl.dot(taps, above, bottom)
            above, here = keep(here, row + 1 < rows), below
        else:
            tile = load_tile(narrow, pixel + step * columns, live, channel, narrows)
            top = tl.dot(tl.load(wide + start - width * wides, mask & (row > 0), 0.0).T, tile, top)
            middle = tl.dot(taps, tile, middle)
            taps = tl.load(wide + start + width * wides, mask & (2 * row + 1 < height), 0.0).T
            bottom = tl.dot(taps, tile, bottom)

    # The result is [slots, outputs, inputs, 3, 3] with inputs innermost. Unstrided, `wide` is the outputs'.
    if STRIDE == 1:
        out += ((slot * wides + source) * 9 + 8 - tap)[:, None] * narrows + channel[None, :]
        down = -3 * narrows
    else:
        out += ((slot * narrows + channel) * 9 * wides)[None, :] + (tap * wides + source)[:, None]
        down = 3 * wides
    mask = exists[:, None] & (channel < narrows)[None, :]
    tl.store(out, top, mask)
    tl.store(out + down, middle, mask)
    tl.store(out + 2 * down, bottom, mask)


def weight_grad(maps: Tensor, grad: Tensor, *, maps_norm: Tensor | None = None, stride: int = 1) -> Tensor:
    """The float32 gradient [outputs, 3, 3, inputs] of the weight. Only an unstrided layer takes a norm."""
    images, _, columns, outputs = grad.shape
    inputs = maps.shape[3]
    # A norm costs least on the operand that is read once.
    wide, narrow = (grad, maps) if stride == 1 else (maps, grad)
    launch = launches.correlation(wide.shape[3], narrow.shape[3], stride)
    blocks = triton.cdiv(wide.shape[3], launch.sources)
    most = max(1, launch.slots(narrow.shape[3]) // blocks)
    depth = triton.cdiv(images, max(1, most * launch.pixels // columns))
    slots = launch.tiles(triton.cdiv(images, depth) * columns)
    out = grad.new_empty(slots, outputs, 3, 3, inputs, dtype=torch.float32)
    _correlate[(*launch.grid(slots, narrow.shape[3]), blocks)](
        out, wide, narrow, maps_norm, *maps.shape[:3], depth, wide.shape[3], narrow.shape[3], stride,
        **launch.options,
    )  # fmt: skip
    return out.sum(0)
