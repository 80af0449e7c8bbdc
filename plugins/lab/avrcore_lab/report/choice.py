"""Choosing among a sweep's settings on validation, so that only the winner's test accuracy is shown."""

from collections import defaultdict
from typing import Any, NamedTuple

from avrcore_lab.report.study import Group, Study
from avrcore_lab.report.table import Cell, Row, Table


class Winner(NamedTuple):
    contest: str
    """The labels that its rivals share."""
    candidate: str
    val: Cell
    test: Cell
    tied: bool


def winners(study: Study) -> list[Winner]:
    def over_seeds(records: list[dict[str, Any]], split: str) -> Cell:
        values = [
            100 * record["accuracy"][split] for record in records if split in record.get("accuracy", ())
        ]
        return Cell.over_seeds(values, study.layout.statistic)

    # A run that is scored on other data is still chosen by its own validation problems.
    vals = {
        group: over_seeds([result.run.results or {} for result in group.members], "val")
        for group in study.groups
        if group.first.candidate
    }
    contests: defaultdict[str, list[Group]] = defaultdict(list)
    for group in (group for group, val in vals.items() if val.runs):
        first = group.first
        # Whatever a heading gained, such as "(scaled down)", marks runs that are no rivals of the others.
        gained = group.column.removeprefix(first.column)
        contests[first.contest + (f", on {first.column}" if first.is_transfer else "") + gained].append(group)
    found = []
    for contest, rivals in contests.items():
        best = max(round(vals[group].value or 0, 9) for group in rivals)
        group, *equals = (group for group in rivals if round(vals[group].value or 0, 9) == best)
        candidate = group.first.candidate + group.row.removeprefix(group.first.row)
        test = over_seeds([result.record for result in group.members], "test")
        found.append(Winner(contest, candidate, vals[group], test, bool(equals)))
    return found


def choice_tables(study: Study) -> list[Table]:
    """One table, or none for a study that chooses nothing."""
    if not (found := winners(study)):
        return []
    rows = [
        Row(one.contest, [Cell(one.candidate + (" (first of a tie)" if one.tied else "")), one.val, one.test])
        for one in found
    ]
    note = f"Accuracy in % of the settings with the best {study.layout.statistic} on validation."
    title = f"{study.title}: chosen on validation"
    return [
        Table(title=title, columns=["Chosen", "Validation", "Test"], rows=rows, notes=[note, *study.notes])
    ]
