from .api import evaluate, load, open_dataset, run, solve
from .config import ObjectiveChoice
from .errors import Misfit, UserError, suggest
from .formats import Matrix, TwoSets
from .hooks import hookimpl
from .interfaces.dataset import Dataset, Limit, Problem, Source, Tags
from .interfaces.format import ProblemFormat, Table
from .interfaces.network import (
    Encoder,
    Features,
    Reason,
    Reasoner,
    ReasonerSetup,
    Reasoning,
    Shape,
    StagedEncoder,
)
from .interfaces.objective import (
    Batch,
    CompletionLoss,
    InferenceRule,
    Needs,
    Objective,
    ObjectiveSetup,
    WrappingObjective,
    total_loss,
)
from .model import Model
from .registering import register
from .solvers import Question, score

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
