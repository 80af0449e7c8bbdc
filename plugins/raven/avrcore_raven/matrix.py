"""Drawing one component of the nine panels, and judging what else its first eight could be read to mean."""

from collections.abc import Sequence
from random import Random
from typing import Any

import attrs

from avrcore_raven.rules import layout_rows, levels, stepped_rules, third, value_rows
from avrcore_raven.scene import ANGLES, FIELDS, SLOT, Component, Group, Rule

ANGLE_LEVELS = range(len(ANGLES))


class Plan:
    """A component with its rules: on layout, type, size and colour."""

    def __init__(
        self, component: Component, rules: Sequence[Rule], uniform: bool, shapes: tuple[int, ...]
    ) -> None:
        self.component, self.rules, self.uniform = component, rules, uniform
        self.slots = len(component.slots)
        self.levels = {field: levels(component, attribute, shapes) for attribute, field in FIELDS.items()}
        varied = not uniform and self.slots > 1
        self.individual = [field for field in self.levels if varied and rules[field].name == "Constant"]
        """The fields in which each object has a value of its own."""
        self.scattered = varied and (rules[SLOT].attribute == "Number" or rules[SLOT].name == "Arithmetic")
        """Whether each panel has new objects, so that those values are noise."""
        self.noise = self.individual if self.scattered else []

    def draw(self, rng: Random) -> list[Group]:
        """The component's objects in the nine panels."""
        rows = layout_rows(rng, self.rules[SLOT], self.slots)
        layouts = [slots for row in rows for slots in row]
        columns = []
        for field, values in self.levels.items():
            if self.rules[field].name == "Constant":
                columns.append(self._unruled(rng, layouts, values))
            else:
                chosen = [value for row in value_rows(rng, self.rules[field], values) for value in row]
                columns.append([[value] * self.slots for value in chosen])
        columns.append(self._unruled(rng, layouts, ANGLE_LEVELS))
        return [tuple(zip(*panel, strict=False)) for panel in zip(layouts, *columns, strict=True)]

    def _unruled(
        self, rng: Random, layouts: Sequence[Sequence[int]], values: Sequence[int]
    ) -> list[list[int]]:
        """For each panel, a value for each object, and perhaps some to spare."""
        if self.scattered:
            return [rng.choices(values, k=len(slots)) for slots in layouts]
        if self.uniform or self.slots == 1:
            rows = [[value] * self.slots for value in rng.choices(values, k=3)]
        else:
            rows = [rng.choices(values, k=len(slots)) for slots in layouts[::3]]
        return [row for row in rows for _ in range(3)]


@attrs.frozen
class Readings:
    """Every way to end a component's matrix that some rule supports, intended or not."""

    counts: list[int]
    places: list[set[int]]
    values: dict[int, list[int]]
    """For each field that is not noise, the levels that all the objects may share."""
    answer: Group

    @classmethod
    def of(cls, plan: Plan, groups: Sequence[Group]) -> Readings:
        answer, context = groups[8], groups[:8]
        counts, places, values = [], [{entity[SLOT] for entity in answer}], {}
        if plan.slots > 1:
            counts = endings("Number", [len(group) for group in context])
            counts += [len(answer)] * (plan.rules[SLOT].attribute == "Number")
            places += endings(
                "Position", [{entity[SLOT] for entity in group} for group in context], plan.slots
            )
        for attribute, field in FIELDS.items():
            if field not in plan.noise:
                values[field] = endings(attribute, [group[0][field] for group in context])
                if len({entity[field] for entity in answer}) == 1:
                    values[field].append(answer[0][field])
        return cls(counts, places, values, answer)

    def accept(self, group: Group) -> bool:
        if group is self.answer:
            return True
        if len(group) not in self.counts and {entity[SLOT] for entity in group} not in self.places:
            return False
        for field, shared in self.values.items():
            found = _sorted(group, field)
            # Objects that merely trade values cannot be told from the answer's once they have moved.
            if not (found[0] == found[-1] and found[0] in shared) and found != _sorted(self.answer, field):
                return False
        return True


def noise_shows(plan: Plan, groups: Sequence[Group]) -> bool:
    """Whether every field that is noise looks like it: mixed within a panel, and changing along that row."""
    return all(
        any(
            any(found[0] != found[-1] for found in row) and row.count(row[0]) < len(row)
            for row in (
                [_sorted(group, field) for group in groups[start:stop]] for start, stop in _CONTEXT_ROWS
            )
        )
        for field in plan.noise
    )


_CONTEXT_ROWS = ((0, 3), (3, 6), (6, 8))


def _sorted(group: Group, field: int) -> list[int]:
    return sorted([entity[field] for entity in group])


def endings(attribute: str, seen: Sequence[Any], slots: int = 0) -> list[Any]:
    """The ninth value under each stepped rule that the first two rows follow."""
    a, b, c, d, e, f, g, h = seen
    return [
        third(rule, g, h, slots)
        for rule in stepped_rules(attribute)
        if third(rule, a, b, slots) == c and third(rule, d, e, slots) == f
    ]
