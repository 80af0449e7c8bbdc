"""An encoder, a reasoner and an inference rule, joined for one format."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

import attrs
import torch
from torch import Tensor, nn

from avrcore.data.augment import Augmenter
from avrcore.errors import Misfit, UserError
from avrcore.interfaces.format import ProblemFormat
from avrcore.interfaces.network import Encoder, Features, Reasoner, Reasoning, StagedEncoder
from avrcore.interfaces.objective import InferenceRule
from avrcore.weights import within

CPU_PIXELS = 4 * 16 * 80 * 80
"""How much a CPU scores at once. The maps of a larger batch leave its cache, which halves the speed."""


class Model(nn.Module):
    """Maps uint8 panels [B, N, C, H, W] to scores [B, questions, options]."""

    def __init__(
        self,
        format: ProblemFormat,
        encoder: Encoder,
        reasoner: Reasoner,
        inference: InferenceRule,
        views: int = 1,
        augment: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.format = format
        self.encoder = encoder
        self.reasoner = reasoner
        self.inference = inference
        self.views = views
        self.augmenter = Augmenter(augment, format, encoder)
        self.frozen: list[nn.Module] = []
        for name, table in (format.tables() | inference.tables()).items():
            self.register_buffer(f"table_{name}", torch.from_numpy(table), persistent=False)

    def table(self, name: str) -> Tensor:
        """An index table by name, int64 [Q, O, V, L], on the model's device."""
        return getattr(self, f"table_{name}")

    def encode(self, panels: Tensor) -> Features:
        """Encode any number of panels a problem: [B, N, C, H, W] to maps [B, N, D, h, w]."""
        encoder, stack = self.encoder, panels.flatten(0, 1)
        if isinstance(encoder, StagedEncoder) and self._is_measured(panels):
            encoded = encoder.read(encoder.from_bytes(stack))
        else:
            encoded = encoder(stack)
        return tuple(maps.unflatten(0, panels.shape[:2]) for maps in encoded)

    def _is_measured(self, panels: Tensor) -> bool:
        """Whether these are the encoder's cached measurements, uint8 [B, N, bytes]."""
        return isinstance(self.encoder, StagedEncoder) and panels.shape[2:] == (self.encoder.measured_bytes,)

    def reason(self, features: Features, table: Tensor) -> Reasoning:
        return self.reasoner(features, table)

    def score(self, panels: Tensor) -> Tensor:
        """The inference rule's scores for the problems just as they are."""
        return self.inference(self, self.encode(panels)).float()

    def forward(self, panels: Tensor) -> Tensor:
        """The scores, averaged over the views of each problem that ``eval.views`` asks for."""
        self._check(panels)
        if self.training or not panels.is_cpu or torch.compiler.is_compiling():
            return self._mean_over_views(panels)
        parts = panels.split(max(1, CPU_PIXELS // math.prod(panels.shape[1:])))
        return torch.cat([self._mean_over_views(part) for part in parts])

    def _mean_over_views(self, panels: Tensor) -> Tensor:
        views = (self.augmenter.view(panels, index, self.views) for index in range(self.views))
        return torch.stack([self.score(view) for view in views]).mean(0)

    def features(self, panels: Tensor) -> Tensor:
        """The encoder's last map of each panel, [B, N, D, h, w]."""
        self._check(panels)
        return self.encode(panels)[-1]

    def errors(self, panels: Tensor) -> Tensor:
        """The size of each block's prediction error for each option, [B, Q, O, blocks]."""
        return self.output(panels, "errors").sum(3)

    def output(self, panels: Tensor, name: str) -> Tensor:
        """One of the reasoner's outputs, for the sequences that the inference rule answers from."""
        self._check(panels)
        rule = self.inference
        tables = [*sorted(rule.needs(rule.config, self.format).tables), *rule.tables(), "completions"]
        return self._reasoner_for(name, panels.device)(self.encode(panels), self.table(tables[0]))(name)

    def _reasoner_for(self, output: str, device: torch.device) -> Reasoner:
        """A reasoner is built to give only what its recipe reads, but the same weights may give more."""
        trained = self.reasoner
        if output in trained.setup.outputs:
            return trained
        if output in trained.outputs:
            with suppress(Misfit), torch.random.fork_rng(devices=[]):
                setup = attrs.evolve(trained.setup, outputs=trained.setup.outputs | {output})
                twin, weights = type(trained)(trained.config, setup), trained.state_dict()
                if twin.state_dict().keys() == weights.keys():
                    twin.load_state_dict(weights, assign=True)
                    return twin.to(device).train(self.training)
        raise Misfit(f"This model's reasoner gives no {output}.")

    def _check(self, panels: Tensor) -> None:
        if not isinstance(panels, Tensor):
            raise UserError("The panels must be a tensor. Pass torch.as_tensor(panels).")
        expected = (self.format.panels, *self.encoder.panel_shape)
        if panels.shape[1:] != expected and not self._is_measured(panels):
            raise UserError(
                f"The panels have the shape {tuple(panels.shape)}, but this model takes "
                f"(problems, {', '.join(map(str, expected))}). `avrcore.open_dataset(RUN)` and "
                "`avrcore.solve` bring pictures to that shape."
            )
        # Values that all lie below 1 were scaled, and would be read as black.
        if panels.dtype != torch.uint8 and not (panels.min() >= 0 and 1 < panels.max() <= 255):
            raise UserError("The panels must hold pixels from 0 to 255. Pass them as uint8, unscaled.")

    def freeze(self, parts: Sequence[str]) -> None:
        """Hold parts still, by dotted prefix. They stay in evaluation mode, so their statistics do too."""
        for name, weight in self.named_parameters():
            if within(name, parts):
                weight.requires_grad_(False)
        self.frozen = [layer for name, layer in self.named_modules() if name in parts]
        self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self.frozen:
            layer.eval()
        return self
