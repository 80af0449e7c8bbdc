"""Finding the runs under some folders, and the sweep that each belongs to."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from avrcore import UserError
from avrcore.runs import INFO, RECIPE, parse_json, run_folder
from avrcore_lab.layout import MANIFEST, read_manifest


class Found(NamedTuple):
    """A run; or the place of one that its sweep planned, but that never began."""

    folder: Path
    name: str
    home: Path | None
    """Its sweep's folder."""
    manifest: dict[str, Any] | None
    entry: dict[str, Any]


def find_runs(folders: Sequence[Path]) -> Iterator[Found]:
    """A sweep's runs come in its own order. Links are followed, so two sweeps may share a run."""
    walked: dict[Path, Path] = {}
    for folder in folders:
        if not (folder := run_folder(folder)).is_dir():
            raise UserError(f"{folder}: no such folder. Name a run, a sweep or a folder above them.")
        _walk(folder, walked)
    # Other tools write a run.json too, but no recipe beside it.
    runs = {real: None for real in walked if (real / INFO).is_file() and (real / RECIPE).is_file()}
    ways = (way for real, path in walked.items() for way in (path.absolute(), real))
    above = {parent: None for way in ways for parent in way.parents}
    placed = set()
    for home in dict.fromkeys([*walked, *(parent.resolve() for parent in above)]):
        manifest = _sweep_in(home)
        for name, entry in manifest["runs"].items() if manifest else ():
            real = (home / name).resolve()
            # Of a sweep that was not named as a whole, only the parts that were named count.
            named = not walked.keys().isdisjoint([real, *real.parents])
            if home in walked or (named and real not in placed):
                placed.add(real)
                yield Found(real, name, home, manifest, entry)
    yield from (Found(real, str(walked[real]), None, None, {}) for real in runs if real not in placed)


def _walk(top: Path, walked: dict[Path, Path]) -> None:
    """Add each folder that is new, by its real path, with the path that led to it."""
    for name, children, _ in os.walk(top, followlinks=True):
        real = (folder := Path(name)).resolve()
        # A link back up would otherwise bring in all of the neighbours of `top`.
        if real in walked or real in top.resolve().parents:
            children.clear()
        else:
            walked[real] = folder
            children.sort()


def _sweep_in(folder: Path) -> dict[str, Any] | None:
    """The folder's manifest, unless the file of that name is another tool's."""
    if not (path := folder / MANIFEST).is_file():
        return None
    content = parse_json(str(path), path.read_bytes())
    return (
        read_manifest(folder) if isinstance(content, dict) and {"format", "runs"} <= content.keys() else None
    )
