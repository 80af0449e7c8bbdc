import json
from pathlib import Path
from typing import Annotated

import typer

from avrcore.cli.options import DeviceOption, JsonOption, RunArgument, SetOption
lazy from avrcore import api
lazy from avrcore.cli.tables import print_results
lazy from avrcore.recipe import parse_overrides


def evaluate(
    run: RunArgument,
    settings: SetOption = None,
    device: DeviceOption = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Also write a line for each question.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score a run, on its own data or on other data."""
    results = api.evaluate(run, parse_overrides(settings or []), device, predictions)
    if as_json:
        print(json.dumps(results, indent=1))
    else:
        print_results(results)
