"""The ``avrcore episodes`` command."""

import json
from typing import Annotated, Literal

import typer

from avrcore.cli import DeviceOption, JsonOption, RunArgument
lazy from avrcore.runs import Run
lazy from avrcore.train import choose_device, using
lazy from avrcore_analogy.episodes import score_episodes


def episodes(
    run: RunArgument,
    split: Annotated[Literal["val", "test"], typer.Option(help="Where the episodes come from.")] = "test",
    count: Annotated[int, typer.Option(min=1, max=100_000, help="Episodes.")] = 400,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a MAML run after it adapts to labelled held-out problems with the same rules."""
    chosen = choose_device(device)
    with using(chosen):
        found = score_episodes(Run(run), split, count, chosen)
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        low, high = found["interval"]
        print(f"{count:,} episodes of {split}, which ask {found['problems']:,} different problems")
        print(f"After adapting: {found['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%})")
        print(f"Before: {found['unadapted_accuracy']:.1%}")
