"""The two halves of a network.

Axes: B problems, N panels, Q questions, O options, V readings of an option, L panels in a sequence.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import attrs
import torch
from torch import Tensor, nn

from avrcore.interfaces.format import ProblemFormat

Features = tuple[Tensor, ...]
"""One or more maps for every panel, each [B, N, D, h, w], finest first. Most reasoners read the last."""
Shape = tuple[int, int, int]


class Network(nn.Module):
    """What encoders and reasoners have in common."""

    @attrs.frozen(kw_only=True)
    class Config:
        pass

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    def load_pretrained(self) -> None:
        """Fetch outside weights. It is called only when training starts afresh, never to load a run."""


class Encoder(Network):
    """Turns each panel, alone, into feature maps. It owns its pixel normalisation."""

    shapes: tuple[Shape, ...]
    """The (D, h, w) of each map, which the constructor must set."""
    channel_names: Sequence[str] = ()
    """What each channel of the last map measures, if that is known. Explanations use these words."""
    eager: ClassVar[bool] = False
    """Whether it reads values on the host or has shapes that vary. It then runs as `Needs.eager` says."""

    def __init__(self, config: Any, channels: int, size: int) -> None:
        super().__init__(config)
        self.panel_shape: Shape = (channels, size, size)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """Map [M, C, H, W], uint8 or float but always from 0 to 255, to maps [M, D, h, w]."""
        raise NotImplementedError


class StagedEncoder(Encoder):
    """An encoder whose first stage learns nothing, so that its output can be cached in place of the pixels.

    `measure` is then called by the packer's workers, on the CPU, and training calls only `read`.
    """

    measured_shape: tuple[int, ...]
    """Of one panel's measurements, which the constructor must set."""
    measured_dtype: ClassVar[torch.dtype] = torch.float32
    first_stage_weights: ClassVar[str | None] = None
    """The submodule that `measure` runs, if any. The stage is fixed only while ``train.freeze`` holds it."""
    reflections: ClassVar[tuple[str, ...]] = ()
    """Those of ``mirror``, ``flip`` and ``transpose`` that `reflect` can apply."""

    @property
    def first_stage_key(self) -> object:
        """The settings that `measure` depends on. Runs that differ only in others share their cache."""
        return self.config

    def measure(self, pixels: Tensor) -> Tensor:
        """Map panels [M, C, H, W] to [M, *measured_shape], each by itself."""
        raise NotImplementedError

    def read(self, measures: Tensor) -> tuple[Tensor, ...]:
        """Map measurements to maps [M, D, h, w]."""
        raise NotImplementedError

    def reflect(self, measures: Tensor, name: str) -> Tensor:
        """The measurements that the panels would have after the augmentation of that name."""
        raise NotImplementedError

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return self.read(self.measure(pixels))

    @property
    def measured_bytes(self) -> int:
        return math.prod(self.measured_shape) * self.measured_dtype.itemsize

    def to_bytes(self, measures: Tensor) -> Tensor:
        """Measurements as the cache and a batch hold them: uint8 [M, measured_bytes]."""
        return measures.to(self.measured_dtype).flatten(1).contiguous().view(torch.uint8)

    def from_bytes(self, stored: Tensor) -> Tensor:
        return stored.contiguous().view(self.measured_dtype).unflatten(1, self.measured_shape)


@attrs.frozen(kw_only=True)
class ReasonerSetup:
    """What the other components decide for a reasoner."""

    format: ProblemFormat
    shapes: tuple[Shape, ...]
    """The encoder's maps."""
    length: int
    """L of every table that it will be given."""
    outputs: frozenset[str]
    """The outputs that will be read. Layers that serve no other purpose need not be built."""
    tables: frozenset[str] = frozenset({"completions"})
    """The format's tables that it will be given. Objectives may also build their own."""
    rule_bits: int = 0


@dataclass(frozen=True, eq=False)
class Reasoning:
    """A reasoner's outputs for one table."""

    scores: Tensor | None = None
    """[B, Q, O, V] logits; higher means that the sequence is more likely right."""
    errors: Tensor | None = None
    """[B, Q, O, V, blocks], the size of each block's prediction error."""
    feature: Tensor | None = None
    """[B, Q, O, feature_size], what the classifier reads."""
    extras: Mapping[str, Tensor] | None = None
    """Outputs with other names, for the objectives that ask for them."""

    @classmethod
    def of(cls, outputs: Mapping[str, Tensor]) -> Reasoning:
        """From outputs by name. Those that are not fields become extras."""
        extras = dict(outputs)
        return cls(
            extras.pop("scores", None), extras.pop("errors", None), extras.pop("feature", None), extras
        )

    def items(self) -> list[tuple[str, Tensor]]:
        """The outputs that are present, with their names."""
        named = {"scores": self.scores, "errors": self.errors, "feature": self.feature, **(self.extras or {})}
        return [(name, value) for name, value in named.items() if value is not None]

    def __call__(self, output: str) -> Tensor:
        """An output that was asked for in `Needs.outputs`, and so is present."""
        if (value := dict(self.items()).get(output)) is None:
            raise LookupError(f"the reasoner gave no {output!r}: declare it in Needs.outputs")
        return value

    def option_scores(self) -> Tensor:
        """The logits [B, Q, O] in fp32, summed over each option's readings."""
        return self("scores").float().sum(3)


class Reason(NamedTuple):
    """A relation that spoke for an option."""

    subject: str
    """What was measured, such as "size of the inner shapes"."""
    values: list[str]
    """Its value in each panel of the option's sequence."""
    relation: str
    share: float
    """Of all that put the option ahead of the others, from 0 to 1."""


class Reasoner(Network):
    """Judges sequences of panels. It may compare a question's options, but never sees another question.

    The constructor raises `Misfit` for a setup that it cannot serve.
    """

    outputs: ClassVar[frozenset[str]] = frozenset({"scores"})
    """What it can give: fields of `Reasoning`, or keys of its extras."""
    feature_size: int = 0

    def __init__(self, config: Any, setup: ReasonerSetup) -> None:
        super().__init__(config)
        self.setup = setup

    def forward(self, features: Features, table: Tensor) -> Reasoning:
        """Judge the sequences that `table`, int64 [Q, O, V, L] on the features' device, lists.

        The options of a question may or may not share their first L − 1 panels: see `shares_context`.
        """
        raise NotImplementedError

    def reasons(self, features: Features, table: Tensor, option: int, names: Sequence[str]) -> list[Reason]:
        """Why it favours an option of one problem's first question, the weightiest first, if it can say.

        `names` are the encoder's `channel_names`.
        """
        return []

    @property
    def shares_context(self) -> bool:
        """Whether, in each of the format's tables that it is given, options differ in the last panel only."""
        tables = self.setup.format.tables()
        return bool(self.setup.tables) and all(
            (tables[name][:, :1, :, :-1] == tables[name][..., :-1]).all() for name in self.setup.tables
        )
