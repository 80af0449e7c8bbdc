"""A GPU that holds shapes and no numbers, so that recipes can be rehearsed at full size on any machine.

Run it to print each shipped configuration's estimated memory: ``python tools/fake_gpu.py [GIB]``.
It counts live tensors. It sees no kernel, cuDNN workspace, fragmentation, graph or NCCL call.
"""

import json
import math
import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple
from unittest import mock

import attrs
import numpy as np
import torch
from shrinking import shipped_recipes
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.fx.experimental import _config as shapes_config
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from avrcore import hardware
from avrcore.assembly import Parts, assemble
from avrcore.config import unstructure
from avrcore.data.feed import Feed
from avrcore.data.pack import Pack
from avrcore.interfaces.objective import Batch
from avrcore.settings import Recipe
from avrcore.train.memory import Plan
from avrcore.train.scoring import PIXELS_AT_ONCE, Scorer
from avrcore.train.step import Loss, Step

CUDA, META = torch.device("cuda", 0), torch.device("meta")
GIB = 2**30
T4_BYTES = 14 * GIB
"""What a 15 GiB card has for tensors, after the driver and the libraries."""
TASKS = 8
COPIES = (torch.ops.aten._to_copy.default, torch.ops.aten.copy_.default)
ADAPTIVE_POOL = torch.ops.aten._adaptive_avg_pool2d.default
RATE_CHECKS = (torch.ops.aten.lt.Scalar, torch.ops.aten.ge.Scalar)
"""With these, a new optimiser makes sure that its rate is positive."""


class HostFault(AssertionError):
    """Something that fails on a GPU, or makes the host wait for it."""


def _tensors(values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _signature(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.shape, value.stride(), value.dtype, value.is_meta
    return tuple(map(_signature, value)) if isinstance(value, list | tuple) else (type(value), value)


class Card(TorchDispatchMode):
    """Watches every operation on the meta device, forward and backward, and runs out of memory."""

    layouts: dict[Any, Any] = {}  # noqa: RUF012
    """What each operation has returned. Torch works many of them out in slow Python."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity
        self.live: dict[int, int] = {}
        self.used = self.peak = 0
        self.sealed = False

    @contextmanager
    def without_host(self, sealed: bool = True) -> Iterator[None]:
        """Within it, nothing may be copied to the host or from it."""
        with mock.patch.object(self, "sealed", sealed):
            yield

    def empty_cache(self) -> None:
        # A failed backward pass leaves tasks queued. CUDA's own thread drops them; here the next pass does.
        torch.zeros((), requires_grad=True).exp().backward()
        self.peak = self.used

    def mem_get_info(self, _: object) -> tuple[int, int]:
        # Torch's allocator keeps what it once needed.
        return self.capacity - self.peak, self.capacity

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        inputs = list(_tensors((*args, *kwargs.values())))
        there = any(tensor.is_meta for tensor in inputs)
        target = kwargs.get("device")
        if not there and target != META:
            return func(*args, **kwargs)
        # A scalar on the host is passed to a kernel by value.
        from_host = any(tensor.ndim and not tensor.is_meta for tensor in inputs)
        if from_host and (self.sealed or func not in COPIES):
            raise HostFault(f"{func} is given a tensor on the host")
        if func in RATE_CHECKS and not (self.sealed or args[0].ndim):
            return func(torch.ones(()), *args[1:])
        if func is torch.ops.aten._local_scalar_dense.default or (target not in (None, META) and self.sealed):
            raise HostFault(f"{func} reads the device's values on the host")
        if self.sealed and _counts_values(func, inputs):
            raise HostFault(f"{func} reads the device's values on the host, to find its result's size")
        if target not in (None, META):
            return _dots(args[0])
        if func is ADAPTIVE_POOL and any(
            before * after >= 2**31 for before, after in zip(args[0].shape[-2:], args[1], strict=True)
        ):
            raise HostFault("CUDA's adaptive pooling overflows at these lengths (pytorch#176784)")
        result = self._run(func, args, kwargs)
        for tensor in _tensors([result]):
            self._count(tensor.untyped_storage())
        return result

    def _run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, schema = func.overloadpacket.__name__, func._schema
        if name.startswith(("_fused_", "_foreach_")) and name.endswith("_"):
            return None
        aliases = [value.alias_info for value in schema.returns]
        key = func, _signature(args), _signature(list(kwargs.items()))
        if any(aliases):
            in_place = name.endswith("_") and torch.Tag.inplace_view not in func.tags
            if in_place and key in self.layouts:
                return args[0]
            self.layouts[key] = None
            return func(*args, **kwargs)
        if key not in self.layouts:
            result = func(*args, **kwargs)
            given = {id(tensor.untyped_storage()) for tensor in _tensors(args)}
            if any(id(tensor.untyped_storage()) in given for tensor in _tensors([result])):
                return result  # a view, though its schema does not say so
            self.layouts[key] = _like(result)
        return _like(self.layouts[key])

    def _count(self, storage: torch.UntypedStorage) -> None:
        if (key := id(storage)) in self.live:
            return
        if self.used + storage.nbytes() > self.capacity:
            raise torch.OutOfMemoryError("the fake card is out of memory")
        self.live[key] = storage.nbytes()
        self.used += storage.nbytes()
        self.peak = max(self.peak, self.used)
        weakref.finalize(storage, self._release, key)

    def _release(self, key: int) -> None:
        self.used -= self.live.pop(key)


def _counts_values(func: Any, inputs: list[Tensor]) -> bool:
    masked = func is torch.ops.aten.index.Tensor and any(index.dtype == torch.bool for index in inputs[1:])
    return masked or func is torch.ops.aten.nonzero.default


def _like(value: Any) -> Any:
    if isinstance(value, Tensor):
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=META)
    return type(value)(map(_like, value)) if isinstance(value, list | tuple) else value


def _dots(tensor: Tensor) -> Tensor:
    """Values for what is copied to the host: a few dots in each picture, for an encoder to find."""
    values = torch.zeros(tensor.shape, dtype=tensor.dtype)
    torch.atleast_2d(values)[..., 8::32, 8::32] = 255
    return values


class CudaAsMeta(TorchFunctionMode):
    """Sends whatever is meant for CUDA to the meta device, so that the code takes its CUDA branches."""

    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card = card

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def moved(value: Any) -> Any:
            return META if isinstance(value, torch.device) and value == CUDA else value

        options = {name: moved(value) for name, value in (kwargs or {}).items() if name != "pin_memory"}
        result = func(*map(moved, args), **options)
        # On the meta device these make no copy that the card could see.
        if self.card.sealed and func in (torch.tensor, Tensor.new_tensor) and result.is_meta:
            raise HostFault(f"{func.__name__} copies a tensor from the host")
        return result


@contextmanager
def _driver(**answers: Any) -> Iterator[None]:
    """Stands in for functions of `torch.cuda`."""
    with ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(mock.patch.object(torch.cuda, name, answer))
        yield


@contextmanager
def plugged_in(capacity: int = T4_BYTES) -> Iterator[Card]:
    """Within it, `CUDA` is a card with no bf16 and this many bytes."""
    card = Card(capacity)
    with (
        shapes_config.patch(meta_nonzero_assume_all_nonzero=True),
        _driver(
            get_device_capability=lambda _: (7, 5),
            mem_get_info=card.mem_get_info,
            empty_cache=card.empty_cache,
            manual_seed=lambda _: None,
            Event=mock.Mock,
        ),
        mock.patch("torch.optim.optimizer._get_fused_kernels_supported_devices", lambda: ["meta"]),
        # The meta device has neither autocast nor a random state for recomputing to save.
        mock.patch("torch.autocast", lambda *_, **__: nullcontext()),
        mock.patch("torch.is_autocast_enabled", lambda *_: False),
        mock.patch("torch.utils.checkpoint._infer_device_type", lambda *_: "cpu"),
        CudaAsMeta(card),
        card,
    ):
        yield card


class BlankPack(Pack):
    def read_records(self, rows: Any, out: Any) -> None:
        """There are no pixels to read."""


def blank_pack(recipe: Recipe, parts: Parts, count: int | None = None) -> Pack:
    """By default, enough problems for a whole batch of training and one of scoring."""
    format, size = parts.model.format, recipe.data.config.size
    shape = (format.panels, parts.dataset.channels, size, size)
    count = count or max(recipe.train.batch_size, PIXELS_AT_ONCE["cuda"] // math.prod(shape))
    numbers = np.arange(count)
    read = {
        "shape": shape,
        "rows": numbers[:, None],
        "answers": np.zeros((count, format.questions), np.int64),
        "rules": np.zeros((count, parts.dataset.rule_bits), np.int8),
        "tag_ids": numbers % TASKS,
        "tag_sets": json.dumps([{"task": str(task)} for task in range(TASKS)]).encode(),
    }
    # Neither a step nor scoring reads the other fields.
    return BlankPack(**dict.fromkeys(attrs.fields_dict(Pack), numbers) | read)


class Estimate(NamedTuple):
    plan: Plan
    step_bytes: int
    scoring_batch: int | None
    scoring_bytes: int


def rehearse(recipe: Recipe, capacity: int = T4_BYTES) -> Estimate:
    """Take a step and score a batch in fp32, as a run would. Raises `HostFault`, or runs out of memory."""
    parts = assemble(recipe)
    pack, sealed = blank_pack(recipe, parts), not parts.needs.eager
    batches = parts.objective.sample(pack.tags, recipe.train.batch_size, np.random.default_rng(0))

    class SealedScorer(Scorer):
        def _score(self, panels: Tensor) -> Tensor:
            with card.without_host(not parts.model.encoder.eager):
                return super()._score(panels)

    with plugged_in(capacity) as card:
        step = Step(recipe, parts, pack, CUDA, 2)
        feed = Feed(pack, CUDA, recipe.train.residence)
        card.empty_cache()
        for panels, indices in feed.batches(batches[:1]):
            with card.without_host(sealed):
                step(0, panels, indices)
        step_bytes = card.peak
        card.empty_cache()
        if size := parts.objective.adaptation_size:
            parts.objective.adapt(parts.model, step.batch(panels[:size], indices[:size]))
        # One view that differs from the problem does all that any further one does.
        parts.model.views = min(parts.model.views, 2)
        scorer = SealedScorer(parts.model, CUDA, batch_size=recipe.eval.batch_size)
        scores = scorer(Feed(pack.sample(PIXELS_AT_ONCE["cuda"] // math.prod(pack.shape)), CUDA, "disk"))
    assert scores.shape[1:] == (parts.model.format.questions, parts.model.format.options)
    return Estimate(step.plan, step_bytes, scorer.batch_size, card.peak)


def check_autocast(recipe: Recipe, dtype: torch.dtype = torch.bfloat16) -> None:
    """Compute the loss and the scores under CUDA's own autocast, which ignores the meta device.

    Torch's fake CUDA tensors serve for this much. A backward pass over them needs a driver.
    """
    parts = assemble(recipe)
    if parts.needs.eager:  # always in fp32
        return
    pack, format = blank_pack(recipe, parts, 2), parts.model.format
    with _driver(is_available=lambda: True, is_bf16_supported=lambda: True):
        autocast = hardware.autocast(CUDA, dtype)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        loss = Loss(parts).to(CUDA)
        panels = torch.zeros(len(pack), *pack.shape, dtype=torch.uint8, device=CUDA)
        answers, rules = torch.from_numpy(pack.answers).to(CUDA), torch.from_numpy(pack.rules).to(CUDA)
        visible = panels if parts.needs.labels else panels[:, : format.unlabelled].contiguous()
        with autocast:
            loss.train()(Batch(visible, answers, rules.float(), torch.zeros((), device=CUDA)))
            parts.model.eval().score(panels)


def distinct_recipes() -> dict[str, Recipe]:
    """The shipped recipes, less those that give the device the same work as an earlier one."""
    firsts: dict[str, tuple[str, Recipe]] = {}
    for name, recipe in shipped_recipes():
        tables, dataset = unstructure(recipe), recipe.data.build()
        train, scoring = recipe.train, recipe.eval
        work = (
            (str(dataset.format), dataset.channels, dataset.rule_bits, recipe.data.config.size),
            [tables[part] for part in ("encoder", "reasoner", "objective", "inference")],
            (recipe.optimizer.name, bool(recipe.optimizer.config.clip), bool(train.average)),
            (train.batch_size, train.augment, train.unsafe_augment, train.recompute, train.pieces),
            (scoring.batch_size, scoring.augment, scoring.views > 1),
        )
        firsts.setdefault(str(work), (name, recipe))
    return dict(firsts.values())


if __name__ == "__main__":
    gib = float(sys.argv[1]) if sys.argv[1:] else T4_BYTES / GIB
    for name, recipe in distinct_recipes().items():
        plan, step_bytes, batch, scoring_bytes = rehearse(recipe, int(gib * GIB))
        print(
            f"{name}: a step takes {step_bytes / GIB:.1f} GiB in {plan.pieces} piece(s)"
            f"{', recomputed' * plan.recompute}; scoring {batch} at once, {scoring_bytes / GIB:.1f} GiB"
        )
