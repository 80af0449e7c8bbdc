import json
import time
from datetime import datetime
from typing import Annotated

import typer
lazy from rich.filesize import decimal

from avrcore.cli.options import JsonOption
from avrcore.data.cache import Entry, entries, remove
from avrcore.errors import UserError, suggest
from avrcore.files import cache_folder


def _describe(entry: Entry) -> str:
    used = (
        "in use now"
        if entry.in_use
        else f"last used {datetime.fromtimestamp(entry.last_used):%Y-%m-%d %H:%M}"
    )
    settings = " ".join(f"{key}={json.dumps(value)}" for key, value in (entry.settings or {}).items())
    return f"{entry.name}  {decimal(entry.bytes)}, {used}\n  {settings or 'Its settings are not recorded.'}"


def _total(found: list[Entry]) -> str:
    size = decimal(sum(entry.bytes for entry in found))
    return f"{len(found)} {'entry' if len(found) == 1 else 'entries'}, {size}"


def list_entries(as_json: JsonOption = False) -> None:
    """Show each packed dataset's settings, size and last use."""
    found = entries()
    if as_json:
        print(json.dumps([entry._asdict() for entry in found], indent=1))
    else:
        print(*map(_describe, found), f"{_total(found)}, in {cache_folder()}", sep="\n")


def prune(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Entries, or datasets. Default: all.")
    ] = None,
    days: Annotated[float, typer.Option(min=0, help="Keep those used within so many days.")] = 0,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")] = False,
) -> None:
    """Remove packed datasets that no command is using. They are packed again when needed."""
    known = [(entry, {entry.name, entry.name.rpartition("-")[0]}) for entry in entries()]
    for name in set(names or ()).difference(*(own for _, own in known)):
        raise UserError(f"{name}: not in the cache. {suggest(name, (entry.name for entry, _ in known))}")
    removed = []
    for entry, own in known:
        if (names and own.isdisjoint(names)) or (days and time.time() - entry.last_used < days * 86_400):
            continue
        if not entry.in_use and (dry_run or remove(entry)):
            print(_describe(entry))
            removed.append(entry)
        else:
            print(f"Kept {entry.name}, which is in use.")
    print(f"{'Would remove' if dry_run else 'Removed'} {_total(removed)}.")
