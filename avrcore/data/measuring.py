"""Packing an encoder's measurements in place of pixels."""

import copy
import hashlib
import inspect
import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from avrcore.console import say
from avrcore.data.augment import REORDERINGS
from avrcore.data.pictures import Pixels
from avrcore.interfaces.network import Encoder, StagedEncoder
from avrcore.registering import code_hash
from avrcore.registry import component
from avrcore.settings import Recipe

RECENT = 32


class Measuring(NamedTuple):
    """An encoder's first stage, as the packer's workers run it."""

    key: str
    """Changes with anything that the measurements depend on, other than the pixels."""
    panel_bytes: int
    measure: Callable[[Pixels], Pixels]
    """Panels [M, C, H, W] to the bytes of their measurements, [M, panel_bytes]."""


def measuring(recipe: Recipe, encoder: Encoder) -> Measuring | None:
    """The first stage, if keeping its output changes no result and takes less room than the pixels."""
    if not isinstance(encoder, StagedEncoder):
        return None
    weights = encoder.first_stage_weights
    if weights is not None and not {"encoder", f"encoder.{weights}"} & set(recipe.train.freeze):
        return None
    if reason := _obstacle(recipe, encoder):
        say(f"Note: {recipe.encoder} measures each panel anew every time, since {reason}.")
        return None
    stage = copy.deepcopy(encoder).cpu().eval()
    code = code_hash(inspect.getfile(inspect.unwrap(stage.measure)), "measure")
    key = hashlib.sha256(repr((recipe.encoder.name, stage.first_stage_key, code, _behaviour(stage))).encode())
    for tensor in stage.get_submodule(weights).state_dict().values() if weights else ():
        key.update(tensor.contiguous().numpy().tobytes())

    def measure(panels: Pixels) -> Pixels:
        with torch.no_grad():
            measures = stage.measure(torch.from_numpy(np.require(panels, requirements="W")))
        return stage.to_bytes(measures).numpy()

    @lru_cache(RECENT)
    def measure_one(panel: bytes) -> Pixels:
        return measure(np.frombuffer(panel, np.uint8).reshape(1, *stage.panel_shape))

    def measure_new(panels: Pixels) -> Pixels:
        """A network is slow, and the turns of a Bongard problem repeat its pictures."""
        return np.concatenate([measure_one(panel.tobytes()) for panel in panels])

    return Measuring(key.hexdigest()[:12], stage.measured_bytes, measure_new if weights else measure)


@torch.no_grad()
def _behaviour(stage: StagedEncoder) -> tuple[object, ...]:
    """What it makes of a test card. That shows edits to the helpers and constants of `measure`."""
    side = stage.panel_shape[-1]
    card = torch.randint(256, (1, *stage.panel_shape), generator=torch.Generator().manual_seed(0)).byte()
    paper = torch.full_like(card, 255)
    paper[..., side // 4 : side // 2, side // 8 : side // 2] = 40
    measures = stage.measure(torch.cat([card, paper])).double().flatten().abs()
    # Four digits hide the rounding that differs with the number of threads.
    sums = [f"{measures @ torch.linspace(1, last, len(measures)).double():.4g}" for last in (1, 9)]
    return stage.measured_shape, stage.measured_dtype, *sums


def _obstacle(recipe: Recipe, encoder: StagedEncoder) -> str | None:
    objective, train = recipe.objective, recipe.train
    if objective.type.needs(objective.config, recipe.data.build().format).pixels:
        return f"{objective} works on the pixels"
    used = {*train.augment, *train.unsafe_augment, *recipe.eval.augment}
    used -= set(encoder.reflections)
    if redrawing := {name for name in used if component("augmentation", name) not in REORDERINGS}:
        return f"the augmentation {min(redrawing)!r} changes the pixels"
    if encoder.measured_bytes > math.prod(encoder.panel_shape):
        return "its measurements would take more room than the pixels"
    return None
