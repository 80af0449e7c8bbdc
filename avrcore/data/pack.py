"""One packed split: a file of raw pixels, and what is known about each problem."""

import hashlib
import io
import json
import math
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self, overload

import attrs
import numpy as np
from numpy.typing import NDArray

from avrcore.data.cache import Lease
from avrcore.data.identity import Marks, among, digest, near
from avrcore.data.pictures import Pixels
from avrcore.errors import UserError
from avrcore.files import write_atomically
from avrcore.interfaces.dataset import Tags

PIXELS = "pixels.u8"
INDEX = "index.npz"
_BY_PROBLEM = ("rows", "answers", "rules", "digests", "marks", "sketches", "names", "tag_ids")


@attrs.frozen(kw_only=True, eq=False, slots=False)
class Pack:
    """The pixel file is a run of equal records: whole problems, or the pictures that problems share."""

    folder: Path
    shape: tuple[int, ...]
    """(N, C, H, W) of a problem; or (N, bytes), where an encoder's measurements stand for the pixels."""
    rows: NDArray[np.int64]
    """[problems, 1 or N]: each problem's records."""
    answers: NDArray[np.int64]
    """[problems, questions]; −1 where there is no label."""
    rules: NDArray[np.int8]
    """[problems, rule_bits]; −1 where they are not known."""
    digests: NDArray[np.uint64]
    """[problems]: a hash of the pixels; or, where problems share pictures, of their records' hashes."""
    marks: Marks
    sketches: NDArray[np.float16]
    """[problems, marks, 2] and [problems, sketch_size]: what tells whether two problems are the same."""
    names: NDArray[np.bytes_]
    tag_ids: NDArray[np.int64]
    """[problems]: places in `tag_sets`, since most problems share their tags with many others."""
    tag_sets: bytes
    """A JSON list, parsed only when tags are read."""
    notes: dict[str, int]
    """How often each fault was worked round."""
    checksum: str | None = None
    """Of the whole file, if that holds measurements. `digests` and `marks` are still those of the pixels."""
    redraw: Callable[[NDArray[np.int64]], Pixels] | None = None
    """Where the file holds measurements, it gives the pixels of some `rows`."""
    lease: Lease | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def record_bytes(self) -> int:
        return math.prod(self.shape) // self.rows.shape[1]

    @property
    def labelled(self) -> NDArray[np.bool_]:
        return self.answers[:, 0] >= 0

    @cached_property
    def tags(self) -> TagList:
        return TagList(self)

    @property
    def puzzles(self) -> NDArray[np.int64]:
        """[problems]: a number for each. Those with the same ``puzzle`` tag are variations that share one."""
        if b'"puzzle"' not in self.tag_sets:
            return np.arange(len(self))
        own = np.array([str(tags.get("puzzle")) for tags in self.tags.distinct])
        return np.unique(own, return_inverse=True)[1][self.tag_ids]

    @property
    def fingerprint(self) -> str:
        """Identifies the pixels and labels, wherever they were read from."""
        return hashlib.sha256(self.digests.tobytes() + self.answers.tobytes()).hexdigest()[:16]

    def name(self, index: int) -> str:
        return self.names[index].decode(errors="replace")

    def repeats(self, marks: Marks, sketches: NDArray[Any]) -> NDArray[np.bool_]:
        """Which of its problems are among those with these marks and sketches."""
        return among(self.marks, marks) | near(self.sketches, sketches)

    def select(self, indices: NDArray[Any]) -> Self:
        """The problems at these indices, or under this mask."""
        return attrs.evolve(self, **{key: getattr(self, key)[indices] for key in _BY_PROBLEM})

    def sample(self, count: int | None) -> Self:
        """At most `count` problems: always the same ones, drawn from the whole split."""
        if count is None or count >= len(self):
            return self
        return self.select(np.sort(np.random.default_rng(0).permutation(len(self))[:count]))

    def panels(self, indices: Sequence[int] | NDArray[Any]) -> Pixels:
        """Read problems as uint8 [B, N, C, H, W]."""
        rows = self.rows[np.asarray(indices, dtype=np.int64)]
        return self.redraw(rows) if self.redraw else self.read_problems(rows)

    def read_problems(self, rows: NDArray[np.int64]) -> Pixels:
        out = np.empty((len(rows), *self.shape), np.uint8)
        self.read_records(rows.ravel(), out.reshape(-1, self.record_bytes))
        return out

    def read_records(self, rows: NDArray[np.int64], out: Pixels) -> None:
        # Plain reads, unlike a memory map, keep a process small, and fail with an error instead of a signal.
        size = self.record_bytes
        with (self.folder / PIXELS).open("rb", buffering=0) as stream:
            for row, record in zip(rows.tolist(), out, strict=True):
                if os.preadv(stream.fileno(), [record.data], row * size) != size:
                    raise UserError(
                        f"{stream.name}: was cut short while in use. Repeat the command to repack it."
                    )

    def is_intact(self) -> bool:
        """Whether the pixels still have their digests. It reads them all."""
        if self.checksum:
            return file_checksum(self.folder) == self.checksum
        used, places = np.unique(self.rows, return_inverse=True)
        record, found = np.empty((1, self.record_bytes), np.uint8), np.empty(len(used), np.uint64)
        for place in range(len(used)):
            self.read_records(used[place : place + 1], record)
            found[place] = digest(record)
        if self.rows.shape[1] == 1:
            return np.array_equal(found[places.ravel()], self.digests)
        return list(map(digest, found[places.reshape(self.rows.shape)])) == self.digests.tolist()

    def save(self) -> None:
        """Write the index, whose presence says that the pack is complete."""
        with (self.folder / PIXELS).open("rb") as stream:
            os.fsync(stream.fileno())
        known = {"shape": self.shape, "notes": self.notes, "checksum": self.checksum}
        facts = json.dumps(known | {"stamp": _stamp(self.folder)}).encode()
        arrays: dict[str, Any] = {key: getattr(self, key) for key in _BY_PROBLEM}
        buffer = io.BytesIO()
        np.savez(
            buffer,
            facts=np.frombuffer(facts, np.uint8),
            tag_sets=np.frombuffer(self.tag_sets, np.uint8),
            **arrays,
        )
        write_atomically(self.folder / INDEX, buffer.getvalue())

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """The pack in a folder; None if it is missing, unfinished or damaged."""
        try:
            with np.load(folder / INDEX) as index:
                facts = json.loads(index["facts"].tobytes())
                if facts["stamp"] != _stamp(folder):
                    return None
                return cls(
                    folder=folder,
                    shape=tuple(facts["shape"]),
                    notes=facts["notes"],
                    checksum=facts.get("checksum"),
                    tag_sets=index["tag_sets"].tobytes(),
                    **{key: index[key] for key in _BY_PROBLEM},
                )
        except Exception:  # zipfile and numpy raise errors of a dozen kinds, and the remedy is the same
            return None


def file_checksum(folder: Path) -> str:
    with (folder / PIXELS).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _stamp(folder: Path) -> list[int]:
    status = (folder / PIXELS).stat()
    return [status.st_size, status.st_mtime_ns]


class TagList(Sequence[Tags]):
    """Each problem's tags."""

    def __init__(self, pack: Pack) -> None:
        self.ids = pack.tag_ids
        self._text = pack.tag_sets

    @cached_property
    def distinct(self) -> list[Tags]:
        return json.loads(self._text)

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, index: int) -> Tags: ...
    @overload
    def __getitem__(self, index: slice) -> list[Tags]: ...
    def __getitem__(self, index: int | slice) -> Tags | list[Tags]:
        if isinstance(index, slice):
            return [self.distinct[place] for place in self.ids[index]]
        return self.distinct[self.ids[index]]

    def groups(self, tag: str) -> dict[str, NDArray[np.bool_]]:
        """For each value of a tag, a mask of the problems that have it."""
        places: dict[str, list[int]] = {}
        for place, tags in enumerate(self.distinct):
            values = tags.get(tag, ())
            for value in [values] if isinstance(values, str) else values:
                places.setdefault(value, []).append(place)
        masks = {value: np.isin(self.ids, places[value]) for value in sorted(places)}
        return {value: mask for value, mask in masks.items() if mask.any()}
