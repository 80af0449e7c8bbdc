"""A study's figures, and the ways to draw a table."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from avrcore_lab.drawing import MARKERS, MUTED, add_legend, colour, draw_heatmap, styled
from avrcore_lab.report.learning import learning_curves
from avrcore_lab.report.study import Study
from avrcore_lab.report.table import Row, Table, ends_of, values_of
from avrcore_lab.report.tables import AVERAGE, main_tables

MAX_BARS = 30
"""A table with more cells than this is drawn as a grid of shades."""
MAX_QUOTED = 6
"""With more quoted rows than this, a figure keeps to those that were also run."""


class Plot(NamedTuple):
    kind: str
    caption: str
    figure: Figure


def study_plots(study: Study) -> Iterator[Plot]:
    for table in main_tables(study):
        if table.rows[0].kind != "measured":
            continue
        caption = " ".join([f"{table.title}.", *table.notes])
        if study.groups[0].first.is_transfer and not study.layout.by:
            yield Plot("transfer", caption, shaded_grid(table, "Tested on", "Trained as"))
        elif places := _numbers([heading for heading in table.columns if heading != AVERAGE]):
            yield Plot("curve", caption, setting_curve(table, places))
        elif len(_series(table)) * len(table.columns) > MAX_BARS:
            yield Plot("accuracy", caption, shaded_grid(table, table.corner, ""))
        else:
            yield Plot("accuracy", caption, accuracy_bars(table))
    spread = "range" if study.layout.statistic == "median" else "standard deviation"
    caption = f"{study.title}: learning curves, as the {study.layout.statistic} and {spread} over seeds."
    if trained := [group for group in study.groups if group.first.run.metrics]:
        yield Plot("learning", caption, learning_curves(study, trained))


def _numbers(headings: Sequence[str]) -> list[float]:
    try:
        places = [float(heading) for heading in headings]
    except ValueError:
        return []
    return places if len(places) > 1 and all(map(math.isfinite, places)) else []


def _series(table: Table) -> list[tuple[Row, int]]:
    """The rows to draw, each with its colour's number. A quoted row shares that of the run it names."""
    measured = [row.name for row in table.rows if row.kind == "measured"]
    quoted = [row for row in table.rows if row.kind == "quoted"]
    if len(quoted) > MAX_QUOTED:
        quoted = [row for row in quoted if row.name in measured]
    names = list(dict.fromkeys([*measured, *(row.name for row in quoted)]))
    rows = [row for row in table.rows if row.kind == "measured"] + quoted
    return sorted(((row, names.index(row.name)) for row in rows), key=lambda pair: pair[1])


def _accuracy_axis(axes: Axes, table: Table) -> None:
    axes.set_ylabel(f"{table.measure} (%)")
    axes.set_ylim(0, min(axes.get_ylim()[1] * 1.05, 102))
    axes.grid(axis="y", color="#e6e6e6")
    axes.set_axisbelow(True)


@styled
def accuracy_bars(table: Table) -> Figure:
    series, places = _series(table), np.arange(len(table.columns))
    figure = Figure(
        figsize=(min(16, 4 + len(places) * max(0.9, 0.2 * len(series))), max(3.2, 0.22 * len(series)))
    )
    axes, width = figure.subplots(), 0.8 / len(series)
    handles: dict[str, Any] = {}
    for turn, (row, number) in enumerate(series):
        values, centres = values_of(row.cells), places - 0.4 + width * (turn + 0.5)
        fill = "white" if row.kind == "quoted" else colour(number)
        hatch = "////" if row.kind == "quoted" else None
        handles[row.label] = axes.bar(
            centres, values, width * 0.9, color=fill, ec=colour(number), hatch=hatch
        )
        if any(cell.spread for cell in row.cells):
            axes.errorbar(
                centres, values, abs(ends_of(row.cells) - values), fmt="none", ecolor="black", lw=1, capsize=2
            )
    chance = values_of(table.rows[-1].cells)
    handles["Chance"] = axes.hlines(chance, places - 0.47, places + 0.47, colors="#444444", ls=":", lw=1.3)
    axes.set_xticks(places, [textwrap.fill(heading, 14) for heading in table.columns])
    axes.set_xlabel(table.corner)
    _accuracy_axis(axes, table)
    add_legend(figure, handles)
    return figure


@styled
def setting_curve(table: Table, places: list[float]) -> Figure:
    """Accuracy along a number, such as the size of the training set."""
    series = _series(table)
    figure = Figure(figsize=(7, max(3.4, 0.22 * len(series))))
    axes, handles, order = figure.subplots(), {}, np.argsort(places)
    along = np.array(places)[order]
    for row, number in series:
        cells = [row.cells[index] for index in order]
        style: dict[str, Any] = {"ls": "--", "mfc": "white", "lw": 1} if row.kind == "quoted" else {}
        marker = MARKERS[number % len(MARKERS)]
        (handles[row.label],) = axes.plot(
            along, values_of(cells), color=colour(number), marker=marker, ms=4.5, **style
        )
        axes.fill_between(along, *ends_of(cells), color=colour(number), alpha=0.15, lw=0)
    (handles["Chance"],) = axes.plot(along, values_of(table.rows[-1].cells)[order], color=MUTED, ls=":")
    if along[0] > 0 and along[-1] / along[0] >= 10:
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks(along, [table.columns[index] for index in order])
    axes.set_xlabel(table.corner)
    _accuracy_axis(axes, table)
    add_legend(figure, handles)
    return figure


@styled
def shaded_grid(table: Table, across: str, down: str) -> Figure:
    rows = [row for row, _ in _series(table)]
    figure = Figure(figsize=(2.6 + 0.7 * len(table.columns), 1.8 + 0.28 * len(rows)))
    axes, values = figure.subplots(), np.array([values_of(row.cells) for row in rows])
    draw_heatmap(axes, values, [textwrap.fill(row.label, 30) for row in rows], table.columns, 0, 100, 1)
    axes.set(xlabel=across, ylabel=down, title=f"{table.measure} (%)")
    return figure
