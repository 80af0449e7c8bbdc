"""What only a GPU can say: whether each way of taking a step is right, how fast it is, and what is learnt."""

import math
import time
from collections.abc import Mapping
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch

from avrcore.data import Feed, Pack, Store
from avrcore.recipe import Recipe, flatten, unstructure
from avrcore.runs import solved
from avrcore.train import WARM_UP_CALLS, Scorer, Step, assemble, cudnn, memory_advice, using
from avrcore_lab.bench.cases import Cases, Row, Trial
from avrcore_lab.bench.model_cases import training_row
from avrcore_lab.bench.recipe import Bench, describe_step, small_pack
from avrcore_lab.bench.timing import peak_bytes

EAGER = {"train.graphs": False, "train.compile": False, "train.recompute": False}
PATHS: dict[str, dict[str, Any]] = {
    "eager": {},
    "graphs": {"train.graphs": True},
    "fp16": {"train.precision": "fp16"},
    "recompute": {"train.recompute": True},
}
COMPILED = {"alone": {"train.compile": True}, "graphs": {"train.compile": True, "train.graphs": True}}

COMPARED_STEPS = 6
"""Enough for a recorded step to be replayed on every batch, and too few for rounding to grow large."""
SETTLING_STEPS = 16
TOLERANCE = 0.05
"""How far a loss may be from the eager one, or a score from the eager one, as a share of the largest."""
LEARNING_SECONDS = 120
LEARNING_TEST = 2000
TICKS = 10**9
"""The length of a schedule that follows the clock, so fine that no two steps share a number and a seed."""


def _losses_and_peak(bench: Bench) -> tuple[list[float], int]:
    """The losses of the first steps, and the memory of the one that a graph would record."""
    losses = []
    for number in range(COMPARED_STEPS):
        if number == WARM_UP_CALLS:
            peak = peak_bytes(bench.train, bench.device) - bench.data_bytes
        else:
            bench.train(1)
        losses.append(bench.step.take_totals()["loss"])
    return losses, peak


def _gap(found: Any, expected: Any) -> float:
    return float(np.abs(np.subtract(found, expected)).max() / max(np.abs(expected).max(), 1e-30))


def _settled_scale(recipe: Recipe, pack: Pack, device: torch.device) -> dict[str, Any]:
    """A loss scaler skips its first updates while it finds its scale, and would lag behind by as many."""
    bench = Bench(recipe, pack, device, 0)
    bench.train(SETTLING_STEPS)
    return bench.step.scaler.state_dict()


def compare_path(name: str, settings: Mapping[str, Any], trial: Trial) -> Row:
    """Time one way of taking a step, and compare its losses and its scores with the eager ones."""
    # The compiler draws other dropout masks. Augmentation stays on, to show that a graph draws anew.
    steady = EAGER | {key: 0.0 for key in flatten(unstructure(trial.recipe(name))) if key.endswith("dropout")}
    eager, recipe = trial.timed_recipe(name, steady), trial.timed_recipe(name, steady | dict(settings))
    device, pack = torch.device(trial.device), small_pack(recipe, {})
    with cudnn(tune=True), memory_advice("train.batch_size"):
        with using(device):
            expected, _ = _losses_and_peak(Bench(eager, pack, device, 0))
            scale = _settled_scale(recipe, pack, device) if recipe.train.precision == "fp16" else {}
            started = time.perf_counter()
            bench = Bench(recipe, pack, device, trial.seconds)
            bench.step.scaler.load_state_dict(scale)
            losses, peak = _losses_and_peak(bench)
            first_steps_seconds = time.perf_counter() - started
            bench.measure("train", bench.train, bench.batch_size)
            bench.figures["train"]["peak_bytes"] = peak
            scores = bench.scorer(bench.split)
            eager_scorer = Scorer(bench.scorer.model, device, bench.step.dtype)
            gaps = {"loss_gap": _gap(losses, expected), "score_gap": _gap(scores, eager_scorer(bench.split))}
            bench.measure("evaluate", bench.evaluate, len(bench.split.pack))
        if trial.baseline and not settings:
            bench.measure_baseline()
    row = training_row(bench) | gaps | {"losses": losses, "eager_losses": expected}
    row["first_steps_seconds"] = first_steps_seconds
    row["evaluate_problems_per_second"] = bench.figures["evaluate"]["problems_per_second"]
    if not all(gap <= TOLERANCE for gap in gaps.values()):
        listed = " against ".join(" ".join(f"{loss:.4f}" for loss in each) for each in (losses, expected))
        row["error"] = f"it differs from the eager path; losses {listed}"
    return row


def learn(name: str, trial: Trial) -> Row:
    """Train for a fixed time, with no validation, and score the last weights on some test problems."""
    recipe, device, seconds = trial.recipe(name), torch.device(trial.device), LEARNING_SECONDS * trial.scale
    store, parts = Store(recipe.data), assemble(recipe)
    train = store.pack(store.require("train")[0])
    test = store.pack(store.require("test")[0]).sample(trial.size(LEARNING_TEST))
    with using(device), cudnn(tune=True), memory_advice("train.batch_size"):
        step = Step(recipe, parts, train, device, TICKS)
        feed, rng = Feed(train, device, recipe.train.residence), np.random.default_rng(recipe.train.seed)
        epochs = (parts.objective.sample(train.tags, recipe.train.batch_size, rng) for _ in count())
        problems, taken, started = 0, 0.0, time.perf_counter()
        for panels, indices in (batch for epoch in epochs for batch in feed.batches(epoch)):
            step(int(taken / seconds * TICKS) if problems else 0, panels, indices)
            problems += len(indices)
            if (taken := time.perf_counter() - started) >= seconds:
                break
        diverged = not math.isfinite(step.take_totals()["loss"])
        scores = Scorer(step.averaged or parts.model, device)(Feed(test, device, "disk"))
    return {
        "problems": problems,
        "seconds": taken,
        "problems_per_second": problems / taken,
        "step": describe_step(step),
        "epochs": problems / len(train),
        "accuracy": float(np.nanmean(solved(scores, test.answers))),
        "tested": len(test),
    } | ({"error": "the loss became NaN or infinite"} if diverged else {})


def path_cases(name: str, paths: Mapping[str, Mapping[str, Any]]) -> Cases:
    return {path: partial(compare_path, name, settings) for path, settings in paths.items()}
