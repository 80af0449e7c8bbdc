# mypy: allow-untyped-defs
"""The start of the shortcut: average pooling, and the statistics of the 1×1 convolution that follows."""

import triton.language as tl
from torch import Tensor

from avrcore_prb.kernels import launches
from avrcore_prb.kernels.parts import kernel, load_matrix, load_tile, place, store_sums, store_tile


@kernel
def _pool(
    out, sums, maps, weight, images, height, width, sources, channels, STRIDE: tl.constexpr,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr, SOURCES: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    slot, slots, channel = place(channels, CHANNELS)
    source = tl.arange(0, SOURCES)
    rows, columns = tl.cdiv(height, STRIDE), tl.cdiv(width, STRIDE)
    column = slot * PIXELS + tl.arange(0, PIXELS)
    image, x = column // columns, column % columns
    live = image < images
    east = live & (2 * x + 1 < width)
    if sums is not None:
        matrix = load_matrix(weight, channel, channels, sources, SOURCES).to(maps.dtype.element_ty)
    # A single channel's sums are scaled by the weights at the end.
    first = tl.zeros([PIXELS, 1 if SOURCES == 1 else CHANNELS], tl.float32)
    second = first
    for row in tl.range(rows, num_stages=STAGES):
        corner = (image * height + row * STRIDE) * width + x * STRIDE
        tile = load_tile(maps, corner, live, source, sources)
        if STRIDE == 2:
            south = 2 * row + 1 < height
            total = tile.to(tl.float32) + load_tile(maps, corner + 1, east, source, sources)
            total += load_tile(maps, corner + width, live & south, source, sources)
            total += load_tile(maps, corner + width + 1, east & south, source, sources)
            tile = (total * (tl.where(east, 0.5, 1.0) * tl.where(south, 0.5, 1.0))[:, None]).to(tile.dtype)
            writes = live & (tl.program_id(0) % tl.cdiv(channels, CHANNELS) == 0)
            store_tile(out, (image * rows + row) * columns + x, writes, source, sources, tile)
        if sums is not None:
            values = tile.to(tl.float32) if SOURCES == 1 else tl.dot(tile, matrix)
            first, second = first + values, second + values * values
    if sums is not None:
        if SOURCES == 1:
            gain = matrix.to(tl.float32)
            first, second = tl.sum(first) * gain, tl.sum(second) * gain * gain
        store_sums(sums, slot, slots, channel, channels, first, second)


def pool(maps: Tensor, stride: int, weight: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
    """`maps` pooled by a stride of 1 or 2, and the sums of their product with a weight [outputs, inputs]."""
    if stride == 1 and weight is None:
        return maps, None
    images, height, width, sources = maps.shape
    out = maps if stride == 1 else maps.new_empty(images, (height + 1) // 2, (width + 1) // 2, sources)
    channels = 16 if weight is None else len(weight)
    launch = launches.pool(sources, channels)
    slots = launch.tiles(images * out.shape[2])
    sums = None if weight is None else weight.new_empty(2, channels, slots)
    _pool[launch.grid(slots, channels)](
        out, sums, maps, weight, images, height, width, sources, channels, stride, **launch.options
    )
    return out, sums
