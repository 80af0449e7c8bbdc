"""Grouping the results that differ in nothing but their seed, under headings that tell the rest apart."""

import json
import re
from collections import defaultdict
from typing import Any

import attrs

from avrcore_lab.layout import Layout, Quoted
from avrcore_lab.report.result import Result


@attrs.define(kw_only=True, eq=False)
class Group:
    """The seeds of one experiment: one cell of a table."""

    members: list[Result]
    row: str
    column: str

    @property
    def first(self) -> Result:
        return self.members[0]


@attrs.define(kw_only=True, eq=False)
class Study:
    """The runs of one sweep, or those that belong to none."""

    title: str
    corner: str = ""
    """What the columns' headings are values of, unless they speak for themselves."""
    layout: Layout = attrs.field(factory=Layout)
    quoted: Quoted | None = None
    results: list[Result] = attrs.field(factory=list)
    groups: list[Group] = attrs.field(factory=list)
    notes: list[str] = attrs.field(factory=list)

    def column(self, name: str) -> list[Group]:
        return [group for group in self.groups if group.column == name]

    def subject(self, column: str) -> str:
        """A column's heading, in a form that makes sense away from its table."""
        return f"{self.corner}: {column}" if self.corner else column

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(group.column for group in self.groups))

    @property
    def rows(self) -> list[str]:
        return list(dict.fromkeys(group.row for group in self.groups))


def group_results(study: Study) -> None:
    """Join repeats. Whatever else shares a heading is told apart by adding the difference to it."""
    by_seed: defaultdict[str, dict[int, Result]] = defaultdict(dict)
    for result in study.results:
        key = json.dumps(
            [result.row, result.column, result.scale, result.settings], sort_keys=True, default=str
        )
        by_seed[key].setdefault(result.record["seed"], result)
    study.groups = [
        Group(members=members, row=members[0].row, column=members[0].column)
        for members in (list(seeds.values()) for seeds in by_seed.values())
    ]
    if repeated := len(study.results) - sum(map(len, by_seed.values())):
        study.notes.append(f"{repeated} run(s) repeat another's settings and seed, and are left out.")
    for peers in [study.column(name) for name in study.columns]:
        for group in peers:
            if len({peer.first.scale for peer in peers}) > 1:
                own = [
                    fact for fact in group.first.scale if any(fact not in peer.first.scale for peer in peers)
                ]
                group.column += f" ({', '.join(own) or 'full'})"
    _name_configurations(study)
    _name_datasets(study)
    cells: defaultdict[tuple[str, str], list[Group]] = defaultdict(list)
    for group in study.groups:
        cells[group.row, group.column].append(group)
    for peers in (peers for peers in cells.values() if len(peers) > 1):
        for group, difference in zip(
            peers, _differences([peer.first.settings for peer in peers]), strict=True
        ):
            group.row += f" ({difference})"


def _name_configurations(study: Study) -> None:
    """A heading must not say RAVEN of runs that saw one of its configurations."""

    def naming(heading: str, configuration: str | None) -> str:
        said = not configuration or configuration.lower() in heading.lower()
        return heading if said else f"{heading} ({configuration} only)"

    for peers in [study.column(name) for name in study.columns]:
        shared = len({group.first.lone_configuration for group in peers}) == 1
        for group in peers:
            # Headings that are a setting's values must stay numbers, to be plotted.
            if shared and not study.corner:
                group.column = naming(group.column, group.first.lone_configuration)
            elif group.column != group.first.lone_configuration:
                group.row = naming(group.row, group.first.lone_configuration)


def _name_datasets(study: Study) -> None:
    """Where a column mixes datasets, each row says which it was scored on."""

    def letters(text: str) -> str:
        return re.sub("[^a-z0-9]", "", text.lower())

    for peers in [study.column(name) for name in study.columns]:
        if len({group.first.record["dataset"] for group in peers}) > 1:
            for group in peers:
                if letters(dataset := group.first.record["dataset"]) not in letters(group.row):
                    group.row += f" (on {dataset})"


def _differences(settings: list[dict[str, Any]]) -> list[str]:
    """For each of several experiments, the settings in which they differ."""
    keys = [
        key
        for key in dict.fromkeys(key for own in settings for key in own)
        if any(own.get(key) != settings[0].get(key) for own in settings)
    ]
    # A new component brings many settings, and new settings other problems: say the least that suffices.
    for chosen in (
        [key for key in keys if key.endswith(".name")],
        [key for key in keys if key != "problems"],
        keys,
    ):
        texts = [", ".join(f"{key}={own.get(key, 'unset')}" for key in chosen) for own in settings]
        if len(set(texts)) == len(texts):
            break
    return texts
