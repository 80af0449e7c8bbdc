import json
import textwrap
from collections import Counter
from typing import Annotated, Literal

import typer

from avrcore.cli.options import JsonOption
from avrcore.registry import KINDS, registry


def list_installed(
    topic: Annotated[Literal["recipes"] | None, typer.Argument(help="Lists every recipe instead.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show the installed components, their plugins, the trained models and the recipes."""
    installed = registry()
    components = {
        kind: {name: installed.components[f"{kind}.{name}"][0].package for name in installed.names(kind)}
        for kind in KINDS
    }
    recipes = sorted(installed.recipes())
    if topic:
        print(json.dumps(recipes, indent=1) if as_json else "\n".join(recipes))
        return
    if as_json:
        listing = {"components": components, "plugins": installed.versions, "recipes": recipes}
        print(
            json.dumps(listing | {"models": list(installed.models), "faults": installed.faults()}, indent=1)
        )
        return
    for kind, packages in components.items():
        if packages:
            print(kind)
        for package in dict.fromkeys(packages.values()):
            names = ", ".join(name for name in packages if packages[name] == package)
            print(textwrap.fill(names, 100, initial_indent=f"  {package:<23} ", subsequent_indent=" " * 26))
    if installed.models:
        print(f"{'trained models':<26}{', '.join(installed.models)}")
    starters = [name for name in recipes if name.count("/") == 1]
    folders = Counter(name.split("/")[1] for name in recipes if name not in starters)
    counted = ", ".join(f"{name}/ ({count})" for name, count in folders.items())
    print("recipes", *starters, f"and in {counted}: see `avrcore list recipes`", sep="\n  ")
