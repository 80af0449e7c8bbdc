import json
from pathlib import Path
from typing import Annotated

import typer
lazy import attrs
lazy import numpy as np

from avrcore.cli.options import DatasetArgument, JsonOption, SetOption
from avrcore.errors import UserError
lazy from avrcore.data import export, inspection
lazy from avrcore.data.sheet import contact_sheet
lazy from avrcore.data.store import Store
lazy from avrcore.recipe import data_choice, parse_overrides

FAULTS_SHOWN = 20


def open_store(name: str, settings: list[str] | None) -> Store:
    """The data that a command's NAME and ``--set`` options mean."""
    return Store(data_choice(name, parse_overrides(settings or [])))


def inspect(name: DatasetArgument, settings: SetOption = None, as_json: JsonOption = False) -> None:
    """Read every problem; report counts, damage and overlap."""
    found = inspection.inspect(open_store(name, settings))
    if as_json:
        print(json.dumps(found, indent=1))
        return
    print(f"{name}: {found['format']}; provenance {found['provenance']}; cached in {found['cache']}")
    for split, count in found["counts"].items():
        unlabelled = (
            f" ({found['unlabelled'][split]:,} without labels)" if split in found["unlabelled"] else ""
        )
        print(f"  {split:<28}{count:>10,}{unlabelled}")
    for note, count in found["worked_round"].items():
        print(f"Worked round {count:,} time(s): {note}")
    faults = found["faults"]
    print(f"{len(faults):,} fault(s):" if faults else "No faults found.", *faults[:FAULTS_SHOWN], sep="\n  ")
    if len(faults) > FAULTS_SHOWN:
        print("  … --json lists them all.")


def show(
    name: DatasetArgument,
    out: Annotated[Path, typer.Option(help="The PNG file to write.")],
    settings: SetOption = None,
    split: Annotated[str | None, typer.Option(help="Default: the first, which is usually train.")] = None,
    problems: Annotated[int, typer.Option(min=1, max=60, help="How many to draw.")] = 6,
) -> None:
    """Draw problems, with their answers and rules."""
    if out.suffix.lower() != ".png":
        raise UserError(f"{out}: the sheet is a PNG picture. End the name with .png.")
    store = open_store(name, settings)
    source = store.source
    keys = store.balanced_keys(store.require(split or next(iter(store.counts), "train"))[0], problems)
    drawn = [source.load(key) for key in keys]
    if picture := source.picture:
        drawn = [attrs.evolve(one, panels=np.stack([picture(key)[0] for key in one.panels])) for one in drawn]
    out = out.expanduser()
    out.parent.mkdir(parents=True, exist_ok=True)
    contact_sheet(store.dataset.format, drawn).save(out)
    print(f"Drew {len(drawn)} problem(s) ({source.provenance}) in {out}")


def generate(
    name: DatasetArgument,
    out: Annotated[Path, typer.Option(help="An empty or new folder.")],
    settings: SetOption = None,
) -> None:
    """Write problems in the release's own layout."""
    store = open_store(name, settings)
    print(f"Wrote {export(store, out.expanduser()):,} problems ({store.source.provenance}) to {out}")
