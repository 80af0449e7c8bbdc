"""Finding the folders that are problems."""

from collections import defaultdict
from pathlib import PurePosixPath
from typing import NamedTuple

from avrcore import UserError
from avrcore.data import PICTURE_SUFFIXES, SIDES, Grid, Release, Sets, arrange, in_natural_order


class Puzzle(NamedTuple):
    folder: str
    """As the release names it."""
    name: str
    """Its path below the folder that all puzzles share."""
    pictures: Grid | Sets


def find_puzzles(release: Release) -> list[Puzzle]:
    """In the order of their names. Pictures in a folder above other puzzles are passed over."""
    held: defaultdict[PurePosixPath, list[str]] = defaultdict(list)
    for path in map(PurePosixPath, release.names):
        if path.suffix.lower() in PICTURE_SUFFIXES:
            held[path.parent].append(path.name)
    if not held:
        raise UserError(f"data.root: {release.root} has no PNG or JPEG pictures.{release.unopened}")
    children: defaultdict[PurePosixPath, list[PurePosixPath]] = defaultdict(list)
    for folder in held:
        children[folder.parent].append(folder)
    for parent, folders in children.items():
        if _are_sides(folders, held):
            for side in folders:
                held[parent] += [f"{side.name}/{name}" for name in held.pop(side)]
    above = {parent for folder in held for parent in folder.parents}
    found = {}
    for folder, files in held.items():
        try:
            found[folder] = arrange(str(folder), files)
        except UserError:
            if folder not in above:
                raise
    shared = len(set.intersection(*(set(folder.parents) for folder in found))) - 1
    names = {"/".join(folder.parts[max(0, shared) :]) or release.root.name: folder for folder in found}
    return [Puzzle(str(names[name]), name, found[names[name]]) for name in in_natural_order(names)]


def _are_sides(folders: list[PurePosixPath], held: dict[PurePosixPath, list[str]]) -> bool:
    names = {folder.name.lower() for folder in folders}
    if {name for name in names if not name.startswith(("query", "queries"))} == {"0", "1"}:
        # These may also be the numbers of two problems.
        return not all(_is_puzzle(held[folder]) for folder in folders if folder.name.isdigit())
    return any(names >= set(pair) for pair in SIDES if "0" not in pair)


def _is_puzzle(files: list[str]) -> bool:
    try:
        return bool(arrange("", files))
    except UserError:
        return False
