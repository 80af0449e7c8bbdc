"""The files of a downloaded dataset, whether they lie in folders or in zip and tar archives."""

import fnmatch
import hashlib
import os
from array import array
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from avrcore.data.archives import DAMAGE, PART, SUFFIXES, diagnose, members
from avrcore.errors import UserError
from avrcore.files import INFO, RECIPE, cache_folder, parse_json, require_format

MARKER = "avrcore.json"
"""The file by which a generated dataset keeps its provenance."""
MARKER_FORMAT = 1
MAX_FILE_BYTES = 2**30

_RUN_FILES = frozenset({INFO, RECIPE})
"""They mark a run's folder, whose files are no part of a dataset that it lies in."""


def _is_litter(part: str) -> bool:
    return part in ("__MACOSX", "lost+found") or (part.startswith(".") and part != ".")


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    # A program can put the modification time back after writing, but not the change time.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Release:
    """Files by name. Nothing is extracted, so an archive's paths can write nowhere.

    A name is a POSIX path that starts with the name of the root folder, or with an archive's own top folder.
    """

    def __init__(
        self, root: Path, suffixes: tuple[str, ...], archives: str | Mapping[str, str] = "*"
    ) -> None:
        self.root = root
        self._suffixes = (*suffixes, MARKER)
        self._stamps: dict[str, tuple[int, ...]] = {}
        self.dangling: list[str] = []
        """Links that lead nowhere, which are passed over."""
        self._unopened: list[str] = []
        """Why something that may hold the dataset was not looked into."""
        self.unfinished = False
        """Whether a `marker` read so far was of a dataset that ``data generate`` did not finish."""
        self.archives = [root]
        """The archives to read, none of which is opened until a name is asked for."""
        if root.is_dir():
            cache = cache_folder().stat()
            self._walk(str(root), root.name + "/", ((cache.st_dev, cache.st_ino),))
            packed = [name for name in self._stamps if name.lower().endswith(SUFFIXES)]
            # An archive beside its own unpacked files is left alone.
            parts = {f"*{suffixes[0]}": archives} if isinstance(archives, str) else archives
            wanted = {
                name
                for unpacked, pattern in (parts.items() if packed else ())
                if not any(fnmatch.fnmatch(loose.lower(), unpacked) for loose in self._stamps)
                for name in packed
                if fnmatch.fnmatch(Path(name).name, pattern)
            }
            self.archives = [root.parent / name for name in sorted(wanted)]
            for name in packed:
                del self._stamps[name]
                if name not in wanted:
                    self._unopened.append(
                        f"{root.parent / name} was not opened, because of its name or of unpacked files "
                        "beside it. To read it, set data.root to it."
                    )
        elif root.is_symlink() and not root.exists():
            raise UserError(
                f"data.root: {root} is a link to {root.readlink()}, which is gone. Mend the link."
            )
        elif not root.is_file():
            raise UserError(f"data.root: {root} does not exist. Name the release's folder or archive.")
        elif not root.name.lower().endswith(SUFFIXES):
            fault = diagnose(root) or f"it is neither a folder nor a {', '.join(SUFFIXES)} archive."
            raise UserError(f"data.root: {root}: {fault}")

    @property
    def unopened(self) -> str:
        """A line for each of the first few archives that were passed over, to add to an error."""
        return "".join(f"\n{line}" for line in sorted(set(self._unopened))[:3])

    def _walk(self, folder: str, prefix: str, above: tuple[tuple[int, int], ...]) -> None:
        wanted = self._suffixes + SUFFIXES
        # Given a descriptor, the system does not resolve the whole path again for each of a million files.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            status = os.fstat(descriptor)
            if (identity := (status.st_dev, status.st_ino)) in above:
                return  # the cache, or a link that leads back
            entries = list(os.scandir(descriptor))
            if _RUN_FILES.issubset(entry.name for entry in entries):
                return
            for entry in entries:
                if _is_litter(name := entry.name):
                    continue
                if entry.is_symlink() and not Path(folder, name).exists():
                    self.dangling.append(prefix + name)
                elif entry.is_dir():
                    self._walk(f"{folder}/{name}", f"{prefix}{name}/", (*above, identity))
                elif name.lower().endswith(wanted):
                    try:
                        self._stamps[prefix + name] = _stamp(entry.stat())
                    except OSError as error:
                        raise OSError(error.errno, error.strerror, f"{folder}/{name}") from error
                elif PART.fullmatch(name):
                    self._unopened.append(f"{folder}/{name}: {diagnose(Path(folder, name))}")
        finally:
            os.close(descriptor)

    @cached_property
    def fingerprint(self) -> str:
        """Changes when a file is added, removed or rewritten. It opens no file."""
        archives = [(path.name, _stamp(path.stat())) for path in self.archives]
        names = sorted(self._stamps)
        digest = hashlib.sha256(os.fsencode("\0".join([repr((str(self.root), archives)), *names])))
        digest.update(array("q", chain.from_iterable(map(self._stamps.__getitem__, names))))
        return digest.hexdigest()

    @cached_property
    def _members(self) -> dict[str, tuple[int, Callable[[], bytes]]]:
        kept = []
        for path in self.archives:
            for name, size, read in members(path):
                if any(map(_is_litter, name.split("/"))):
                    continue
                if name.lower().endswith(self._suffixes):
                    kept.append((path, name.removeprefix("./"), size, read))
                elif name.lower().endswith(SUFFIXES) or PART.fullmatch(name):
                    self._unopened.append(
                        f"{path} holds another archive, {name}. Unpack the outer one first."
                    )
        if len(self.archives) > 1:
            by_identity((name, f"{path}/{name}") for path, name, _, _ in kept)
        return {name: (size, read) for _, name, size, read in kept}

    def close(self) -> None:
        """Let go of the archives, and of the room that expanded ones take. They open again on demand."""
        vars(self).pop("_members", None)

    @cached_property
    def names(self) -> list[str]:
        """Every file with one of the dataset's suffixes, sorted, less hidden files and ``__MACOSX``."""
        return sorted(name for name in (*self._stamps, *self._members) if not name.endswith(MARKER))

    def read(self, name: str) -> bytes:
        if name in self._stamps:
            return self.read_file(self.root.parent / name)
        if name not in self._members:
            raise UserError(f"{name}: missing from {self.root}. Download the release again.")
        size, read = self._members[name]
        _refuse_oversized(name, size)
        try:
            return read()
        except RuntimeError as error:  # a password, or a method of compression that zipfile lacks
            raise UserError(f"{self.root}: cannot be read ({error}). Unpack it first.") from error
        except DAMAGE as error:
            raise UserError(f"{name}: damaged in {self.root} ({error}). Download it again.") from error

    def read_json(self, name: str) -> Any:
        return parse_json(name, self.read(name))

    @staticmethod
    def read_file(path: Path) -> bytes:
        try:
            _refuse_oversized(str(path), path.stat().st_size)
            return path.read_bytes()
        except OSError as error:
            raise UserError(
                f"{path}: cannot be read ({error.strerror}). Check the path and its permissions."
            ) from error

    def marker(self, name: str) -> dict[str, Any] | None:
        """What ``data generate`` recorded about the file `name`; None if avrcore did not write it."""
        for folder in Path(name).parents:
            marker = (folder / MARKER).as_posix()
            if marker in self._stamps or marker in self._members:
                return self._parse_marker(marker, self.read(marker))
        # The root may be a part of a generated dataset.
        for folder in self.root.parents:
            if (path := folder / MARKER).is_file():
                return self._parse_marker(str(path), self.read_file(path))
        return None

    def _parse_marker(self, name: str, content: bytes) -> dict[str, Any]:
        marker = require_format(name, parse_json(name, content), MARKER_FORMAT)
        self.unfinished |= marker.get("finished") is False
        return marker

    def provenance(self, name: str) -> Any:
        """The `Source.provenance` of the dataset that the file `name` belongs to."""
        return (self.marker(name) or {}).get("provenance", "files")


def by_identity[Key](files: Iterable[tuple[Key, str]]) -> dict[Key, str]:
    """Index a release's names by what identifies each file in its dataset. Two copies would count twice."""
    found: dict[Key, str] = {}
    for key, name in files:
        if (other := found.setdefault(key, name)) != name:
            raise UserError(
                f"data.root holds two copies of a file, {other} and {name}. "
                "Name the folder of one copy, or move the other out."
            )
    return found


def _refuse_oversized(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(f"{name}: over the limit of {MAX_FILE_BYTES >> 30} GiB for one file. Remove it.")
