"""Reading releases, packing them once, and feeding batches to the device.

Each name loads on first use, so a dataset need not import torch.
"""

lazy from avrcore.data.augment import Augmenter, moves_whole_panels, reorder, warp
lazy from avrcore.data.feed import Feed
lazy from avrcore.data.identity import ORIGINAL_SIZE
lazy from avrcore.data.inspection import inspect
lazy from avrcore.data.naming import SIDES, Grid, Layout, Sets, arrange, in_natural_order
lazy from avrcore.data.npz import read_npz
lazy from avrcore.data.pack import Pack
lazy from avrcore.data.pictures import (
    PICTURE_SUFFIXES,
    Pixels,
    Resize,
    as_panels,
    coverage,
    open_picture,
    resize,
    to_pixels,
)
lazy from avrcore.data.release import Release, by_identity
lazy from avrcore.data.splits import SPLITS, numbered_splits, shortfalls
lazy from avrcore.data.store import Store
lazy from avrcore.data.workers import core_count
lazy from avrcore.data.writing import export, write_atomically

__all__ = [
    "ORIGINAL_SIZE",
    "PICTURE_SUFFIXES",
    "SIDES",
    "SPLITS",
    "Augmenter",
    "Feed",
    "Grid",
    "Layout",
    "Pack",
    "Pixels",
    "Release",
    "Resize",
    "Sets",
    "Store",
    "arrange",
    "as_panels",
    "by_identity",
    "core_count",
    "coverage",
    "export",
    "in_natural_order",
    "inspect",
    "moves_whole_panels",
    "numbered_splits",
    "open_picture",
    "read_npz",
    "reorder",
    "resize",
    "shortfalls",
    "to_pixels",
    "warp",
    "write_atomically",
]
