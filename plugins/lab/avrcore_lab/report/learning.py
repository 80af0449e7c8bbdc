"""Learning curves."""

import math
import textwrap
from collections import defaultdict
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from avrcore_lab.drawing import MUTED, PALETTE, add_legend, colour, styled
from avrcore_lab.report.study import Group, Study
from avrcore_lab.report.table import Cell, ends_of, values_of

NOT_TERMS = ("epoch", "step", "lr", "loss", "val", "seconds")
FACETS = 4
"""Columns of a study side by side."""
DASHES = ("-", "--", ":")
"""Tell lines apart once the colours run out."""


def _loss_of(group: Group) -> str:
    """The terms of its loss. Losses of other terms have other scales, and so get axes of their own."""
    record, settings = group.first.run.metrics[0], group.first.settings
    terms = [name for name in record if name not in NOT_TERMS and not name.startswith("stat/")]
    return (
        f"{settings['objective.name']}: {' + '.join(terms)}" if len(terms) > 1 else settings["objective.name"]
    )


@styled
def learning_curves(study: Study, trained: list[Group]) -> Figure:
    """For each column of the study, validation accuracy above each kind of training loss."""
    facets: defaultdict[str, dict[str, Group]] = defaultdict(dict)
    for group in trained:
        facets["" if group.first.is_transfer else study.subject(group.column)][group.row] = group
    losses = list(dict.fromkeys(map(_loss_of, trained)))
    vals = [record.get("val") or 0 for result in study.results for record in result.run.metrics]
    best = 100 * max(*vals, *(group.first.record["chance"] for group in trained))
    across, tall = min(FACETS, len(facets)), 1 + len(losses)
    down = math.ceil(len(facets) / across)
    figure = Figure(figsize=(2 + max(4, 2.6 * across), 2.1 * tall * down))
    grid, handles = figure.subplots(tall * down, across, squeeze=False), {}
    for index, (heading, groups) in enumerate(facets.items()):
        line, place = divmod(index, across)
        top, *below = column = grid[tall * line : tall * (line + 1), place]
        for name, group in groups.items():
            handles[name] = _draw_history(top, group, "val", study, study.rows.index(name))
            _draw_history(below[losses.index(_loss_of(group))], group, "loss", study, study.rows.index(name))
        for level in {group.first.record["chance"] for group in groups.values()}:
            chance = top.axhline(100 * level, color=MUTED, ls=":")
        labels = [
            "Validation accuracy (%)",
            *(f"Training loss\n{textwrap.fill(loss, 28)}" for loss in losses),
        ]
        for axes, label in zip(column, labels, strict=True):
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
            axes.set_ylabel(label if place == 0 else "")
            axes.grid(axis="y", color="#e6e6e6")
        top.set(ylim=(-0.02 * best, min(102, 1.1 * best)), title=textwrap.fill(heading, 30))
        below[-1].set_xlabel("Epoch")
    for axes in grid[tall * (down - 1) :, len(facets) - across * (down - 1) :].flat:
        axes.remove()
    figure.align_ylabels()
    add_legend(figure, {name: handles[name] for name in study.rows if name in handles} | {"Chance": chance})
    return figure


def _draw_history(axes: Axes, group: Group, key: str, study: Study, number: int) -> Any:
    ink, dashes = colour(number), DASHES[number // len(PALETTE) % len(DASHES)]
    by_epoch = defaultdict(list)
    for record in (record for result in group.members for record in result.run.metrics):
        if record.get(key) is not None:
            by_epoch[record["epoch"]].append(record[key] * (100 if key == "val" else 1))
    cells = [Cell.over_seeds(values, study.layout.statistic) for values in by_epoch.values()]
    if cells:
        axes.fill_between(list(by_epoch), *ends_of(cells), color=ink, alpha=0.15, lw=0)
    return axes.plot(
        list(by_epoch), values_of(cells), color=ink, ls=dashes, marker="o" if len(cells) < 12 else "", ms=3
    )[0]
