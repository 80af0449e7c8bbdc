"""The command. It imports its work when called, so that help is instant."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from avrcore import UserError
from avrcore.cli import DeviceOption, JsonOption, SetOption
lazy from avrcore.recipe import parse_overrides
lazy from avrcore.train import choose_device, describe
lazy from avrcore_lab.bench.recipe import bench_recipe
lazy from avrcore_lab.bench.suite import choose_cases, run_suite
lazy from avrcore_lab.bench.tables import describe_software, print_recipe, suite_heading, suite_lines

SUITE_RECIPE = "recipes/predrnet_iraven.toml"
GPU_MINUTES = 8.5


def bench(
    recipe: Annotated[
        str | None, typer.Argument(metavar="[RECIPE]", help="A TOML file, or an installed recipes/... name.")
    ] = None,
    settings: SetOption = None,
    device: DeviceOption = None,
    seconds: Annotated[float, typer.Option(min=0, max=600, help="How long to time each figure.")] = 1.5,
    baseline: Annotated[bool, typer.Option(help="Also time the plain way of doing the work.")] = True,
    profile: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="List the costliest operations here.")
    ] = None,
    suite: Annotated[bool, typer.Option("--suite", help="Time every kind of work.")] = False,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="CASE", help="Suite: keep the cases that start so, such as model. Repeatable."),
    ] = None,
    scales: Annotated[
        list[float] | None,
        typer.Option("--scale", min=0, max=100, help="Suite: a multiple of the usual size. Repeatable."),
    ] = None,
    minutes: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=10_000,
            help=f"Suite: skip what is left by then. Default: {GPU_MINUTES} for all on a GPU.",
        ),
    ] = None,
    tables: Annotated[
        list[str] | None,
        typer.Option("--table", metavar="DATASET=FILE", help="Suite: also paint this table. Repeatable."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Time a recipe, or everything, beside a plain baseline."""
    started = time.perf_counter()
    if not suite and (recipe is None or only or scales or tables or minutes is not None):
        raise UserError(
            "Name a recipe to time, or add --suite. --only, --scale, --minutes and --table need --suite."
        )
    if suite and profile:
        raise UserError("--profile applies to one recipe. Remove it, or --suite.")
    pairs = [table.partition("=") for table in tables or []]
    if not all(name and path for name, _, path in pairs):
        raise UserError("--table: write it as DATASET=FILE.")
    # Measuring memory on a CPU uses torch's profiler, which would log each start and stop.
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")

    overrides, chosen = parse_overrides(settings or []), choose_device(device)
    recipe = recipe or SUITE_RECIPE
    found: dict[str, Any] = {"hardware": describe(chosen), "software": describe_software(chosen)}
    if suite:
        cases = choose_cases(recipe, {name: Path(path) for name, _, path in pairs}, only or [], chosen.type)
        if minutes is None and chosen.type == "cuda" and not (only or scales):
            minutes = GPU_MINUTES
        if chosen.type == "cpu":
            # In the worker, the profiler would warn of each tensor that an earlier case left it to free.
            os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
        deadline = None if minutes is None else started + 60 * minutes
        circumstances = {"device": str(chosen), "seconds": seconds, "baseline": baseline}
        stream, found["cases"] = sys.stderr if as_json else sys.stdout, []
        print(suite_heading(found), file=stream, flush=True)
        for row in run_suite(cases, scales or [1], deadline, settings=settings or [], **circumstances):
            found["cases"].append(row)
            print(suite_lines(row), file=stream, flush=True)
        print(f"\nThe suite took {time.perf_counter() - started:.0f} s.", file=stream)
    else:
        found |= bench_recipe(recipe, overrides, chosen, seconds, started, baseline=baseline, profile=profile)
    if as_json:
        print(json.dumps(found, indent=1))
    elif not suite:
        print_recipe(found)
    if any("error" in row for row in found.get("cases", ())):
        raise typer.Exit(1)
