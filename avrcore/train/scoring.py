"""Running a model over a split."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from avrcore import hardware
from avrcore.console import progress
from avrcore.data.feed import Feed, Indices
from avrcore.data.pack import Pack
from avrcore.metrics import require_finite
from avrcore.model import Model
from avrcore.settings import Recipe
from avrcore.train.graphs import Replayed

Scores = NDArray[np.float32]

PIXELS_AT_ONCE = {"cuda": 256 * 16 * 80 * 80, "cpu": 8 * 16 * 80 * 80}
"""A GPU wants work for all its cores; a CPU is fastest while the maps stay in its cache."""


class Scorer:
    """Scores problems with one model, whose weights may change in place between calls."""

    def __init__(
        self,
        model: Model,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        batch_size: int | None = None,
        *,
        graphs: bool = False,
    ) -> None:
        self.model, self.device, self.dtype = model, device, dtype
        self.batch_size = batch_size
        self.may_shrink = batch_size is None and device.type == "cuda"
        self.graphs = graphs and device.type == "cuda"
        self._replayed: Replayed[Tensor] | None = None

    def _score(self, panels: Tensor) -> Tensor:
        with hardware.autocast(self.device, self.dtype):
            return self.model(panels)

    def __call__(self, feed: Feed, label: str = "Scoring") -> Scores:
        """Scores [problems, Q, O]. Under torchrun, each process scores its share and all get the whole."""
        share = np.array_split(np.arange(len(feed.pack)), hardware.world_size())[hardware.rank()]
        training = self.model.training
        self.model.eval()
        with (
            torch.no_grad(),
            hardware.cudnn(tune=self.graphs, exact=self.dtype == torch.float32),
            hardware.memory_advice("eval.batch_size"),
        ):
            scores = self._in_batches_that_fit(feed, share, label)
        self.model.train(training)
        return np.concatenate(hardware.gather(scores.cpu().numpy()))

    def _in_batches_that_fit(self, feed: Feed, share: Indices, label: str) -> Tensor:
        size = self.batch_size or max(1, PIXELS_AT_ONCE[self.device.type] // math.prod(feed.pack.shape))
        while True:
            self.batch_size = size
            try:
                return self._in_batches(feed, share, size, label)
            except RuntimeError as error:
                if not (self.may_shrink and size > 1 and hardware.is_out_of_memory(error)):
                    raise
            size, self._replayed = size // 2, None

    def _in_batches(self, feed: Feed, share: Indices, size: int, label: str) -> Tensor:
        batches = [share[start : start + size] for start in range(0, len(share), size)]
        if self.graphs and batches:
            batches[-1] = np.resize(batches[-1], size)  # a graph has one shape
            self._replayed = self._replayed or Replayed(self._score)
        parts = [torch.empty(0, self.model.format.questions, self.model.format.options, device=self.device)]
        with progress(label, len(share)) as advance:
            for panels, _ in feed.batches(batches):
                parts.append((self._replayed or self._score)(panels).clone())
                advance(len(panels))
        return torch.cat(parts)[: len(share)]


def score_splits(
    model: Model, recipe: Recipe, packs: Mapping[str, Pack], device: torch.device
) -> dict[str, Scores]:
    scorer = Scorer(
        model, device, hardware.choose_dtype(recipe.eval.precision, device), recipe.eval.batch_size
    )
    return {
        split: require_finite(scorer(Feed(pack, device, "disk"), f"Scoring {split}"), f"the {split} split")
        for split, pack in packs.items()
    }
