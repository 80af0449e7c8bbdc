"""A whole run: open the data, train or resume, select, and test once."""

import time
from pathlib import Path
from typing import Any

import torch

from avrcore import hardware
from avrcore.assembly import assemble
from avrcore.console import say
from avrcore.data.measuring import measuring
from avrcore.data.pack import Pack
from avrcore.data.store import Store
from avrcore.errors import UserError
from avrcore.files import RESULTS, STATE
from avrcore.metrics import summarise
from avrcore.model import Model
from avrcore.recipe import Resolved
from avrcore.results import describe_model, test_arrays
from avrcore.runs.folder import Run
from avrcore.runs.held_out import Unseen, as_scored, unseen
from avrcore.runs.lineage import recorded_training
from avrcore.runs.opening import as_resumed, existing_run, finished_results, has_begun, open_run
from avrcore.settings import Recipe
from avrcore.train.callbacks import choose_callbacks, started
from avrcore.train.loop import Trainer
from avrcore.train.scoring import score_splits

TRAIN_SAMPLE = 1000
"""Training accuracy is measured on this many problems."""


def run_experiment(resolved: Resolved, name: str, folder: Path, device: torch.device) -> dict[str, Any]:
    if has_begun(folder):
        resolved = resolved._replace(recipe=as_resumed(resolved.recipe, Run(folder)))
    began, recipe = time.monotonic(), resolved.recipe
    with hardware.memory_advice("the model's widths"):
        parts = assemble(recipe)
    callback_types = choose_callbacks(recipe)
    earlier = existing_run(folder, recipe)
    opened = time.monotonic()
    store = Store(recipe.data)
    # The cache's key stands for the files, so a finished run needs no packing to know they are unchanged.
    same_files = earlier and earlier.info.get("source") == store.folder.name
    if same_files and (results := finished_results(earlier, recipe, parts.model)):
        return results
    if resolved.scaled_down:
        say(
            "\n  ".join(
                ["The recipe is scaled down for a CPU, by its [on_cpu] table:", *resolved.scaled_down]
            )
        )
    if not (has_begun(folder) and recipe.train.epochs):
        _first_weights(recipe, parts.model)
    elif getattr(parts.model.encoder, "first_stage_weights", None):
        _resumed_weights(Run(folder), parts.model)
    store.stage = measuring(recipe, parts.model.encoder)
    if not recipe.train.epochs:
        return _score_untrained(resolved, name, folder, store, parts.model, device)
    train, packs = _open_data(store, recipe, earlier if has_begun(folder) else None)
    data_seconds = time.monotonic() - opened

    with open_run(folder, resolved, name, store, packs | {"train": train}) as run:
        if results := finished_results(run, recipe, parts.model):
            return results
        if run.results and not (folder / STATE).exists():
            raise UserError(
                f"{folder}: its weights are damaged, and it has no {STATE} to restore them from. "
                f"Delete {RESULTS} to train again."
            )
        held_out = unseen(run, packs)
        vals = [pack for split, pack in held_out.packs.items() if split.startswith("val")]
        trainer = Trainer(run, parts, train, vals, device)
        position = trainer.position
        if earlier or position.step:
            say(f"resuming {folder} at step {position.step:,} of {trainer.steps:,}.")
        problems = f"{len(train):,} {store.name} problems ({store.provenance})"
        say(f"{name}: {problems} on {hardware.describe(device)}, into {folder}")
        with started(callback_types, run) as callbacks:
            # A finished run with damaged weights passes through here too, which rewrites them from the state.
            trainer.train(callbacks)
            hardware.gather(None)
            if results := run.results:
                return results
            tested = time.monotonic()
            results, arrays = _test(run, trainer, store, held_out, device)
            seconds = {
                "data": data_seconds,
                "compile": position.compile_seconds,
                "train": position.train_seconds,
            }
            seconds["test"] = time.monotonic() - tested
            results["seconds"] = seconds | {"total": max(sum(seconds.values()), time.monotonic() - began)}
            run.save_results(results, arrays)
            for callback in callbacks:
                callback.results(results)
    return results


def _score_untrained(
    resolved: Resolved, name: str, folder: Path, store: Store, model: Model, device: torch.device
) -> dict[str, Any]:
    began, recipe = time.monotonic(), resolved.recipe
    packs = as_scored(
        store.prepare(["test"], ["val"]) if recipe.eval.test else store.prepare(["val"]), recipe
    )
    opened = time.monotonic()
    with open_run(folder, resolved, name, store, packs) as run:
        run.save_weights({"best": model.state_dict()})
        held_out = unseen(run, packs)
        scores = score_splits(hardware.place(model, device), recipe, held_out.packs, device)
        results = describe_model(run, recipe, store, model, held_out, scores, device)
        results["counts"]["train"] = 0
        seconds = {"data": opened - began, "compile": 0.0, "train": 0.0, "total": time.monotonic() - began}
        results |= {"epochs": 0, "labels": False, "seconds": seconds}
        run.save_results(results, test_arrays(held_out.packs, scores))
    return results


def _first_weights(recipe: Recipe, model: Model) -> None:
    train = recipe.train
    for name, half in (("encoder", model.encoder), ("reasoner", model.reasoner)):
        if not train.init or (train.init_parts and name not in train.init_parts):
            half.load_pretrained()
    if train.init:
        Run(train.init).load_weights(model, parts=train.init_parts)


def _resumed_weights(run: Run, model: Model) -> None:
    """The trainer restores them later, but a frozen first stage needs them before the data is opened."""
    if state := run.load_state():
        own = {name: state[0]["network"][f"model.{name}"] for name in model.state_dict()}
        model.load_state_dict(own)


def _open_data(store: Store, recipe: Recipe, resumed: Run | None) -> tuple[Pack, dict[str, Pack]]:
    """The training split, and the held-out ones by name."""
    packs = store.prepare(("train", "val", "test") if recipe.eval.test else ("train", "val"))
    held_out = {split: pack for split, pack in packs.items() if not split.startswith("train")}
    if not resumed:
        store.refuse_copies(held_out, "val")
    train = (resumed and recorded_training(resumed, store)) or store.training_pack(held_out)
    return train, as_scored(held_out, recipe)


def _test(
    run: Run, trainer: Trainer, store: Store, held_out: Unseen, device: torch.device
) -> tuple[dict[str, Any], dict[str, Any]]:
    recipe, parts, position, train = run.recipe, trainer.parts, trainer.position, trainer.pack
    packs = {"train": train.sample(TRAIN_SAMPLE)} | held_out.packs
    packs = {split: pack for split, pack in packs.items() if pack.labelled.any() or split.startswith("test")}
    last_epoch = None
    # Selection read labels, so a label-free run also says what it reaches with none at all.
    if not parts.needs.labels and position.selected_epoch < recipe.train.epochs:
        tests = {split: pack for split, pack in packs.items() if split.startswith("test")}
        last_epoch = summarise(score_splits(trainer.selection.judged, recipe, tests, device), tests, ())[
            "accuracy"
        ]
    model = run.load_weights(parts.model)
    scores = score_splits(model, recipe, packs, device)
    results = describe_model(run, recipe, store, model, held_out._replace(packs=packs), scores, device)
    results["dropped"] = len(store.pack(store.require("train")[0])) - len(train)
    results["counts"]["train"] = len(train)
    results |= {"selected_epoch": position.selected_epoch, "epochs": recipe.train.epochs}
    results["last_epoch_val"] = position.history[-1]["val"]
    results["selected_epoch_val"] = position.selected_val
    results |= {"labels": parts.needs.labels, "pieces": position.pieces}
    if last_epoch:
        results["last_epoch_accuracy"] = last_epoch
    if parts.objective.adaptation_size:
        unadapted = score_splits(run.load_weights(model, "unadapted"), recipe, packs, device)
        results["unadapted_accuracy"] = summarise(unadapted, packs, ())["accuracy"]
    return results, test_arrays(packs, scores)
