"""Making a `Pack`: in parallel, in bounded memory, and from where a killed attempt stopped."""

import errno
import json
import math
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from avrcore.console import progress, say
from avrcore.data.identity import MARKS_A_PROBLEM, digest, marks_of
from avrcore.data.pack import INDEX, PIXELS, Pack, file_checksum
from avrcore.data.pictures import Pixels
from avrcore.data.workers import in_parallel
from avrcore.errors import UserError
from avrcore.files import DISK_FULL
from avrcore.interfaces.dataset import Dataset, Problem, Source
lazy from avrcore.data.measuring import Measuring

JOURNAL = "journal.jsonl"
CHUNK = 64

Entry = dict[str, Any]
"""What is known of one record: its ``digest`` and facts, or else its ``fault``."""


def pack_split(
    dataset: Dataset,
    source: Source,
    keys: Sequence[Any],
    folder: Path,
    label: str,
    faults: list[str] | None,
    stage: Measuring | None = None,
) -> Pack:
    """Pack the problems with these keys. The caller holds the folder's lock.

    A damaged file raises `UserError`, unless `faults` is given to collect the messages. The pack then lacks
    those problems and is not kept.
    """
    size, format = dataset.config.size, dataset.format
    shape = (format.panels, dataset.channels, size, size)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / INDEX).unlink(missing_ok=True)
    found: list[str] = []

    def sound(entry: Entry) -> bool:
        if "fault" in entry:
            if faults is None:
                raise UserError(f"{entry['fault']} `avrcore data inspect` lists every damaged file.")
            found.append(entry["fault"])
        return "fault" not in entry

    builder = _IndexBuilder(dataset, len(keys), 1 if source.picture is None else format.panels)
    if (picture := source.picture) is None:

        def make_problem(key: Any) -> tuple[Pixels, Entry]:
            problem = source.load(key)
            pixels = _checked(problem.panels, shape)
            return pixels, _facts(problem) | {"marks": marks_of(format, problem, list(pixels))}

        for row, entry in _RecordFile(folder, shape, make_problem, keys, stage).fill(label):
            if sound(entry):
                builder.add(row, [row], entry["digest"], entry)
    else:
        entries = [_attempt(lambda key: {"problem": source.load(key)}, key) for key in keys]
        listed = {place: entry["problem"] for place, entry in enumerate(entries) if sound(entry)}
        rows = {
            key: row for row, key in enumerate(dict.fromkeys(k for e in listed.values() for k in e.panels))
        }

        def make_picture(key: Any) -> tuple[Pixels, Entry]:
            pixels, notes = picture(key)
            return _checked(pixels, shape[1:]), {"notes": list(notes)}

        digests = {}
        for row, entry in _RecordFile(folder, shape[1:], make_picture, list(rows), stage).fill(label):
            if sound(entry):
                digests[row] = entry["digest"]
                builder.notes.update(entry["notes"])
        for place, problem in listed.items():
            own = [rows[key] for key in problem.panels]
            if all(row in digests for row in own):
                pictures = np.array([digests[row] for row in own], np.uint64)
                marks = marks_of(format, problem, list(pictures[:, None]))
                builder.add(place, own, digest(pictures), _facts(problem) | {"marks": marks})

    pack = builder.finish(folder, shape)
    if stage:
        pack = attrs.evolve(pack, shape=(format.panels, stage.panel_bytes), checksum=file_checksum(folder))
    if faults is not None and found:
        faults += dict.fromkeys(found)
    else:
        pack.save()
        (folder / JOURNAL).unlink()
    return pack


def require_room(path: Path, needed: int) -> None:
    if needed > (free := shutil.disk_usage(path).free):
        reason = (
            f"Packing needs {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free "
            "(data.size, data.count and data.train_limit set the need)"
        )
        raise OSError(errno.ENOSPC, reason, str(path))


def _checked(pixels: Pixels, shape: tuple[int, ...]) -> Pixels:
    if pixels.shape != shape or pixels.dtype != np.uint8:
        raise TypeError(f"the dataset gave {pixels.dtype} {pixels.shape}, not uint8 {shape}")
    return np.ascontiguousarray(pixels)


def _facts(problem: Problem) -> Entry:
    return {
        "name": problem.name,
        "answer": None if problem.answer is None else [int(option) for option in problem.answer],
        "rules": None if problem.rules is None else problem.rules.tolist(),
        "sketch": None if problem.sketch is None else problem.sketch.astype(np.float16).tobytes().hex(),
        "tags": json.dumps(dict(problem.tags)),
        "notes": list(problem.notes),
    }


def _attempt(make: Callable[[Any], Entry], key: Any) -> Entry:
    try:
        return make(key)
    except UserError as error:
        return {"fault": str(error)}


class _RecordFile:
    """The pixel file while it is written. A journal has a line for each finished chunk of records."""

    def __init__(
        self,
        folder: Path,
        shape: tuple[int, ...],
        make: Callable[[Any], tuple[Pixels, Entry]],
        keys: Sequence[Any],
        stage: Measuring | None,
    ) -> None:
        self.path, self.journal = folder / PIXELS, folder / JOURNAL
        self.make, self.keys, self.stage = make, keys, stage
        self.size = math.prod(shape[:-3]) * stage.panel_bytes if stage else math.prod(shape)

    def fill(self, label: str) -> Iterator[tuple[int, Entry]]:
        """Yield every record's row and entry, in no fixed order."""
        self.path.touch()
        todo = set(range(0, len(self.keys), CHUNK))
        for start, entries in self._recover():
            if start in todo:
                todo.remove(start)
                yield from enumerate(entries, start)
        done = max(0, len(self.keys) - len(todo) * CHUNK)
        if done:
            say(f"{label}: resuming")
        require_room(self.path, (len(self.keys) - done) * self.size)
        with (
            self.journal.open("a") as journal,
            in_parallel(self._write_chunk, sorted(todo)) as chunks,
            progress(label, len(self.keys), done) as advance,
        ):
            for start, entries in chunks:
                # The leading newline ends any line that a crash left unfinished.
                print("\n" + json.dumps([start, entries]), end="", file=journal, flush=True)
                yield from enumerate(entries, start)
                advance(len(entries))

    def _recover(self) -> Iterator[tuple[int, list[Entry]]]:
        """The journal's chunks whose pixels really are on the disk. Faults are tried afresh."""
        self.journal.touch()
        with self.journal.open("rb") as journal, self.path.open("rb") as pixels:
            for line in journal:
                try:
                    start, entries = json.loads(line)
                except ValueError, TypeError:
                    continue
                pixels.seek(start * self.size)
                if all(
                    e.get("stored") == digest(np.frombuffer(pixels.read(self.size), np.uint8))
                    for e in entries
                ):
                    yield start, entries

    def _write_chunk(self, start: int) -> tuple[int, list[Entry]]:
        def write(row: int) -> Entry:
            pixels, entry = self.make(self.keys[row])
            record = self.stage.measure(pixels.reshape(-1, *pixels.shape[-3:])) if self.stage else pixels
            stream.seek(row * self.size)
            stream.write(record.data)
            drawn = digest(pixels)
            return entry | {"digest": drawn, "stored": digest(record) if self.stage else drawn}

        rows = range(start, min(start + CHUNK, len(self.keys)))
        try:
            with self.path.open("r+b") as stream:
                return start, [_attempt(write, row) for row in rows]
        except OSError as error:
            if error.errno in DISK_FULL:
                error.filename = str(self.path)
            raise


class _IndexBuilder:
    """Gathers entries into arrays, so that a million problems need no million dictionaries."""

    def __init__(self, dataset: Dataset, count: int, records: int) -> None:
        self.rows = np.full((count, records), -1, np.int64)
        self.answers = np.full((count, dataset.format.questions), -1, np.int64)
        self.rules = np.full((count, dataset.rule_bits), -1, np.int8)
        self.digests = np.zeros(count, np.uint64)
        self.marks = np.zeros((count, MARKS_A_PROBLEM, 2), np.uint64)
        self.sketches = np.full((count, dataset.sketch_size), np.nan, np.float16)
        self.tag_ids = np.zeros(count, np.int64)
        self.names = [b""] * count
        self.tag_sets: dict[str, int] = {}
        self.notes: Counter[str] = Counter()

    def add(self, place: int, rows: list[int], pixels_digest: int, facts: Entry) -> None:
        self.rows[place] = rows
        self.digests[place] = pixels_digest
        self.marks[place] = facts["marks"]
        self.names[place] = facts["name"].encode(errors="replace")
        self.tag_ids[place] = self.tag_sets.setdefault(facts["tags"], len(self.tag_sets))
        self.notes.update(facts["notes"])
        if facts["answer"] is not None:
            self.answers[place] = facts["answer"]
        if facts["sketch"] is not None:
            self.sketches[place] = np.frombuffer(bytes.fromhex(facts["sketch"]), np.float16)
        if facts["rules"] is not None:
            self.rules[place] = facts["rules"]

    def finish(self, folder: Path, shape: tuple[int, ...]) -> Pack:
        pack = Pack(
            folder=folder,
            shape=shape,
            rows=self.rows,
            answers=self.answers,
            rules=self.rules,
            digests=self.digests,
            marks=self.marks,
            sketches=self.sketches,
            names=np.array(self.names, dtype=np.bytes_),
            tag_ids=self.tag_ids,
            tag_sets=f"[{','.join(self.tag_sets)}]".encode(),
            notes=dict(self.notes),
        )
        return pack.select(self.rows[:, 0] >= 0)
