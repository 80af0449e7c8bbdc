from pathlib import Path
from typing import Annotated

import typer

from avrcore.cli.options import DeviceOption, RecipeArgument, SetOption
lazy from avrcore import api
lazy from avrcore.cli.tables import print_results
lazy from avrcore.recipe import parse_overrides


def run(
    recipe: RecipeArgument,
    settings: SetOption = None,
    out: Annotated[Path | None, typer.Option(help="The run's folder. Default: under runs/.")] = None,
    device: DeviceOption = None,
) -> None:
    """Train, select on validation and test. Repeat it to resume."""
    print_results(api.run(recipe, parse_overrides(settings or []), out, device))
