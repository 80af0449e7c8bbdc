"""The command line. A command's module imports torch only inside its function, so help is instant."""

import atexit
import gc
import io
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from avrcore.cli.data import open_store
from avrcore.cli.options import (
    DatasetArgument,
    DeviceOption,
    JsonOption,
    RecipeArgument,
    RunArgument,
    SetOption,
)
from avrcore.console import plain_console, progress, say
from avrcore.errors import UserError
from avrcore.files import DISK_FULL
from avrcore.registering import load_plugin
from avrcore.registry import Offer, registry, resolve

__all__ = [
    "DatasetArgument",
    "DeviceOption",
    "JsonOption",
    "RecipeArgument",
    "RunArgument",
    "SetOption",
    "load_plugin",
    "main",
    "open_store",
    "plain_console",
    "progress",
    "say",
]

GROUP_HELP = {
    "data": "Inspect, draw and generate problems.",
    "cache": "See and free the room that packed data takes.",
}


def _command(name: str, offer: Offer) -> Callable[..., None]:
    """A command's function. Typer reads all signatures at once, so each is first tried alone."""
    function = resolve(f"Command {name!r}", [offer])
    try:
        alone = typer.Typer(add_completion=False)
        alone.command()(function)
        typer.main.get_command(alone)
    except Exception as error:  # an annotation is a stranger's code, and may raise anything
        raise UserError(
            f"Command {name!r} of plugin {offer.package} has a signature that typer cannot read ({error!r}). "
            "Repair or uninstall it."
        ) from error
    return function


def _show_version(asked: bool) -> None:
    if asked:
        print(*(f"{package} {version}" for package, version in registry().versions.items()), sep="\n")
        raise typer.Exit


def _load_plugins(
    files: Annotated[
        list[Path] | None,
        typer.Option("--plugin", metavar="FILE", help="Load a file that uses @avrcore.register. Repeatable."),
    ] = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the installed versions.")
    ] = False,
) -> None:
    for file in files or ():
        load_plugin(file)


def build_app() -> typer.Typer:
    def group(help: str | None) -> typer.Typer:
        return typer.Typer(
            help=help,
            no_args_is_help=True,
            add_completion=False,
            rich_markup_mode=None,
            pretty_exceptions_enable=False,
        )

    groups = {"": group("Train and test models of abstract visual reasoning.")}
    groups[""].callback()(_load_plugins)
    for fault in registry().faults():
        print(f"Warning: {fault}", file=sys.stderr)
    for name, offers in registry().commands.items():
        parent, _, last = name.rpartition(" ")
        if parent not in groups:
            groups[parent] = group(GROUP_HELP.get(parent))
            groups[""].add_typer(groups[parent], name=parent)
        try:
            # Of two commands with one name the first is kept, so that no plugin can take `run` away.
            groups[parent].command(last)(_command(name, offers[0]))
        except UserError as error:
            print(f"Warning: {error}", file=sys.stderr)
    return groups[""]


def _explain(error: OSError) -> str:
    remedy = "Check the path and its permissions."
    if error.errno in DISK_FULL:
        remedy = "Free some space, or move the cache with AVRCORE_CACHE, and repeat the command to resume."
    return f"{f'{error.filename}: ' if error.filename else ''}{error.strerror or error}. {remedy}"


def _skip_last_collection() -> None:
    """Collecting torch's objects at exit takes half a second. But Triton would list its own as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: 0 on success, 2 for a mistake that the user can fix."""
    atexit.register(_skip_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that is not UTF-8 must not cost a finished run its table.
        sys.stdout.reconfigure(errors="backslashreplace")
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        build_app()(arguments, prog_name="avrcore")
    except (UserError, OSError) as error:
        print(f"Error: {error if isinstance(error, UserError) else _explain(error)}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("Error: Out of memory. Lower data.size or data.count.", file=sys.stderr)
        sys.exit(2)
    finally:
        signal.signal(signal.SIGTERM, previous)
