"""The tables of a recipe."""

from typing import Literal

import attrs
from attrs.validators import deep_mapping, ge, instance_of, le, lt, optional

from avrcore.config import (
    DatasetChoice,
    EncoderChoice,
    InferenceChoice,
    ObjectiveChoice,
    OptimizerChoice,
    ReasonerChoice,
    RunPath,
)

Precision = Literal["auto", "fp32", "bf16", "fp16"]

MAX_BATCH = 65_536
SPEED_ONLY = (
    "train.callbacks",
    "train.compile",
    "train.graphs",
    "train.recompute",
    "train.residence",
    "train.save_seconds",
    "eval.batch_size",
)
"""Settings that may change when a run resumes."""


@attrs.frozen(kw_only=True)
class Train:
    epochs: int = attrs.field(default=100, validator=[ge(0), le(1_000_000)])
    """Passes over the training split. With 0, the model is scored as it starts, and needs no such split."""
    batch_size: int = attrs.field(default=128, validator=[ge(1), le(MAX_BATCH)])
    """Problems in a step, over all devices."""
    partial_batch: bool = False
    """End each epoch with a smaller batch, of the problems left over. Otherwise they sit that epoch out."""
    seed: int = attrs.field(default=12345, validator=ge(0))
    """Seeds the weights, the order of problems, augmentation and dropout."""
    augment: tuple[str, ...] = ()
    """Augmentations, in order. The dataset must declare each one safe."""
    unsafe_augment: tuple[str, ...] = ()
    """Augmentations to apply although they may make answers untrue, as some papers did."""
    average: float = attrs.field(default=0.0, validator=[ge(0), lt(1)])
    """The decay a step of a moving average of the weights, which is then evaluated and kept. 0 is off."""
    init: RunPath | None = None
    """Another run's folder, or a ``pretrained/...`` name, whose best weights to start from."""
    init_parts: tuple[str, ...] = ()
    """Load only these parts from ``init``, by dotted prefix, such as ``encoder``. The default is all."""
    freeze: tuple[str, ...] = ()
    """Parts to hold still, by dotted prefix. They run as in evaluation, so their statistics stay too."""
    callbacks: tuple[str, ...] = ()
    """Callbacks that hear of each epoch and of the results, by name."""
    snapshots: bool = False
    """Also keep the weights of every evaluated epoch, in ``epochs/``."""
    precision: Precision = "auto"
    """``auto`` is bf16 where the hardware has instructions for it, else fp32. ``fp16`` scales the loss, for
    cards without bf16. It has not been run on a GPU yet."""
    recompute: bool = False
    """Run each block again in the backward pass, to save memory with the same results. A GPU that is too
    small for the plain step turns it on."""
    pieces: int = attrs.field(default=1, validator=[ge(1), le(MAX_BATCH)])
    """Add up the gradient over this many pieces of each batch. Batch norm then sees one piece at a time. A
    GPU on which recomputing is not enough raises it."""
    graphs: bool = False
    """On CUDA, record a step once and replay it. It has not been run on a GPU yet."""
    compile: bool = False
    """Use ``torch.compile``, which only a long run repays. It has not been run on a GPU yet."""
    residence: Literal["auto", "device", "disk"] = "auto"
    """Where the pixels are kept. ``auto`` is the GPU if they fit in half of what a step leaves free."""
    save_seconds: float = attrs.field(default=120.0, validator=ge(0))
    """How often the training state is saved within an epoch."""

    def __attrs_post_init__(self) -> None:
        if self.init_parts and not self.init:
            raise ValueError("'init_parts' needs train.init, the run to load them from")


@attrs.frozen(kw_only=True)
class Eval:
    every: int = attrs.field(default=1, validator=ge(1))
    """Validate after every so many epochs, and after the last."""
    val_limit: int | None = attrs.field(default=None, validator=optional(ge(1)))
    """Validate on a fixed sample of this many problems from each validation split."""
    test: bool = True
    """Score the test split at the end. Turn it off while tuning."""
    views: int = attrs.field(default=1, validator=[ge(1), le(256)])
    """Average the scores over this many fixed views of each problem."""
    augment: tuple[str, ...] = ()
    """The augmentations that make the views."""
    precision: Precision = "fp32"
    """The precision of all scores, in validation and in the test."""
    batch_size: int | None = attrs.field(default=None, validator=optional([ge(1), le(MAX_BATCH)]))
    """Problems scored at once. The default suits the device, its free memory and the panels' size."""

    def __attrs_post_init__(self) -> None:
        if self.views > 1 and not self.augment:
            raise ValueError('several views need eval.augment, such as ["mirror"]')


@attrs.frozen(kw_only=True)
class Published:
    source: str
    """The paper and its table."""
    accuracy: dict[str, float] = attrs.field(
        validator=deep_mapping(instance_of(str), attrs.validators.and_(ge(0), le(1)))
    )
    """Fractions, by split (``test``, ``test_ff``) or by a tag's value (``Center``)."""
    train_limit: int | None = None
    """The number of training problems, for a figure that did not use them all."""


@attrs.frozen(kw_only=True)
class Recipe:
    data: DatasetChoice
    encoder: EncoderChoice
    reasoner: ReasonerChoice
    objective: ObjectiveChoice
    inference: InferenceChoice
    optimizer: OptimizerChoice = attrs.field(factory=lambda: OptimizerChoice.of("adam"))
    train: Train = Train()
    eval: Eval = Eval()
    published: Published | None = None
