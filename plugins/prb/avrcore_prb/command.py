"""The ``avrcore import`` command."""

from pathlib import Path
from typing import Annotated

import typer

from avrcore.cli import SetOption, say
lazy from avrcore.recipe import component, parse_overrides, resolve_recipe
lazy from avrcore.runs import create_run
lazy from avrcore.train import assemble
lazy from avrcore_prb.checkpoints import Checkpoint


def import_checkpoint(
    checkpoint: Annotated[Path, typer.Argument(metavar="CHECKPOINT", help="Such as model_best.pth.tar.")],
    data: Annotated[str, typer.Option(metavar="NAME", help="The dataset that it was trained on.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the run.")],
    settings: SetOption = None,
) -> None:
    """Make a run from a checkpoint of the PredRNet authors' code."""
    component("dataset", data)
    source = Checkpoint.read(checkpoint.expanduser())
    overrides = parse_overrides(settings or []) | {"data.name": data}
    recipe = resolve_recipe(source.paper_recipe(data), overrides).recipe
    model = assemble(recipe).model
    source.load_into(model)
    create_run(out.expanduser(), recipe, model, checkpoint=checkpoint.name)
    say(f"Imported {source.architecture} for {recipe.data} into {out}, ready for `avrcore eval` and `solve`.")
    if getattr(recipe.reasoner.config, "columns", False) and "reasoner.columns" not in overrides:
        say(
            "A checkpoint does not record its passes. Rows and columns are assumed, as in the authors' code "
            "for the 2025 paper. Their earlier code read rows only: for a checkpoint of that, import again "
            "with --set reasoner.columns=false."
        )
