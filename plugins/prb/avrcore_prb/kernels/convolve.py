# mypy: allow-untyped-defs
"""3×3 convolutions with a padding of 1, in two ways that share their endings.

Narrow layers walk down the rows with all their weights at hand, and so read each pixel three times rather
than nine. Wide layers, whose weights do not fit in shared memory, are a matrix product over the nine taps.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from avrcore_prb.kernels import launches
from avrcore_prb.kernels.norm import new_sums
from avrcore_prb.kernels.parts import (
    activate,
    keep,
    kernel,
    load_affine,
    load_input,
    load_matrix,
    load_tap,
    load_tile,
    normalise,
    place,
    project,
    store_sums,
    store_tile,
)


class Ending(NamedTuple):
    """What becomes of a convolution's result. With nothing set, it is stored as it is."""

    norm: Tensor | None = None
    """Alone: this norm and a ReLU are applied."""
    raw: Tensor | None = None
    """With `norm`: the result is the gradient of `relu(norm(raw))`, and is taken back through the ReLU."""
    skipped: Tensor | None = None
    """The input of a shortcut to add, whose weight and norm follow."""
    skip_weight: Tensor | None = None
    skip_norm: Tensor | None = None


@triton.jit
def _prepare(norm, skip_weight, skip_norm, target, targets, skips, SKIPS: tl.constexpr):
    """The constants of an ending."""
    affine, matrix, skip_affine = 0, 0, 0
    if norm is not None:
        affine = load_affine(norm, target, targets)
    if skip_weight is not None:
        matrix = load_matrix(skip_weight, target, targets, skips, SKIPS)
        skip_affine = load_affine(skip_norm, target, targets)
    return affine, matrix, skip_affine


@triton.jit
def _finish(total, out, pixel, live, target, targets, constants, norm, raw, skipped, skips):
    """Store a tile, and give the terms of its sums: y and y², or grad and grad · raw."""
    affine, matrix, skip_affine = constants
    if norm is not None and raw is None:
        total = activate(total, affine)
    if skipped is not None:
        tile = load_tile(skipped, pixel, live, tl.arange(0, matrix.shape[0]), skips)
        total += normalise(project(tile, matrix.to(tile.dtype)), skip_affine)
    factor = total
    if raw is not None:
        factor = load_tile(raw, pixel, live, target, targets).to(tl.float32)
        total = tl.where(normalise(factor, affine) > 0, total, 0.0)
    store_tile(out, pixel, live, target, targets, total)
    total = keep(total, live[:, None])
    return total, total * factor


@triton.jit
def _load_taps(weight, row, source, sources, target, targets, TRANSPOSED: tl.constexpr):
    return (
        load_tap(weight, 3 * row, source, sources, target, targets, TRANSPOSED),
        load_tap(weight, 3 * row + 1, source, sources, target, targets, TRANSPOSED),
        load_tap(weight, 3 * row + 2, source, sources, target, targets, TRANSPOSED),
    )


@triton.jit
def _load_neighbours(maps, pixel, live, x, width, source, sources, affine, RAW: tl.constexpr):
    return (
        load_input(maps, pixel - 1, live & (x > 0), source, sources, affine, RAW),
        load_input(maps, pixel, live, source, sources, affine, RAW),
        load_input(maps, pixel + 1, live & (x + 1 < width), source, sources, affine, RAW),
    )


@triton.jit
def _add_row(total, tiles, taps):
    return tl.dot(tiles[2], taps[2], tl.dot(tiles[1], taps[1], tl.dot(tiles[0], taps[0], total)))


@kernel
def _by_rows(
    out, sums, maps, maps_norm, weight, norm, raw, skipped, skip_weight, skip_norm,
    images, height, width, sources, targets, skips,
    STRIDE: tl.constexpr, TRANSPOSED: tl.constexpr, SKIPS: tl.constexpr,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr, SOURCES: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    RAW: tl.constexpr = maps_norm is not None
    slot, slots, target = place(targets, CHANNELS)
    source = tl.arange(0, SOURCES)
    rows, columns = tl.cdiv(height, STRIDE), tl.cdiv(width, STRIDE)
    column = slot * PIXELS + tl.arange(0, PIXELS)
    image, x = column // columns, column % columns * STRIDE
    live = image < images
    read, write = image * height * width + x, image * rows * columns + column % columns

    affine = load_affine(maps_norm, source, sources) if RAW else 0
    top = _load_taps(weight, 0, source, sources, target, targets, TRANSPOSED)
    middle = _load_taps(weight, 1, source, sources, target, targets, TRANSPOSED)
    bottom = _load_taps(weight, 2, source, sources, target, targets, TRANSPOSED)
    constants = _prepare(norm, skip_weight, skip_norm, target, targets, skips, SKIPS)

    zeros = tl.zeros([PIXELS, CHANNELS], tl.float32)
    above, here, first, second = zeros, zeros, zeros, zeros
    # Unstrided, an output row is complete only once the input row below it has been read.
    LAG: tl.constexpr = 2 - STRIDE
    for row in tl.range(rows + LAG, num_stages=STAGES):
        y = row * STRIDE
        tiles = _load_neighbours(
            maps, read + y * width, live & (y < height), x, width, source, sources, affine, RAW
        )
        if STRIDE == 1:
            done = _add_row(above, tiles, bottom)
            # `keep` also ends these products within the step; else ptxas would serialise all of them.
            above = keep(_add_row(here, tiles, middle), row < rows)
        else:
            done = _add_row(here, tiles, middle)
            y += 1
            tiles = _load_neighbours(
                maps, read + y * width, live & (y < height), x, width, source, sources, affine, RAW
            )
            done = _add_row(done, tiles, bottom)
        here = keep(_add_row(zeros, tiles, top), row < rows)
        pixel = write + (row - LAG) * columns
        terms = _finish(
            done, out, pixel, live & (row >= LAG), target, targets, constants, norm, raw, skipped, skips
        )
        first, second = first + terms[0], second + terms[1]
    if sums is not None:
        store_sums(sums, slot, slots, target, targets, first, second)


@kernel
def _by_taps(
    out, sums, maps, maps_norm, weight, norm, raw, skipped, skip_weight, skip_norm,
    images, height, width, sources, targets, skips,
    STRIDE: tl.constexpr, TRANSPOSED: tl.constexpr, SKIPS: tl.constexpr,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr, SOURCES: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    RAW: tl.constexpr = maps_norm is not None
    slot, slots, target = place(targets, CHANNELS)
    rows, columns = tl.cdiv(height, STRIDE), tl.cdiv(width, STRIDE)
    pixel = slot * PIXELS + tl.arange(0, PIXELS)
    image, y, x = pixel // (rows * columns), pixel // columns % rows * STRIDE, pixel % columns * STRIDE
    live = image < images
    centre = (image * height + y) * width + x
    # Bit t says whether tap t falls inside the map.
    across = tl.where(x > 0, 1, 0) + 2 + tl.where(x + 1 < width, 4, 0)
    inside = tl.where(live, across * (tl.where(y > 0, 1, 0) + 8 + tl.where(y + 1 < height, 64, 0)), 0)

    total = tl.zeros([PIXELS, CHANNELS], tl.float32)
    for step in tl.range(9 * tl.cdiv(sources, SOURCES), num_stages=STAGES):
        tap, source = step % 9, step // 9 * SOURCES + tl.arange(0, SOURCES)
        affine = load_affine(maps_norm, source, sources) if RAW else 0
        shift = (tap // 3 - 1) * width + tap % 3 - 1
        tile = load_input(maps, centre + shift, (inside & (1 << tap)) != 0, source, sources, affine, RAW)
        total = tl.dot(tile, load_tap(weight, tap, source, sources, target, targets, TRANSPOSED), total)
    constants = _prepare(norm, skip_weight, skip_norm, target, targets, skips, SKIPS)
    first, second = _finish(total, out, pixel, live, target, targets, constants, norm, raw, skipped, skips)
    if sums is not None:
        store_sums(sums, slot, slots, target, targets, first, second)


def convolve(
    maps: Tensor,
    weight: Tensor,
    ending: Ending,
    *,
    maps_norm: Tensor | None = None,
    stride: int = 1,
    transposed: bool = False,
    summed: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """Convolve `maps`, or `relu(maps_norm(maps))`, with a weight [outputs, 3, 3, inputs].

    `transposed` takes a gradient back through an unstrided layer. `summed` also gives the result's sums.
    """
    images, height, width, sources = maps.shape
    targets = weight.shape[3 if transposed else 0]
    skips = 0 if ending.skipped is None else ending.skipped.shape[3]
    out = maps.new_empty(images, triton.cdiv(height, stride), triton.cdiv(width, stride), targets)
    by_rows, launch = launches.convolution(sources, targets, stride, skips, transposed, summed)
    slots = launch.tiles(images * out.shape[2] * (1 if by_rows else out.shape[1]))
    sums = new_sums(out, slots) if summed else None
    (_by_rows if by_rows else _by_taps)[launch.grid(slots, targets)](
        out, sums, maps, maps_norm, weight, *ending, images, height, width, sources, targets, skips,
        stride, transposed, launches.padded(skips), **launch.options,
    )  # fmt: skip
    return out, sums
