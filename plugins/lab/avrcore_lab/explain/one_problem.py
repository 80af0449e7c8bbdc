"""One problem: the model's scores, each block's prediction errors, and its reasons or where it looked."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

from avrcore import Encoder, Matrix, Problem, ProblemFormat, Reason, UserError
from avrcore.runs import Run, open_held_out, require_finite
from avrcore_lab.drawing import (
    HEAT_ON_WHITE,
    MUTED,
    PALETTE,
    RIGHT,
    WRONG,
    draw_heatmap,
    draw_puzzle,
    puzzle_size,
    styled,
)
from avrcore_lab.explain.probes import Heat, grad_cam, reasons_for, scores_and_errors

INCHES_A_PANEL = 0.85
REASONS_WIDTH = 6.4
MAX_QUESTIONS = 4
"""Only so many questions are drawn."""


def find_problem(run: Run, name: str, encoder: Encoder | None = None) -> Problem:
    """A file or folder; or else one of the run's test problems, by its name or its number from 0."""
    if (path := Path(name).expanduser()).exists():
        return run.recipe.data.build().read(path)
    passed = 0
    for pack in open_held_out(run, encoder=encoder)[2].packs.values():
        places = [int(name) - passed] if name.isdecimal() else np.flatnonzero(pack.names == name.encode())
        for index in (int(place) for place in places if 0 <= place < len(pack)):
            answer = pack.answers[index].tolist() if pack.labelled[index] else None
            return Problem(pack.name(index), pack.panels([index])[0], answer, pack.tags[index])
        passed += len(pack)
    raise UserError(
        f"{name}: no such file, folder or test problem. Name an .npz file, a folder of pictures, "
        f"or a test problem: a number from 0 to {passed - 1}, or a name such as {pack.name(0)}."
    )


def explain_problem(run: Run, name: str, device: torch.device) -> tuple[Figure, dict[str, Any]]:
    """The figure, and its numbers."""
    model = run.model(device)
    problem = find_problem(run, name, model.encoder)
    panels = torch.tensor(problem.panels[None], device=device)
    batch_scores, batch_errors = scores_and_errors(model, panels)
    scores = require_finite(batch_scores[0].cpu().numpy(), problem.name)
    errors = None if batch_errors is None else batch_errors[0].cpu().numpy()
    chosen = scores.argmax(-1).tolist()
    reasons = reasons_for(model, panels, chosen[0])
    heats = [
        None if reasons else grad_cam(model, panels, question, option)
        for question, option in enumerate(chosen[:MAX_QUESTIONS])
    ]
    facts = {
        "problem": problem.name,
        "answer": chosen,
        "label": problem.answer and list(problem.answer),
        "scores": scores.tolist(),
        "errors": None if errors is None else errors.tolist(),
        "reasons": [reason._asdict() for reason in reasons],
    }
    title = f"{run.info['name']} on {problem.name}"
    return _draw(title, model.format, problem, scores, errors, heats, reasons), facts


@styled
def _draw(
    title: str,
    format: ProblemFormat,
    problem: Problem,
    scores: NDArray[Any],
    errors: NDArray[Any] | None,
    heats: list[Heat | None],
    reasons: list[Reason],
) -> Figure:
    width, height = (side * INCHES_A_PANEL for side in puzzle_size(format))
    count = 1 + sum(heat is not None for heat in heats)
    figure = Figure(figsize=(max(7.5, count * (width + 0.9) + REASONS_WIDTH * bool(reasons)), height + 3.1))
    figure.suptitle(title, fontweight="bold")
    top, bottom = figure.subfigures(2, height_ratios=[height + 0.3, 2.4], squeeze=False)[:, 0]
    if reasons:
        top, beside = top.subfigures(1, 2, squeeze=False, width_ratios=[width + 0.9, REASONS_WIDTH])[0]
        for place, reason in enumerate(reasons[:4], 1):
            _draw_reason(beside.add_subplot(2, 2, place), reason, format)
    drawings = iter(top.subplots(1, count, squeeze=False, gridspec_kw={"wspace": 0.15})[0])
    draw_puzzle(axes := next(drawings), format, problem.panels, scores, problem.answer)
    axes.set_title("The problem")
    charts = iter(bottom.subplots(1, len(heats) * (1 if errors is None else 2), squeeze=False)[0])
    options = [
        str(option) if format.has_candidates else format.option_name(option)
        for option in range(format.options)
    ]
    for question, heat in enumerate(heats):
        of_question = f", question {question + 1}" if format.questions > 1 else ""
        if heat is not None:
            draw_puzzle(
                axes := next(drawings), format, problem.panels, scores, problem.answer, heat.maps.numpy()
            )
            axes.set_title(f"{heat.method} of the choice{of_question}")
        answer = problem.answer[question] if problem.answer else None
        _draw_scores(axes := next(charts), options, scores[question], answer)
        axes.set(title=f"Score{of_question}", xlabel="Candidate" if format.has_candidates else "")
        if errors is not None:
            sizes = errors[question].T
            rows = [f"block {number + 1}" for number in range(len(sizes))]
            draw_heatmap(axes := next(charts), sizes, rows, options, sizes.min(), sizes.max(), 2)
            axes.set(
                title=f"Prediction error{of_question}", xlabel="Candidate" if format.has_candidates else ""
            )
    if count > 1:
        key = top.colorbar(ScalarMappable(cmap=HEAT_ON_WHITE), ax=top.axes[-1], shrink=0.4, ticks=[0, 1])
        key.set_label("Relative weight", labelpad=-2)
    return figure


def _draw_reason(axes: Axes, reason: Reason, format: ProblemFormat) -> None:
    columns = format.columns if isinstance(format, Matrix) else len(reason.values)
    rows = [reason.values[start : start + columns] for start in range(0, len(reason.values), columns)]
    table = axes.table(rows, cellLoc="center", bbox=Bbox.from_bounds(0.05, 0.2, 0.9, 0.75))
    table[len(rows) - 1, columns - 1].get_text().set(color=PALETTE[0], fontweight="bold")
    axes.set_title(f"{reason.subject} ({reason.share:.0%})", fontsize="small")
    axes.text(0.5, 0.08, reason.relation, ha="center", va="center", fontsize="small")
    axes.set_axis_off()


def _draw_scores(axes: Axes, options: list[str], scores: NDArray[Any], answer: int | None) -> None:
    """Dots, not bars: a score's zero means nothing."""
    inks = [MUTED] * len(options)
    inks[int(scores.argmax())] = PALETTE[0] if answer is None else WRONG
    if answer is not None:
        inks[answer] = RIGHT
    axes.scatter(range(len(options)), scores, s=55, c=inks, zorder=2)
    axes.set_xticks(range(len(options)), options)
    axes.set_xlim(-0.5, len(options) - 0.5)
    axes.margins(y=0.15)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.grid(color="#e6e6e6")
