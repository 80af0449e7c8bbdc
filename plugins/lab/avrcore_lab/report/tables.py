"""A study's accuracies, beside quoted figures and chance."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import attrs

from avrcore import UserError, suggest
from avrcore.runs import PARTIAL
from avrcore_lab.layout import OVERALL, Quoted
from avrcore_lab.report.choice import choice_tables
from avrcore_lab.report.costs import cost_table
from avrcore_lab.report.result import Result
from avrcore_lab.report.study import Group, Study
from avrcore_lab.report.table import QUOTED_MARK, Cell, Row, Table

AVERAGE = "Average"


class Column(NamedTuple):
    heading: str
    groups: list[Group]
    part: str = OVERALL
    """The split, or the tag's value, whose accuracy it shows."""


def parts(result: Result, by: str | None) -> dict[str, float]:
    """A result's accuracies: overall, and by split or by the values of a tag."""
    accuracy = result.record["accuracy"]
    if by == "split":
        found = {split: value for split, value in accuracy.items() if split != result.split}
        if result.candidate:
            found = {split: value for split, value in found.items() if not split.startswith("test")}
    else:
        found = result.breakdown(by) if by else {}
    return found | {OVERALL: accuracy[result.split]}


def breakdowns(study: Study) -> list[str]:
    """What the study's accuracies can be broken down by."""
    tags = (tag for result in study.results for tag in result.record["breakdown"][result.split])
    return ["split", *dict.fromkeys(tags)]


def accuracy_tables(study: Study, by: str | None) -> list[Table]:
    """One table of rows by columns; or, with `by`, a table for each column that has such parts."""
    if by is None:
        return _tables(study, study.title, [Column(name, study.column(name)) for name in study.columns], None)
    tables = []
    for name in study.columns:
        groups = study.column(name)
        found = dict.fromkeys(part for group in groups for part in parts(group.first, by) if part != OVERALL)
        if found:
            last = Column(groups[0].first.split if by == "split" else OVERALL, groups)
            columns = [*(Column(part, groups, part) for part in found), last]
            tables += _tables(study, f"{study.title}: {study.subject(name)} by {by}", columns, by)
    return tables


def main_tables(study: Study) -> list[Table]:
    by = study.layout.by
    if not (tables := accuracy_tables(study, by)):
        known = {*breakdowns(study), *(tag for result in study.results for tag in result.other_tags)}
        raise UserError(
            f"--by {by}: the runs of {study.title!r} have no such tag. {suggest(by or '', known)}"
        )
    lacking = [
        f"{group.row} on {group.column}"
        for name in study.columns
        if by and not any(parts(group.first, by).keys() - {OVERALL} for group in study.column(name))
        for group in study.column(name)
    ]
    notes = [f"Left out, as they have no {by}: {', '.join(lacking)}."] if lacking else []
    return [attrs.evolve(table, notes=[*table.notes, *notes]) for table in tables]


def headline_tables(study: Study) -> list[Table]:
    return [*main_tables(study), *choice_tables(study), cost_table(study)]


def _tables(study: Study, title: str, columns: list[Column], by: str | None) -> list[Table]:
    """The table, then any table of the quoted figures that do not compare with it."""
    measured, notes = _measured(study, columns, by)
    quoted, quoted_notes = _quoted(study, columns, by)
    chance = [{group.first.record["chance"] for group in column.groups} for column in columns]
    cells = [Cell.of_percent(100 * min(levels) if len(levels) == 1 else None) for levels in chance]
    headings, corner = [column.heading for column in columns], "" if by else study.corner
    table = Table(
        title=title,
        corner=corner,
        columns=headings,
        rows=[*measured, *quoted, Row("Chance", cells, "chance")],
        measure=_measure(columns, by),
        notes=notes + quoted_notes + _caveats(columns) + study.notes,
    )
    if study.layout.average and not by and len(columns) > 1:
        table = _with_average(table, columns)
    table = table.with_best_marked()
    if (apart := _shown_apart(study)) and any(_quoted_name(apart, column, by) for column in columns):
        rows = _quoted_rows(apart.percent)
        note = f"{QUOTED_MARK} Quoted from {apart.source}. Not comparable with the runs: {apart.apart}"
        return [
            table,
            Table(
                title=f"{title}, as published",
                corner=corner,
                columns=list(apart.columns),
                rows=rows,
                notes=[note],
            ),
        ]
    return [table]


def _caveats(columns: list[Column]) -> list[str]:
    groups = dict.fromkeys(group for column in columns for group in column.groups)
    return [f"{group.row} on {group.column}: {group.first.caveat}." for group in groups if group.first.caveat]


def _shown_apart(study: Study) -> Quoted | None:
    # A paper that made problems of its own has no whole dataset to fall short of.
    genuine = all(group.first.departures <= {PARTIAL} for group in study.groups)
    return study.quoted if study.quoted and study.quoted.apart and genuine else None


def _measure(columns: list[Column], by: str | None) -> str:
    splits = {group.first.split for column in columns for group in column.groups}
    if by == "split" or len(splits) > 1:
        return "Accuracy"
    return "Test accuracy" if splits == {"test"} else "Validation accuracy"


def _measured(study: Study, columns: list[Column], by: str | None) -> tuple[list[Row], list[str]]:
    statistic, rows = study.layout.statistic, []
    for name in study.rows:
        cells = []
        for column in columns:
            found = (
                parts(result, by) for group in column.groups if group.row == name for result in group.members
            )
            cells.append(
                Cell.over_seeds([100 * own[column.part] for own in found if column.part in own], statistic)
            )
        if any(cell.runs for cell in cells):
            rows.append(Row(name, cells))
    counts = {cell.runs for row in rows for cell in row.cells if cell.runs}
    summary = "median (range)" if statistic == "median" else "mean ± standard deviation"
    if len(counts - {1}) > 1:
        note = f"{summary} over n seeds"
        for row in rows:
            row.cells[:] = [
                attrs.evolve(cell, text=f"{cell.text}, n={cell.runs}") if cell.runs else cell
                for cell in row.cells
            ]
    else:
        note = "one run each" if counts == {1} else f"{summary} over {max(counts)} seeds"
        note += ", or one run where a figure stands alone" if len(counts) > 1 else ""
    return rows, [f"{_measure(columns, by)} in %: {note}.", *_scales(columns)]


def _scales(columns: list[Column]) -> list[str]:
    """A note for each provenance and scale, with the columns that have it."""
    headings: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for column in columns:
        headings[column.groups[0].first.scale].append(column.heading)
    if len(headings) == 1:
        return [f"All runs: {'; '.join(scale)}." for scale in headings]
    return [f"{', '.join(names)}: {'; '.join(scale)}." for scale, names in headings.items()]


def _comparable(groups: Sequence[Group]) -> bool:
    return not any(group.first.departures for group in groups)


def _quoted_rows(percent: Mapping[str, Sequence[float | None]]) -> list[Row]:
    """With a second decimal if the source gives one."""
    digits = 1 + any(round(100 * (figure or 0)) % 10 for row in percent.values() for figure in row)
    return [
        Row(name, [Cell.of_percent(figure, digits) for figure in row], "quoted")
        for name, row in percent.items()
    ]


def _quoted_name(quoted: Quoted, column: Column, by: str | None) -> str | None:
    """What a sweep file calls a column, whose heading may have gained a note on its scale."""
    names = (column.part, column.heading) if by else (column.groups[0].first.column,)
    return next((name for name in names if name in quoted.columns), None)


def _quoted(study: Study, columns: list[Column], by: str | None) -> tuple[list[Row], list[str]]:
    """The sweep file's figures; or, for a table that it does not cover, the recipes' own."""
    figures: defaultdict[str, dict[str, float | None]] = defaultdict(dict)
    sources: dict[str, None] = {}
    withheld = False
    for column in columns:
        found = []
        if (
            (quoted := study.quoted)
            and (name := _quoted_name(quoted, column, by))
            and (not by or len(study.columns) == 1)
        ):
            place = quoted.columns.index(name)
            found = [(row, values[place], quoted.source) for row, values in quoted.percent.items()]
            if quoted.apart or not _comparable(column.groups):
                withheld, found = True, []
        elif _comparable(column.groups):
            key = "test" if column.part == OVERALL else column.part
            for group in column.groups:
                if (own := group.first.record.get("published")) and key in own["accuracy"]:
                    # The figure is the recipe's, so it does not take the label of a variant.
                    row = group.first.run.info["name"] if group.first.varied else group.row
                    found.append((row, 100 * own["accuracy"][key], own["source"]))
            if key == "test" and (humans := column.groups[0].first.record.get("humans")):
                found.append(("Humans", 100 * humans["accuracy"], humans["source"]))
        for row, percent, source in found:
            if percent is not None:
                figures[row][column.heading] = percent
                sources[source] = None
    rows = _quoted_rows(
        {name: [own.get(column.heading) for column in columns] for name, own in figures.items()}
    )
    notes = [f"{QUOTED_MARK} Quoted, not run here: {'; '.join(sources)}."] if rows else []
    if withheld and not _shown_apart(study):
        notes.append("Quoted figures are left out where the runs are not the published experiment in full.")
    return rows, notes


def _with_average(table: Table, columns: list[Column]) -> Table:
    if len({column.groups[0].first.scale for column in columns}) > 1:
        return attrs.evolve(
            table, notes=[*table.notes, "No average: the columns differ in provenance or scale."]
        )
    rows = []
    for row in table.rows:
        values = [cell.value for cell in row.cells if cell.value is not None]
        average = Cell.of_percent(fmean(values) if len(values) == len(columns) else None)
        rows.append(attrs.evolve(row, cells=[*row.cells, average]))
    return attrs.evolve(table, columns=[*table.columns, AVERAGE], rows=rows)
