"""Tile sizes and launch settings, chosen to fit a Hopper GPU's registers and shared memory."""

from typing import NamedTuple

import triton

PROCESSORS = 132


class Launch(NamedTuple):
    pixels: int
    """Pixels, or columns, in a tile."""
    channels: int
    """Channels that a program writes."""
    sources: int = 0
    """Channels that it reads at a time."""
    warps: int = 4
    stages: int = 3
    """Tiles on their way from memory at once."""
    programs: int = 1
    """Programs for each processor, in kernels that share all the tiles among a fixed number."""
    registers: int | None = None
    """A cap for each thread, which lets more programs share a processor."""

    @property
    def options(self) -> dict[str, int | None]:
        options = {
            "PIXELS": self.pixels,
            "CHANNELS": self.channels,
            "num_warps": self.warps,
            "maxnreg": self.registers,
        }
        return options | ({"SOURCES": self.sources, "STAGES": self.stages} if self.sources else {})

    def tiles(self, pixels: int) -> int:
        return triton.cdiv(pixels, self.pixels)

    def slots(self, channels: int) -> int:
        return max(1, PROCESSORS * self.programs // triton.cdiv(channels, self.channels))

    def grid(self, slots: int, channels: int) -> tuple[int]:
        return (slots * triton.cdiv(channels, self.channels),)


def padded(channels: int) -> int:
    """The next size that a matrix product takes. A single channel needs no such product."""
    return 1 if channels <= 1 else max(16, triton.next_power_of_2(channels))


def _block(channels: int) -> int:
    return 64 if channels % 64 == 0 else 32


def elementwise(channels: int) -> Launch:
    return Launch(2048 // min(padded(channels), 128), min(padded(channels), 128))


def convolution(
    sources: int, targets: int, stride: int, skips: int, transposed: bool, summed: bool
) -> tuple[bool, Launch]:
    if sources <= 32 and skips <= 32:
        return True, Launch(64, 32, padded(sources))
    if sources <= 64 and targets <= 64 and skips <= 32 and stride == 1:
        return True, Launch(128, 64, 64, 8, 2)
    if sources <= 128 and targets <= 32 and skips <= 32 and stride == 1:
        return True, Launch(64, 32, 128, 4, 2)
    return False, Launch(128, min(padded(targets), 128), _block(sources), 8, 3)


def spread(sources: int, targets: int) -> Launch:
    return Launch(128, 32, 32, 8, 2)


def correlation(wides: int, narrows: int, stride: int) -> Launch:
    if narrows % 64:
        return Launch(64, 32, 32, 4, 3, 2)
    return Launch(64, 64, 32, 8, 3, 1)


def stem(colours: int, channels: int) -> Launch:
    return Launch(64, 32, padded(9 * colours))


def join(skips: int, channels: int, step: int) -> Launch:
    return Launch(64, 32, padded(skips), 4, 3, 4)


def prediction(channels: int) -> Launch:
    return Launch(128, padded(channels))


def pool(sources: int, channels: int) -> Launch:
    return Launch(64, _block(channels), padded(sources), 4, 2)
