"""A table, before it takes any format."""

import statistics
from collections.abc import Sequence
from typing import Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from avrcore_lab.layout import Statistic

QUOTED_MARK = "†"


@attrs.frozen
class Cell:
    text: str = ""
    value: float | None = None
    """The number that the text shows. Accuracies are percentages."""
    spread: tuple[float, float] | None = None
    """The ends of an error bar."""
    runs: int | None = None
    best: bool = False

    @classmethod
    def of_percent(cls, percent: float | None, digits: int = 1) -> Cell:
        return cls() if percent is None else cls(f"{percent:.{digits}f}", percent)

    @classmethod
    def over_seeds(cls, values: Sequence[float], statistic: Statistic) -> Cell:
        """The mean with the sample standard deviation, or the median with the range."""
        if len(values) < 2:
            return cls(f"{values[0]:.1f}", values[0], None, 1) if values else cls()
        if statistic == "median":
            middle, low, high = statistics.median(values), min(values), max(values)
            return cls(f"{middle:.1f} ({low:.1f}–{high:.1f})", middle, (low, high), len(values))
        mean, deviation = statistics.fmean(values), statistics.stdev(values)
        return cls(f"{mean:.1f} ± {deviation:.1f}", mean, (mean - deviation, mean + deviation), len(values))


def values_of(cells: Sequence[Cell]) -> NDArray[np.float64]:
    """NaN for an empty cell."""
    return np.array([cell.value for cell in cells], float)


def ends_of(cells: Sequence[Cell]) -> NDArray[np.float64]:
    """[2, cells]: the ends of the error bars."""
    return np.array([cell.spread or (cell.value, cell.value) for cell in cells], float).T


@attrs.frozen
class Row:
    name: str
    cells: list[Cell]
    kind: Literal["measured", "quoted", "chance"] = "measured"

    @property
    def label(self) -> str:
        return f"{self.name} {QUOTED_MARK}" if self.kind == "quoted" else self.name


@attrs.frozen(kw_only=True)
class Table:
    title: str
    columns: list[str]
    rows: list[Row]
    corner: str = ""
    """What the columns' headings are values of."""
    measure: str = "Accuracy"
    """What its numbers are, for a plot's axis."""
    notes: list[str] = attrs.field(factory=list)

    @property
    def headings(self) -> list[str]:
        return [self.corner and f"{self.corner}:", *self.columns]

    def sections(self) -> list[list[Row]]:
        """The rows of each kind, which a rule separates."""
        kinds = dict.fromkeys(row.kind for row in self.rows)
        return [[row for row in self.rows if row.kind == kind] for kind in kinds]

    def with_best_marked(self) -> Table:
        """Mark the highest measured figure, as printed, of each column that has several."""
        measured = [row for row in self.rows if row.kind == "measured"]
        tops = []
        for column in zip(*(row.cells for row in measured), strict=True):
            values = [round(cell.value, 1) for cell in column if cell.value is not None]
            tops.append(max(values) if len(set(values)) > 1 else None)

        def marked(row: Row) -> Row:
            cells = [
                attrs.evolve(cell, best=cell.value is not None and round(cell.value, 1) == top)
                for cell, top in zip(row.cells, tops, strict=True)
            ]
            return attrs.evolve(row, cells=cells)

        return attrs.evolve(self, rows=[marked(row) if row.kind == "measured" else row for row in self.rows])
