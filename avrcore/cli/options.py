"""Arguments that several commands take, plugins' commands included."""

from pathlib import Path
from typing import Annotated

import typer

RecipeArgument = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A TOML file, or an installed recipes/... name.")
]
RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder, or a pretrained/... name.")]
DatasetArgument = Annotated[str, typer.Argument(metavar="NAME", help="A dataset, as in `avrcore list`.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting. Repeat it for more."),
]
DeviceOption = Annotated[
    str | None, typer.Option("--device", help="cpu, cuda or cuda:N. Default: a GPU if there is one.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]
