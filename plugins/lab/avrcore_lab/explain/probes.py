"""Reading a model's insides through its public parts, so that any plugin's model can be explained."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from avrcore import Misfit, Model, Reason
from avrcore.train import switched

MAX_WIDTH = 8192
"""Longer activations are averaged down to this many numbers."""
PIXEL_CHANNELS = 3


@contextmanager
def _recording(module: nn.Module) -> Iterator[list[tuple[tuple[Any, ...], Any]]]:
    """Yields a list that gains the arguments and the output of each call."""
    calls: list[tuple[tuple[Any, ...], Any]] = []
    with module.register_forward_hook(lambda _, arguments, output: calls.append((arguments, output))):
        yield calls


@torch.no_grad()
def scores_and_errors(model: Model, panels: Tensor) -> tuple[Tensor, Tensor | None]:
    """Scores [B, Q, O] and, if the model has them, errors [B, Q, O, blocks], averaged over what it read."""
    with suppress(Misfit):
        errors = model.output(panels, "errors").mean(3)
        return model(panels), errors
    return model(panels), None


@torch.no_grad()
def reasons_for(model: Model, panels: Tensor, option: int) -> list[Reason]:
    """What the reasoner itself says for an option of one problem, [1, N, C, H, W]."""
    names = model.encoder.channel_names
    return model.reasoner.reasons(model.encode(panels), model.table("completions"), option, names)


class Heat(NamedTuple):
    method: str
    maps: Tensor
    """[N, h, w], from 0 to 1 over the whole problem."""


def grad_cam(model: Model, panels: Tensor, question: int, option: int) -> Heat | None:
    """Where the encoder's last map raises an option's score in one problem, [1, N, C, H, W]."""
    with torch.no_grad():
        features = tuple(maps.detach().requires_grad_() for maps in model.encode(panels))
    # cuDNN has no gradient for a recurrent layer in evaluation mode.
    with torch.enable_grad(), switched(torch.backends.cudnn, "enabled", False):
        score = model.inference(model, features)[0, question, option]
        gradients = torch.autograd.grad(score, features, allow_unused=True) if score.requires_grad else ()
    used = [
        (maps[0], slope[0]) for maps, slope in zip(features, gradients, strict=False) if slope is not None
    ]
    if not used:
        return None
    maps, slope = used[-1]
    if maps.shape[1] <= PIXEL_CHANNELS:
        # The encoder hands on pixels, which have no channels to weigh.
        method, heat = "Saliency", slope.abs().amax(1)
    else:
        method, heat = "Grad-CAM", (slope.mean((2, 3), keepdim=True) * maps).sum(1).relu()
    return Heat(method, (heat / heat.max().clamp(min=1e-30)).detach().float().cpu())


def blocks(model: Model) -> dict[str, nn.Module]:
    """The reasoner's parts that have weights, with lists of blocks opened."""
    found: dict[str, nn.Module] = {}
    for name, part in model.reasoner.named_children():
        if isinstance(part, nn.ModuleList):
            found |= {f"{name.removesuffix('s')} {number}": block for number, block in enumerate(part, 1)}
        else:
            found[name] = part
    return {name: part for name, part in found.items() if any(True for _ in part.parameters())}


@torch.no_grad()
def activations(model: Model, panels: Tensor) -> dict[str, Tensor]:
    """A vector from the encoder and from each block, in the order they ran, for one problem [1, N, C, H, W].

    With one problem, no block's way of ordering its batch can mix problems up.
    """
    outputs: dict[str, Tensor] = {}

    def keep(name: str, inputs: tuple[Any, ...], output: Any) -> None:
        first = output[0] if isinstance(output, tuple | list) else output
        if inputs and first is inputs[0]:
            return  # It only measures, as SSPredRNet's last block does.
        if isinstance(first, Tensor) and first.is_floating_point() and first.shape[1:].numel() > 1:
            outputs.setdefault(name, first.clone())

    features = model.encode(panels)
    with ExitStack() as hooks:
        calls = hooks.enter_context(_recording(model.reasoner))
        for name, block in blocks(model).items():
            hooks.enter_context(
                block.register_forward_hook(lambda _, inputs, output, name=name: keep(name, inputs, output))
            )
        chosen = int(model.inference(model, features)[0, 0].argmax())
    # Pooled on the host: CUDA's kernel multiplies the two lengths in 32 bits, which can overflow.
    maps = features[-1][0].float().cpu()
    side = max(1, min(*maps.shape[2:], math.isqrt(MAX_WIDTH // maps.shape[:2].numel())))
    vectors = {"encoder": F.adaptive_avg_pool2d(maps, side)}
    # An inference rule may call a reasoner's own methods, with no table.
    axes = calls[0][0][1].shape[:3] if calls else None
    for name, output in outputs.items():
        if axes and len(output) == axes.numel() and axes[1] == model.format.options:
            # A row for each sequence: keep those of the option that the model chose.
            output = output.unflatten(0, axes)[0, chosen].mean(0)
        vectors[name] = output
    vectors = {name: vector.flatten().float().cpu() for name, vector in vectors.items()}
    # Bare scores say nothing of what a model represents.
    return {
        name: F.adaptive_avg_pool1d(vector[None], min(len(vector), MAX_WIDTH))[0]
        for name, vector in vectors.items()
        if len(vector) > model.format.options or name == "encoder"
    }
