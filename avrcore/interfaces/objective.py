"""How a network is trained, and how it answers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from avrcore.config import ObjectiveChoice
from avrcore.interfaces.dataset import Tags
from avrcore.interfaces.format import ProblemFormat
from avrcore.interfaces.network import Features, Reasoner, Reasoning, Shape
lazy from avrcore.model import Model


def _names(names: Iterable[str]) -> frozenset[str]:
    # As a converter, the generic `frozenset` itself makes mypy refuse every set of strings.
    return frozenset(names)


@attrs.frozen(kw_only=True)
class Needs:
    """What an objective or inference rule asks of the other components. It is checked before data is read."""

    tables: frozenset[str] = attrs.field(default=frozenset(), converter=_names)
    """The format's tables that it reads. They must be of one length."""
    length: int | None = None
    """The length of the sequences in any tables of its own making."""
    outputs: frozenset[str] = attrs.field(default=frozenset(), converter=_names)
    """The reasoner's outputs that it reads."""
    reasoner: type[Reasoner] = Reasoner
    """The class of reasoner whose own methods it calls."""
    labels: bool = False
    """Whether it trains on answers. Without them it is not handed Bongard queries either."""
    rules: bool = False
    """Whether it trains on `Batch.rules`."""
    progress: bool = False
    """Whether it reads `Batch.progress`. Its run cannot be extended, as every step depends on the length."""
    pixels: bool = True
    """False if an objective hands `Batch.panels` to `Model.encode` and reads no pixel itself. The panels
    may then be a `StagedEncoder`'s cached measurements."""
    eager: bool = False
    """Asks for plain modules on one device, by default in fp32: no compiler, CUDA graph or recomputing."""


class Batch(NamedTuple):
    """Training problems on the device, already augmented."""

    panels: Tensor
    """uint8 [B, N, C, H, W]. Without `Needs.labels`, N is the format's ``unlabelled``. Without
    `Needs.pixels`, it may be [B, N, bytes]."""
    answers: Tensor | None = None
    """int64 [B, Q], with `Needs.labels`."""
    rules: Tensor | None = None
    """float [B, rule_bits], with `Needs.rules`."""
    progress: Tensor | None = None
    """A scalar that goes from 0 to 1 over the run."""


def total_loss(terms: Mapping[str, Tensor]) -> Tensor:
    """What is minimised, of the terms that an `Objective` gives."""
    return torch.stack([term.float() for name, term in terms.items() if not name.startswith("stat/")]).sum()


@attrs.frozen(kw_only=True)
class ObjectiveSetup:
    """What an objective must know to build heads of its own."""

    format: ProblemFormat
    channels: int
    size: int
    shapes: tuple[Shape, ...]
    feature_size: int
    rule_bits: int = 0


class Objective(nn.Module):
    """A loss. Its own parameters, if any, train with the model and are dropped afterwards.

    With ``train.graphs`` a step is recorded once and replayed. So `forward` must draw random numbers with
    torch on the device, keep shapes fixed, and neither read a tensor's value nor copy one from the host: keep
    constants in buffers.
    """

    @attrs.frozen(kw_only=True)
    class Config:
        pass

    adaptation_size: int = 0
    """Training problems that `adapt` wants before each evaluation; 0 for no adaptation."""

    @classmethod
    def needs(cls, config: Any, format: ProblemFormat) -> Needs:
        """Declare what it reads, or raise `Misfit` for a format that it cannot train on."""
        raise NotImplementedError

    def __init__(self, config: Any, setup: ObjectiveSetup) -> None:
        super().__init__()
        self.config = config
        self.setup = setup

    def forward(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        """Named scalars. Their sum is minimised, less those named ``stat/…``, which are only logged."""
        raise NotImplementedError

    def sample(self, tags: Sequence[Tags], batch_size: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """One epoch's batches, as indices [steps, B] of training problems. Every epoch has the same shape.

        The default shuffles, and leaves the few problems that fill no batch to ``train.partial_batch``.
        """
        batch_size = min(batch_size, len(tags))
        return rng.permutation(len(tags))[: len(tags) // batch_size * batch_size].reshape(-1, batch_size)

    def adapt(self, model: Model, batch: Batch) -> None:
        """Change a copy of the model, which is then evaluated in the original's place."""


class CompletionLoss(Objective):
    """A loss on the reasoner's outputs for the ``completions`` table, and on nothing else of the model.

    An objective that wraps one may judge several batches in one pass, and hand `terms` each part.
    """

    @classmethod
    def needs(cls, config: Any, format: ProblemFormat) -> Needs:
        own_pass = cls.forward is not CompletionLoss.forward
        return Needs(tables={"completions"}, outputs={"scores"}, labels=True, pixels=own_pass)

    def forward(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        return self.terms(model.reason(model.encode(batch.panels), model.table("completions")), batch)

    def terms(self, reasoning: Reasoning, batch: Batch) -> dict[str, Tensor]:
        """Named scalars, as `Objective.forward` gives."""
        raise NotImplementedError


class WrappingObjective(Objective):
    """Builds on the objective that its ``base`` setting names. What it does not override is the base's."""

    @attrs.frozen(kw_only=True)
    class Config:
        base: ObjectiveChoice
        """The objective to build on."""

    @classmethod
    def needs(cls, config: Any, format: ProblemFormat) -> Needs:
        return attrs.evolve(config.base.type.needs(config.base.config, format), pixels=True)

    def __init__(self, config: Any, setup: ObjectiveSetup) -> None:
        super().__init__(config, setup)
        self.base: Objective = config.base.build(setup)
        self.adaptation_size = self.base.adaptation_size

    def sample(self, tags: Sequence[Tags], batch_size: int, rng: np.random.Generator) -> NDArray[np.int64]:
        return self.base.sample(tags, batch_size, rng)

    def adapt(self, model: Model, batch: Batch) -> None:
        self.base.adapt(model, batch)


class InferenceRule:
    """Turns a reasoner's outputs into a score for every option."""

    @attrs.frozen(kw_only=True)
    class Config:
        pass

    @classmethod
    def needs(cls, config: Any, format: ProblemFormat) -> Needs:
        """Declare what it reads, or raise `Misfit` for a format that it cannot answer."""
        raise NotImplementedError

    def __init__(self, config: Any, format: ProblemFormat) -> None:
        self.config = config
        self.format = format

    def tables(self) -> dict[str, NDArray[np.int64]]:
        """Tables of its own making, which `Model.table` then holds on the device beside the format's."""
        return {}

    def __call__(self, model: Model, features: Features) -> Tensor:
        """Scores [B, Q, O]; higher is better. `Objective`'s rules for CUDA hold here too."""
        raise NotImplementedError
