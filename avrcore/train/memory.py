"""Ways of taking a training step in less memory, and the choice among them on a GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from avrcore import hardware

MARGIN = 0.1
"""The share of the free memory that a step must leave, for fragmentation and for batches in transit."""
OPTIMIZER_COPIES = 3
"""The most copies of the weights that an optimiser makes, for its state and its update."""


class Plan(NamedTuple):
    """How a step is taken: see the settings of these names in ``[train]``."""

    recompute: bool
    pieces: int

    def and_leaner(self, most_pieces: int, *, may_recompute: bool = True) -> list[Plan]:
        """This plan, then ever leaner ones. Recomputing comes first, since it changes no result."""
        plans = [self, Plan(True, self.pieces)] if may_recompute and not self.recompute else [self]
        while plans[-1].pieces < most_pieces:
            plans.append(Plan(may_recompute, min(2 * plans[-1].pieces, most_pieces)))
        return plans


def first_that_fits(plans: list[Plan], rehearse: Callable[[Plan], None], module: nn.Module) -> Plan:
    """The first plan that every process can rehearse on its GPU. The module is left as it was.

    Torch keeps the memory of the rehearsal, so what is free afterwards is what the step will not need.
    """
    weights = list(module.parameters())
    device = weights[0].device
    spare = int(MARGIN * torch.cuda.mem_get_info(device)[0])
    spare += OPTIMIZER_COPIES * sum(weight.nbytes for weight in weights)

    def fits(plan: Plan) -> bool:
        try:
            with keeping_buffers(module), hardware.cudnn(tune=True):
                _ballast = torch.empty(spare, dtype=torch.uint8, device=device)
                # While cuDNN tunes, in the first pass, it hands torch's unused memory back to the driver.
                rehearse(plan)
                rehearse(plan)
        except RuntimeError as error:
            if not hardware.is_out_of_memory(error):
                raise
            return False
        finally:
            module.zero_grad()
        return True

    for plan in plans:
        if all(hardware.gather(fits(plan))):
            return plan
        torch.cuda.empty_cache()
    raise torch.OutOfMemoryError("not even one problem at a time fits")


@contextmanager
def keeping_buffers(module: nn.Module) -> Iterator[None]:
    """Undo what happens to the module's buffers, such as batch norm's running statistics."""
    before = [(buffer, buffer.clone()) for buffer in module.buffers()]
    try:
        yield
    finally:
        for buffer, value in before:
            # Autograd may have saved the buffer, and must not take this for a change.
            buffer.data.copy_(value)


@contextmanager
def recomputing(module: nn.Module) -> Iterator[None]:
    """Within it, each of the module's blocks keeps only its inputs, and runs again in the backward pass."""
    blocks: set[Any] = set(_blocks(module))
    for block in blocks:
        block.forward = partial(_checkpointed, block, block.forward)
    try:
        yield
    finally:
        for block in blocks:
            del block.forward


def _checkpointed(block: nn.Module, forward: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
    def contexts() -> tuple[Any, Any]:
        return nullcontext(), keeping_buffers(block)

    return checkpoint(partial(forward, **options), *inputs, use_reentrant=False, context_fn=contexts)


def _blocks(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost members of lists of layers that are made of layers themselves."""
    lists = nn.Sequential | nn.ModuleList | nn.ModuleDict
    for child in module.children():
        if isinstance(module, lists) and not isinstance(child, lists) and list(child.children()):
            yield child
        else:
            yield from _blocks(child)
