"""MAML (Finn et al., 2017) on episodes of problems that share their rules: the paper's Table 5."""

from collections import defaultdict
from collections.abc import Sequence

import attrs
import numpy as np
import torch
from attrs.validators import ge, gt, le
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import functional_call

from avrcore import (
    Batch,
    Model,
    Needs,
    Objective,
    ObjectiveChoice,
    ObjectiveSetup,
    ProblemFormat,
    Tags,
    UserError,
    WrappingObjective,
    total_loss,
)
from avrcore_analogy.analogy import refuse_adapting_base

Named = dict[str, Tensor]


class Learner(nn.Module):
    """A model with its objective, as the one module whose weights `functional_call` replaces."""

    def __init__(self, model: Model, objective: Objective) -> None:
        super().__init__()
        self.model, self.objective = model, objective

    def forward(self, batch: Batch) -> Named:
        return self.objective(self.model, batch)


def _part(batch: Batch, start: int, stop: int) -> Batch:
    answers, rules = (
        None if values is None else values[start:stop] for values in (batch.answers, batch.rules)
    )
    return Batch(batch.panels[start:stop], answers, rules, batch.progress)


class Maml(WrappingObjective):
    """Learns weights that one gradient step adapts to a few tasks. ``train.batch_size`` counts episodes.

    An episode is `shots` support problems from each of `ways` tasks, followed by one more problem from each.
    """

    @attrs.frozen(kw_only=True)
    class Config:
        base: ObjectiveChoice = attrs.field(factory=lambda: ObjectiveChoice.of("nce"))
        """The loss of both the inner and the outer step."""
        ways: int = attrs.field(default=2, validator=[ge(1), le(64)])
        """Tasks in an episode, the paper's N."""
        shots: int = attrs.field(default=1, validator=[ge(1), le(64)])
        """Support problems for each task, the paper's K."""
        inner_lr: float = attrs.field(default=0.1, validator=[gt(0), le(100)])
        """The size of the inner step."""
        batches: int = attrs.field(default=100, validator=[ge(1), le(10_000)])
        """Batches of episodes in an epoch."""

    @classmethod
    def needs(cls, config: Config, format: ProblemFormat) -> Needs:
        return attrs.evolve(super().needs(config, format), eager=True)

    def __init__(self, config: Config, setup: ObjectiveSetup) -> None:
        super().__init__(config, setup)
        refuse_adapting_base(self)
        self.adaptation_size = config.ways * config.shots

    def sample(self, tags: Sequence[Tags], batch_size: int, rng: np.random.Generator) -> NDArray[np.int64]:
        batches = self.config.batches
        return self.episodes(tags, batches * batch_size, rng, "training").reshape(batches, -1)

    def episodes(
        self, tags: Sequence[Tags], count: int, rng: np.random.Generator, split: str
    ) -> NDArray[np.int64]:
        """Indices [count, (shots + 1) · ways] of different problems. An episode's supports come first."""
        ways, shots = self.config.ways, self.config.shots
        by_task = defaultdict(list)
        for index, facts in enumerate(tags):
            if "task" in facts:
                by_task[str(facts["task"])].append(index)
        if not by_task:
            raise UserError(
                f"objective 'maml' groups problems by their rules, which these {split} problems do not "
                "record. Use files with their metadata, or another objective."
            )
        tasks = [np.array(problems) for problems in by_task.values() if len(problems) > shots]
        if len(tasks) < ways:
            raise UserError(
                f"objective.ways: an episode needs {ways} tasks with {shots + 1} {split} problems each, and "
                f"there are {len(tasks)}. Lower objective.ways or objective.shots, or use more problems."
            )
        episodes = np.empty((count, shots + 1, ways), np.int64)
        for episode in episodes:
            for way, task in enumerate(rng.choice(len(tasks), ways, replace=False)):
                episode[:, way] = rng.choice(tasks[task], shots + 1, replace=False)
        return episodes.reshape(count, -1)

    def forward(self, model: Model, batch: Batch) -> Named:
        learner, length = Learner(model, self.base), self.adaptation_size + self.config.ways
        episodes = []
        for start in range(0, len(batch.panels), length):
            middle = start + self.adaptation_size
            adapted = self._stepped(learner, _part(batch, start, middle), second_order=True)
            episodes.append(functional_call(learner, adapted, (_part(batch, middle, start + length),)))
        return {name: torch.stack([terms[name] for terms in episodes]).mean() for name in episodes[0]}

    def adapt(self, model: Model, batch: Batch) -> None:
        adapted = self._stepped(Learner(model, self.base), batch, second_order=False)
        with torch.no_grad():
            for name, weight in model.named_parameters("model"):
                weight.copy_(adapted.get(name, weight))

    def _stepped(self, learner: Learner, support: Batch, *, second_order: bool) -> Named:
        """The weights that the loss depends on, after one gradient step."""
        weights = {name: weight for name, weight in learner.named_parameters() if weight.requires_grad}
        # The running statistics are left to the passes with adapted weights, which is how they are used.
        buffers = {name: buffer.clone() for name, buffer in learner.named_buffers()}
        with torch.enable_grad():
            loss = total_loss(functional_call(learner, buffers, (support,)))
            gradients = torch.autograd.grad(
                loss, list(weights.values()), create_graph=second_order, allow_unused=True
            )
        return {
            name: weight.add(gradient, alpha=-self.config.inner_lr)
            for (name, weight), gradient in zip(weights.items(), gradients, strict=True)
            if gradient is not None
        }
