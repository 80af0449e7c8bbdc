"""A whole run: prediction errors along training, embeddings by tag, and linear decoding from each block."""

import textwrap
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from avrcore import UserError
from avrcore.cli import say
from avrcore.runs import Run, open_held_out
from avrcore_lab.drawing import RIGHT, WRONG, colour, draw_heatmap, styled
from avrcore_lab.explain import measures
from avrcore_lab.explain.measures import Masks
from avrcore_lab.explain.probes import scores_and_errors

MIN_PROBLEMS = 4


def explain_run(run: Run, count: int, device: torch.device) -> tuple[Figure, dict[str, Any]]:
    """The figure, and its numbers."""
    model = run.model(device)
    _, store, held_out = open_held_out(run, encoder=model.encoder)
    packs = [pack.sample(max(1, count // len(held_out.packs))) for pack in held_out.packs.values()]
    panels = np.concatenate([pack.panels(np.arange(len(pack))) for pack in packs])
    if len(panels) < MIN_PROBLEMS:
        raise UserError(
            f"{run.title}: {len(panels)} test problem(s) are too few to explain a run. Name one of them."
        )
    masks = measures.tag_masks(packs, store.dataset.breakdown)
    layers = measures.layer_vectors(model, panels, device)
    last = list(layers)[-1]
    facts: dict[str, Any] = {"problems": len(panels), "embedded": last, "errors": None}
    facts["decoding"] = {name: measures.decode(vectors, masks) for name, vectors in layers.items() if masks}

    answers = np.concatenate([pack.answers for pack in packs])
    labelled = answers[:, 0] >= 0
    if scores_and_errors(model, torch.tensor(panels[:1], device=device))[1] is None:
        say("This model has no prediction errors to follow.")
    elif not (run.folder / "epochs").is_dir():
        say("To see prediction errors along training, train with --set train.snapshots=true.")
    elif labelled.any():
        facts["errors"] = measures.errors_along_training(
            run, model, panels[labelled], answers[labelled], device
        )
    title = f"{run.info['name']}: {len(panels):,} test problems of {store.name} ({store.provenance})"
    return _draw(title, facts, masks, measures.embed(layers[last])), facts


@styled
def _draw(title: str, facts: dict[str, Any], masks: Masks, points: NDArray[Any]) -> Figure:
    heights = {
        "errors": 2.7 if facts["errors"] else 0,
        "embedding": 0.4 + (1.5 * len(masks) or 4),
        "decoding": 1.7 + 0.3 * len(facts["decoding"]) if masks else 0,
    }
    heights = {part: height for part, height in heights.items() if height}
    figure = Figure(figsize=(11, sum(heights.values()) + 0.4))
    figure.suptitle(title, fontweight="bold")
    panes = figure.subfigures(len(heights), height_ratios=list(heights.values()), squeeze=False, hspace=0.04)
    parts = dict(zip(heights, panes[:, 0], strict=True))
    if facts["errors"]:
        _draw_errors(parts["errors"], facts["errors"])
    _draw_embedding(parts["embedding"], points, masks, facts["embedded"])
    if masks:
        _draw_decoding(parts["decoding"], facts["decoding"], masks)
    return figure


def _draw_errors(pane: SubFigure, errors: dict[str, Any]) -> None:
    pane.suptitle("Prediction errors along training")
    right, wrong = np.array(errors["right"]).T, np.array(errors["wrong"]).T
    row = pane.subplots(1, len(right), squeeze=False, sharey=True)[0]
    marker = "o" if len(errors["epochs"]) < 25 else ""
    for block, axes in enumerate(row):
        axes.plot(errors["epochs"], right[block], color=RIGHT, marker=marker, ms=3, label="right option")
        axes.plot(
            errors["epochs"], wrong[block], color=WRONG, marker=marker, ms=3, ls="--", label="wrong options"
        )
        axes.set(title=f"block {block + 1}", xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.grid(axis="y", color="#e6e6e6")
    row[0].set_ylabel("Mean error")
    row[-1].legend()


def _draw_embedding(pane: SubFigure, points: NDArray[Any], masks: Masks, layer: str) -> None:
    """The same map for each value, since a problem may have several values of one tag."""
    pane.suptitle(f"t-SNE of {layer}" + (": the problems that have each value" if masks else ""))
    size = float(np.clip(2000 / len(points), 1, 14))
    if not masks:
        axes = pane.subplots()
        axes.scatter(points[:, 0], points[:, 1], s=3 * size, color=colour(0), lw=0)
        axes.set(xticks=[], yticks=[], box_aspect=1)
        return
    grid = pane.subplots(len(masks), max(4, *map(len, masks.values())), squeeze=False)
    for number, (row, (tag, values)) in enumerate(zip(grid, masks.items(), strict=True)):
        row[0].set_ylabel(tag)
        for axes, (value, mask) in zip(row, values.items(), strict=False):
            axes.scatter(*points[~mask].T, s=size, color="#d8dce0", lw=0)
            axes.scatter(*points[mask].T, s=size, color=colour(number), lw=0)
            axes.set(xticks=[], yticks=[], box_aspect=1)
            axes.set_title(textwrap.fill(value, 20), fontsize=8)
            axes.spines[:].set(visible=True, color="#d0d7de")
        for axes in row[len(values) :]:
            axes.set_axis_off()


def _draw_decoding(pane: SubFigure, decoding: dict[str, Any], masks: Masks) -> None:
    pane.suptitle("Linear decoding of held-out problems (area under the ROC curve; chance is 0.5)")
    widths = [len(values) for values in masks.values()]
    row = pane.subplots(1, len(masks), squeeze=False, width_ratios=widths)[0]
    for axes, (tag, values) in zip(row, masks.items(), strict=True):
        areas = np.array([list(layer[tag].values()) for layer in decoding.values()], float)
        draw_heatmap(axes, areas, list(decoding), list(values), 0.5, 1, 2)
        axes.set_title(tag)
        axes.tick_params(labelleft=axes is row[0])
