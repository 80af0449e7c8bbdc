import json
from pathlib import Path
from typing import Annotated

import typer

from avrcore.cli.options import JsonOption, RunArgument
lazy from avrcore import api
lazy from avrcore.runs import Run


def solve(
    run: RunArgument,
    problems: Annotated[
        list[Path], typer.Argument(metavar="PROBLEM...", help="An .npz file, or a folder of pictures.")
    ],
    device: Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")] = "cpu",
    as_json: JsonOption = False,
) -> None:
    """Answer single problems. They need no labels."""
    solutions = api.solve(run, problems, device)
    if as_json:
        print(json.dumps(solutions))
        return
    format = Run(run).recipe.data.build().format
    for solution in solutions:
        queries = solution.get("queries", format.picture_names[format.context :])
        for query, answer, scores in zip(queries, solution["answer"], solution["scores"], strict=False):
            question = "" if format.has_candidates else f", query {query}"
            chosen = solution["choices"][answer] if "choices" in solution else format.option_name(answer)
            print(
                f"{solution['problem']}{question}: {chosen}  (scores {' '.join(f'{s:.2f}' for s in scores)})"
            )
