"""A dataset's splits, each packed on first use into a cache that runs may share."""

import errno
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property, partial
from itertools import permutations
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from avrcore.config import DatasetChoice, unstructure
from avrcore.console import say
from avrcore.data.cache import LISTING, Lease
from avrcore.data.limits import balanced_keys, within_count, within_limits
from avrcore.data.pack import INDEX, Pack
from avrcore.data.packer import pack_split, require_room
from avrcore.data.pictures import Pixels
from avrcore.data.release import Release
from avrcore.data.splits import SPLITS
from avrcore.errors import UserError, suggest
from avrcore.files import cache_folder, write_atomically
from avrcore.interfaces.dataset import Dataset, Source
lazy from avrcore.data.measuring import Measuring

CACHE_LAYOUT = 2
NOTES_SHOWN = 2
UNFINISHED = "`avrcore data generate` did not finish writing these files. Repeat it to complete them."


class Store:
    """The problems that a recipe's ``[data]`` table names. With a `stage`, its packs hold measurements."""

    def __init__(self, choice: DatasetChoice, stage: Measuring | None = None) -> None:
        self.choice, self.name, self.stage = choice, choice.name, stage
        self.config = config = choice.config
        self.dataset: Dataset = choice.build()
        self.release = (
            Release(config.root, self.dataset.suffixes, self.dataset.archives) if config.root else None
        )
        contents = self.release.fingerprint if self.release else None
        if config.table:
            if not self.dataset.has_table:
                raise UserError(f"data.table: {choice} has no symbol file. Use data.root, or neither.")
            contents = hashlib.sha256(Release.read_file(config.table)).hexdigest()
        settings = unstructure(config) | {"train_limit": None, "overlap": None, "table": None}
        # A generator obeys its settings itself.
        self._limits = self.dataset.limits() if contents else ()
        self._count = config.count if contents else None
        key = _hash([CACHE_LAYOUT, self.dataset.revision, settings, contents, *self._limits])
        self.folder = cache_folder() / f"{self.name}-{key}"
        self._holds_archives = False
        self._lease: Lease | None = None
        self._packs: dict[str, Pack] = {}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Archives are expanded by one process at a time, and not kept afterwards. It may be nested."""
        if self._holds_archives or not (self.release and self.release.archives):
            yield
            return
        with _locked(self.folder / "archives.lock"):
            self._holds_archives = True
            try:
                yield
            finally:
                self._holds_archives = False
                vars(self).pop("source", None)
                self.release.close()

    @cached_property
    def source(self) -> Source:
        try:
            source = self.dataset.source(self.release)
            if self.release and self.release.unopened and not any(map(len, source.splits.values())):
                raise UserError(f"data.root: {self.release.root} holds no {self.name} problems.")
        except UserError as error:
            raise UserError(f"{error}{self.release.unopened if self.release else ''}") from error
        return within_count(within_limits(source, self._limits), self._count, self.config.seed)

    @cached_property
    def _listing(self) -> dict[str, Any]:
        """What `source` says of itself, kept so that a warm cache opens without listing any archive."""
        if listing := self._stored_listing():
            return listing
        with self._reading():
            return self._stored_listing() or self._list()

    def _stored_listing(self) -> dict[str, Any] | None:
        # Every use of the entry starts here.
        self._lease = self._lease or Lease(self.folder)
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads((self.folder / LISTING).read_bytes())
            if stored["checksum"] == _hash(stored["listing"]):
                return stored["listing"]
        return None

    def _list(self) -> dict[str, Any]:
        source = self.source
        counts = {split: len(keys) for split, keys in source.splits.items() if len(keys)}
        unfinished = self.release is not None and self.release.unfinished
        notes = [UNFINISHED, *source.notes] if unfinished else list(source.notes)
        if self.release and (links := self.release.dangling):
            notes.append(f"Passed over {len(links):,} link(s) that lead nowhere, such as {min(links)}.")
        listing = {
            "provenance": source.provenance,
            "whole": source.whole and not unfinished,
            "counts": counts,
            "notes": notes,
            "settings": {"name": self.name, **unstructure(attrs.evolve(self.config, train_limit=None))},
        }
        with _locked(self.folder / "source.lock"):
            write_atomically(
                self.folder / LISTING, json.dumps({"listing": listing, "checksum": _hash(listing)})
            )
        return listing

    @property
    def provenance(self) -> str:
        return self._listing["provenance"]

    @property
    def whole(self) -> bool:
        return bool(self._listing["whole"])

    @property
    def is_published(self) -> bool:
        """Whether these are the problems, all of them, that published figures are about."""
        return self.whole and self.provenance != "look-alike"

    @property
    def notes(self) -> list[str]:
        return self._listing["notes"]

    def say_notes(self) -> None:
        """Show the notes, or the first of many."""
        shown = self.notes if len(self.notes) <= NOTES_SHOWN else self.notes[:1]
        more = len(self.notes) - len(shown)
        for note in shown:
            say(f"Note: {note}" + (f" (`avrcore data inspect` lists {more} more notes)" if more else ""))

    @property
    def counts(self) -> dict[str, int]:
        """The size of each split that has problems, under ``train_limit``."""
        limit = self.config.train_limit
        return {
            split: min(n, limit or n) if split == "train" else n
            for split, n in self._listing["counts"].items()
        }

    def splits(self, role: str) -> list[str]:
        """The splits that play a role: for ``test``, either ``test`` or every ``test_*``."""
        return [split for split in self.counts if split == role or split.startswith(role + "_")]

    def require(self, role: str) -> list[str]:
        if splits := self.splits(role):
            return splits
        if not role.startswith(SPLITS):
            raise UserError(f"{self.name} has no split {role!r}. {suggest(role, self.counts)}")
        origin = self.config.root or self.config.table
        remedy = (
            (self.dataset.how_to_split or "Check that the download is complete.")
            if origin
            else "Raise data.count."
        )
        raise UserError(
            f"{origin or self.name}: the {role!r} split is empty. {remedy} {suggest(role, self.counts)}"
        )

    def keys(self, split: str) -> Sequence[Any]:
        """The source's keys of a split, under ``train_limit``."""
        return self.balanced_keys(split, self.counts[split])

    def balanced_keys(self, split: str, count: int) -> Sequence[Any]:
        """`count` keys, taken from every stratum in turn. A smaller count gives a subset of a larger."""
        return balanced_keys(self.source, split, count, self.config.seed)

    def _folder_of(self, split: str) -> Path:
        return self.folder / (f"{split}-{self.counts[split]}" + (f"+{self.stage.key}" if self.stage else ""))

    def prepare(
        self, required: Sequence[str] = (), optional: Sequence[str] = (), faults: list[str] | None = None
    ) -> dict[str, Pack]:
        """Pack the splits of these roles together, so that an archive is expanded once for them all.

        The notes are shown first, or else added to `faults`, for which see `pack_split`.
        """

        def wanted() -> list[str]:
            found = [*map(self.require, required), *map(self.splits, optional)]
            return [split for splits in found for split in splits]

        warm = self._stored_listing() and all((self._folder_of(split) / INDEX).exists() for split in wanted())
        with nullcontext() if warm else self._reading():
            self._require_room(wanted())
            if faults is None:
                self.say_notes()
            else:
                faults += self.notes
            return {split: self.pack(split, faults) for split in wanted()}

    def _require_room(self, splits: Sequence[str]) -> None:
        """Refuse at once splits that fit on the disk one by one, but not together."""
        unpacked = [split for split in splits if not self._folder_of(split).exists()]
        # How many pictures are shared is not known until the problems are read.
        if unpacked and self.source.picture is None:
            panel = self.stage.panel_bytes if self.stage else self.dataset.channels * self.config.size**2
            each = self.dataset.format.panels * panel
            require_room(self.folder, each * sum(self.counts[split] for split in unpacked))

    def pack(self, split: str, faults: list[str] | None = None) -> Pack:
        """Open a split, packing it if need be. See `pack_split` for `faults`."""
        if pack := self._sound_pack(split):
            return pack
        folder = self._folder_of(split)
        with self._reading(), _locked(self.folder / f"{folder.name}.lock"):
            if pack := self._sound_pack(split):
                return pack
            label = f"{'Measuring' if self.stage else 'Packing'} {split}"
            pack = pack_split(self.dataset, self.source, self.keys(split), folder, label, faults, self.stage)
        pack = self._own(split, pack)
        if (folder / INDEX).exists():
            self._packs[split] = pack
        return pack

    def _sound_pack(self, split: str) -> Pack | None:
        if split not in self._packs and (pack := Pack.load(self._folder_of(split))):
            # Pixels that are scored are checked, since damage would falsify the score. Checking the training
            # split would hold up every run, and damage there can only make the model worse.
            if split != "train" and not pack.is_intact():
                return None
            self._packs[split] = self._own(split, pack)
        return self._packs.get(split)

    def _own(self, split: str, pack: Pack) -> Pack:
        redraw = partial(self._redraw, split) if pack.checksum else None
        return attrs.evolve(pack, lease=self._lease, redraw=redraw)

    def _redraw(self, split: str, rows: NDArray[np.int64]) -> Pixels:
        if rows.shape[1] > 1:
            return Store(self.choice).pack(split).read_problems(rows)
        with self._reading():
            keys = self.keys(split)
            return np.stack([self.source.load(keys[row]).panels for row in rows.ravel().tolist()])

    def any_pack(self, split: str) -> Pack:
        """A split, to read its facts and draw a few problems. Cached measurements spare it the packing."""
        if not (pixels := self._folder_of(split)).exists():
            for folder in self.folder.glob(f"{pixels.name}+*"):
                if pack := Pack.load(folder):
                    return self._own(split, pack)
        return self.pack(split)

    def refuse_copies(self, packs: Mapping[str, Pack], role: str) -> None:
        """Refuse problems of one role that are exact copies of another role's, unless they may be dropped."""
        for (split, pack), (other, others) in permutations(packs.items(), 2):
            if self.config.overlap == "drop" or not split.startswith(role) or other.startswith(role):
                continue
            if (copies := np.isin(pack.digests, others.digests)).any():
                raise UserError(
                    f"{copies.sum():,} {split} problem(s) of {self.name} are also {other} problems, "
                    f"such as {pack.name(int(copies.argmax()))}. "
                    'Remove them, or set data.overlap = "drop" to go on without them.'
                )

    def training_pack(self, held_out: Mapping[str, Pack]) -> Pack:
        """The training split, less the problems that these splits also hold."""
        train = self.pack(self.require("train")[0])
        self.refuse_copies({"training": train, **held_out}, "train")
        for split, pack in held_out.items():
            repeats = train.repeats(pack.marks, pack.sketches) | np.isin(train.digests, pack.digests)
            if repeats.all():
                raise UserError(
                    f"Every training problem of {self.name} is also a {split} problem. Add others."
                )
            if repeats.any():
                found = f"{repeats.sum():,} training problem(s) of {self.name} are also {split} problems"
                say(f"{found}, and are left out of training.")
                train = train.select(~repeats)
        return train


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock = FileLock(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=1)
    except Timeout:
        say("Waiting for another process that is packing the same data.")
        lock.acquire()
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise
        raise UserError(
            f"{path.parent}: these problems are not yet packed, and the cache cannot be written. "
            "Set AVRCORE_CACHE to a folder that can."
        ) from error
    try:
        yield
    finally:
        lock.release()
