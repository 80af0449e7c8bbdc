"""What kind of puzzle a stack of panels is."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from avrcore.errors import Misfit

Table = NDArray[np.int64]


class ProblemFormat(ABC):
    """The geometry of a puzzle, and the sequences of panels that methods read from it.

    The context panels come first in a problem, then the candidates or queries.
    """

    @property
    @abstractmethod
    def context(self) -> int:
        """The number of context panels."""

    @property
    @abstractmethod
    def layout(self) -> list[tuple[float, float]]:
        """The (row, column) at which each panel is drawn, in panel widths."""

    @property
    def blanks(self) -> list[tuple[float, float]]:
        """Where a question mark is drawn, for a panel that is missing."""
        return []

    @abstractmethod
    def tables(self) -> dict[str, Table]:
        """Panel indices shaped [questions, options, readings, length], by name.

        ``completions`` is required: it gives the number of questions and options. The label-free methods
        of the PredRNet paper also want ``intact`` and ``broken``, whose first two axes only enumerate
        sequences, and ``probes``.
        """

    @cached_property
    def panels(self) -> int:
        return len(self.layout)

    @cached_property
    def questions(self) -> int:
        return self.tables()["completions"].shape[0]

    @cached_property
    def options(self) -> int:
        return self.tables()["completions"].shape[1]

    @property
    def has_candidates(self) -> bool:
        """Whether option i is simply the panel at ``context + i``."""
        return self.questions == 1 and self.panels == self.context + self.options

    @property
    def unlabelled(self) -> int:
        """How many leading panels a label-free objective may see. A query's place may be its label."""
        return self.panels if self.has_candidates else self.context

    @property
    def picture_names(self) -> list[str]:
        """Each panel's file, without its suffix, in a folder of pictures that holds one problem."""
        context = [f"context_{index}" for index in range(self.context)]
        return context + [f"choice_{index}" for index in range(self.panels - self.context)]

    def in_standard_order(self, context: list[int]) -> list[int]:
        """Sort numbers that stand for the context's panels, as far as their order means nothing."""
        return context

    def option_name(self, option: int) -> str:
        """What to call an option on screen."""
        return f"choice {option}"

    def one_question(self, question: int) -> tuple[ProblemFormat, list[int]]:
        """The format of a question that is asked alone, and the panels that it has."""
        if self.questions > 1:
            raise Misfit(f"The format {self} cannot ask its questions one at a time. Give it `one_question`.")
        return self, list(range(self.panels))
