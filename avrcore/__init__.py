"""A plugin framework for abstract visual reasoning.

Each name loads on first use, so the package itself imports no torch.
"""

lazy from avrcore.api import evaluate, load, open_dataset, run, solve
lazy from avrcore.config import ObjectiveChoice
lazy from avrcore.errors import Misfit, UserError, suggest
lazy from avrcore.formats import Matrix, TwoSets
lazy from avrcore.hooks import hookimpl
lazy from avrcore.interfaces.dataset import Dataset, Limit, Problem, Source, Tags
lazy from avrcore.interfaces.format import ProblemFormat, Table
lazy from avrcore.interfaces.network import (
    Encoder,
    Features,
    Reason,
    Reasoner,
    ReasonerSetup,
    Reasoning,
    Shape,
    StagedEncoder,
)
lazy from avrcore.interfaces.objective import (
    Batch,
    CompletionLoss,
    InferenceRule,
    Needs,
    Objective,
    ObjectiveSetup,
    WrappingObjective,
    total_loss,
)
lazy from avrcore.model import Model
lazy from avrcore.registering import register
lazy from avrcore.solvers import Question, score

__all__ = [
    "Batch",
    "CompletionLoss",
    "Dataset",
    "Encoder",
    "Features",
    "InferenceRule",
    "Limit",
    "Matrix",
    "Misfit",
    "Model",
    "Needs",
    "Objective",
    "ObjectiveChoice",
    "ObjectiveSetup",
    "Problem",
    "ProblemFormat",
    "Question",
    "Reason",
    "Reasoner",
    "ReasonerSetup",
    "Reasoning",
    "Shape",
    "Source",
    "StagedEncoder",
    "Table",
    "Tags",
    "TwoSets",
    "UserError",
    "WrappingObjective",
    "evaluate",
    "hookimpl",
    "load",
    "open_dataset",
    "register",
    "run",
    "score",
    "solve",
    "suggest",
    "total_loss",
]
