"""One training step: augment, forward, backward, update. Only in fp16 does it wait for the device."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from avrcore import hardware
from avrcore.assembly import Parts
from avrcore.console import say
from avrcore.data.augment import Augmenter
from avrcore.data.pack import Pack
from avrcore.errors import UserError
from avrcore.interfaces.objective import Batch, total_loss
from avrcore.settings import Recipe
from avrcore.train.graphs import Replayed
from avrcore.train.memory import Plan, first_that_fits, recomputing
from avrcore.train.optimizers import Optimizer


class Loss(nn.Module):
    """The model and its objective as one module, which is what is compiled, distributed and saved."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.model = parts.model
        self.objective = parts.objective

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return self.objective(self.model, batch)


class Step:
    """Everything that a step changes. Call it with each batch in turn."""

    def __init__(self, recipe: Recipe, parts: Parts, pack: Pack, device: torch.device, steps: int) -> None:
        train, needs = recipe.train, parts.needs
        self.settings, self.device, self.steps = train, device, steps
        self.dtype = hardware.choose_dtype(
            "fp32" if needs.eager and train.precision == "auto" else train.precision, device
        )
        parts.model.freeze(train.freeze)
        self.loss = hardware.place(Loss(parts), device).train()
        self.optimizer: Optimizer = recipe.optimizer.build(
            [p for p in self.loss.parameters() if p.requires_grad]
        )
        self.scaler: Any = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.averaged = copy.deepcopy(parts.model) if train.average else None
        augmentations = (*train.augment, *train.unsafe_augment)
        self.augment = Augmenter(augmentations, parts.model.format, parts.model.encoder)

        # What an objective did not ask for never reaches the device.
        self.visible = parts.model.format.panels if needs.labels else parts.model.format.unlabelled
        self.answers = _known(pack, pack.answers, "answer", recipe).to(device) if needs.labels else None
        self.rules = _known(pack, pack.rules, "rules", recipe).float().to(device) if needs.rules else None
        self.progress = torch.zeros((), device=device)
        self.average_rate = torch.ones((), device=device)
        self.totals: dict[str, Tensor] = {}

        alone = hardware.world_size() == 1
        if needs.eager:
            cause = (
                recipe.encoder if parts.model.encoder.eager else f"{recipe.objective} with {recipe.inference}"
            )
            if not alone:
                raise UserError(f"{cause} trains on one device only. Run it without torchrun.")
            if unused := [
                f"train.{key}" for key in ("compile", "graphs", "recompute") if getattr(train, key)
            ]:
                say(f"{cause} takes plain steps, with the same results but without {' or '.join(unused)}.")
        self.forward: Callable[[Batch], dict[str, Tensor]] = self.loss
        self.plan = Plan(train.recompute and not needs.eager, train.pieces)
        if device.type == "cuda":
            self.plan = self._fit(pack, may_recompute=not needs.eager)
        if not alone:
            self.forward = DistributedDataParallel(self.loss, find_unused_parameters=True)
        # Recomputing swaps methods and rewinds the random state, which neither of these can follow.
        traceable = not (needs.eager or self.plan.recompute)
        self.compiled = train.compile and traceable
        if self.compiled:
            self.forward = torch.compile(self.forward, dynamic=False)
        self.graphs = train.graphs and device.type == "cuda" and traceable and not self.scaler.is_enabled()
        self._replayed: Replayed[None] | None = None
        if self.graphs and alone:
            self.optimizer.allow_recording()
            self._replayed = Replayed(self._step)

    def _fit(self, pack: Pack, *, may_recompute: bool) -> Plan:
        """The recipe's own plan if the GPU has room for it, or else the nearest that fits."""
        batches = self.loss.objective.sample(pack.tags, self.settings.batch_size, np.random.default_rng(0))
        indices = torch.from_numpy(batches[0, :: hardware.world_size()]).to(self.device)

        def rehearse(plan: Plan) -> None:
            panels = torch.zeros(len(indices), *pack.shape, dtype=torch.uint8, device=self.device)
            self._add_gradients(self.batch(panels, indices), plan)

        with hardware.memory_advice("the model's widths"):
            plans = self.plan.and_leaner(self._units(len(indices)), may_recompute=may_recompute)
            plan = first_that_fits(plans, rehearse, self.loss)
        if plan.pieces > self.plan.pieces:
            say(f"To fit the GPU, train.pieces is {plan.pieces}: batch norm sees one piece at a time.")
        if plan.recompute > self.plan.recompute:
            say("To fit the GPU, train.recompute is on: it is slower, and changes no result.")
        return plan

    def __call__(self, number: int, panels: Tensor, indices: Tensor) -> None:
        """Take step `number`, counted from 0, on the problems at `indices` of the pack."""
        self.reseed(number)
        self.optimizer.lr.fill_(self.optimizer.rate(number, self.steps))
        self.progress.fill_(number / self.steps)
        if self.averaged is not None:
            # Early on the average forgets faster, or the random first weights would linger.
            self.average_rate.fill_(max(1 - self.settings.average, 9 / (9 + number)))
        (self._replayed or self._step)(panels, indices)

    def reseed(self, number: int) -> None:
        """Make the random draws depend on the step's number alone, so that resuming needs no saved state."""
        seed = hash((self.settings.seed, number, hardware.rank())) % 2**63
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def batch(self, panels: Tensor, indices: Tensor) -> Batch:
        return Batch(
            self.augment(panels[:, : self.visible].contiguous()),
            None if self.answers is None else self.answers[indices],
            None if self.rules is None else self.rules[indices],
            self.progress,
        )

    def _units(self, problems: int) -> int:
        """What ``train.batch_size`` counts in a batch: problems, or episodes, which must stay whole."""
        return min(problems, self.settings.batch_size)

    def _add_gradients(self, batch: Batch, plan: Plan) -> dict[str, Tensor]:
        """Go forward and backward over each piece of the batch. Returns the batch's terms, and ``loss``."""
        units, means = self._units(len(batch.panels)), dict[str, Tensor]()
        count = min(plan.pieces, units)
        for start in range(count):
            panels, answers, rules = (_piece(whole, units, start, count) for whole in batch[:3])
            assert panels is not None
            with (
                hardware.autocast(self.device, self.dtype),
                recomputing(self.loss) if plan.recompute else nullcontext(),
                _batch_advice(),
            ):
                terms = self.forward(Batch(panels, answers, rules, batch.progress))
            terms = terms | {"loss": total_loss(terms)}
            if count > 1:
                terms = {name: value * (len(panels) / len(batch.panels)) for name, value in terms.items()}
            self.scaler.scale(terms["loss"]).backward()
            for name, value in terms.items():
                means[name] = means[name] + value.detach() if start else value.detach()
        return means

    def _step(self, panels: Tensor, indices: Tensor) -> None:
        terms = self._add_gradients(self.batch(panels, indices), self.plan)
        # In fp16 a gradient may overflow. The scaler then skips the update, and lowers its scale.
        self.scaler.step(self.optimizer)
        self.scaler.update()
        if self.scaler.is_enabled():
            self.loss.zero_grad()
        with torch.no_grad():
            for name, value in terms.items():
                if name not in self.totals:
                    self.totals[name] = torch.zeros((), device=self.device)
                self.totals[name] += value
            if self.averaged is not None:
                averages, current = _floats(self.averaged), _floats(self.loss.model)
                changes = torch._foreach_sub(current, averages)
                torch._foreach_mul_(changes, self.average_rate)
                torch._foreach_add_(averages, changes)

    def take_totals(self) -> dict[str, float]:
        """Each term's sum since the last call. This waits for the device."""
        totals = {name: total.item() for name, total in self.totals.items()}
        for total in self.totals.values():
            total.zero_()
        return totals

    def state(self) -> dict[str, dict[str, Tensor]]:
        average = {} if self.averaged is None else self.averaged.state_dict()
        return {
            "network": self.loss.state_dict(),
            "optimizer": self.optimizer.state(),
            "average": average,
            "scaler": {name: torch.tensor(value) for name, value in self.scaler.state_dict().items()},
        }

    def restore(self, state: Mapping[str, Mapping[str, Tensor]]) -> None:
        self.loss.load_state_dict(state["network"])
        self.optimizer.restore(state.get("optimizer", {}))
        self.scaler.load_state_dict({name: value.item() for name, value in state.get("scaler", {}).items()})
        if self.averaged is not None:
            self.averaged.load_state_dict(state["average"])


@contextmanager
def _batch_advice() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if "more than 1 value per channel" not in str(error):
            raise
        raise UserError("Batch norm has a single value to work on. Raise train.batch_size.") from error


def _piece(whole: Tensor | None, units: int, start: int, count: int) -> Tensor | None:
    """One of `count` pieces. Units are dealt out in turn, as they are among the processes of torchrun."""
    if whole is None or count == 1:
        return whole
    return whole.unflatten(0, (units, -1))[start::count].flatten(0, 1).contiguous()


def _floats(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]


def _known(pack: Pack, values: object, what: str, recipe: Recipe) -> Tensor:
    tensor = torch.as_tensor(values)
    if (missing := tensor[:, 0] < 0).any():
        raise UserError(
            f"{pack.name(int(missing.nonzero()[0]))}: has no {what}, which {recipe.objective} trains on "
            f"({int(missing.sum())} such problems). Use complete files, or an objective that needs no {what}."
        )
    return tensor
