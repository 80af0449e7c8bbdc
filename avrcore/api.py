"""The Python interface, which the commands are built on."""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from avrcore import hardware
from avrcore.data.store import Store
from avrcore.data.torch_dataset import Problems
from avrcore.errors import UserError
from avrcore.experiment import run_experiment
from avrcore.metrics import require_finite
from avrcore.model import Model
from avrcore.predictions import write_predictions
from avrcore.recipe import RecipeSource, data_choice, flatten, nest, plain, resolve_recipe
from avrcore.registry import registry
from avrcore.results import describe_model
from avrcore.runs.folder import Run
from avrcore.runs.held_out import open_held_out
from avrcore.settings import SPEED_ONLY
from avrcore.train.scoring import score_splits

PathLike = str | os.PathLike[str]
Device = str | torch.device | None


def run(
    recipe: RecipeSource,
    overrides: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    device: Device = None,
) -> dict[str, Any]:
    """Train, select on validation and test; or resume. Returns what ``results.json`` holds.

    `recipe` is a file, or a dict of the same tables. `overrides` has dotted keys, such as
    ``{"train.epochs": 1}``. The default `out` is under ``runs/``: the file's name, with a short hash of any
    other settings.
    """
    chosen = hardware.choose_device(device)
    resolved = resolve_recipe(recipe, overrides, on_cpu=chosen.type == "cpu")
    path, given = (Path("recipe"), recipe) if isinstance(recipe, Mapping) else (Path(recipe), {})
    settings = flatten(nest(given)) | {key: plain(value) for key, value in (overrides or {}).items()}
    folder = _default_folder(path, settings) if out is None else Path(out).expanduser()
    with hardware.using(chosen):
        return run_experiment(resolved, path.stem, folder, chosen)


def _default_folder(recipe: Path, settings: Mapping[str, Any]) -> Path:
    # A setting of speed must lead back to the same run, so that it resumes.
    changes = {key: value for key, value in settings.items() if key not in SPEED_ONLY}
    tag = hashlib.sha256(json.dumps(changes, sort_keys=True, default=str).encode()).hexdigest()
    # paper/predrnet_iraven.toml and the starter of that name are different runs.
    group = recipe.parts[1:-1] if recipe.parts[0] == "recipes" else ()
    return Path("runs", *group, f"{recipe.stem}-{tag[:6]}" if changes else recipe.stem)


def evaluate(
    run: PathLike,
    overrides: Mapping[str, Any] | None = None,
    device: Device = None,
    predictions: PathLike | None = None,
) -> dict[str, Any]:
    """Score a run on its own data or, with ``data.*`` overrides, on other data. The run is not changed.

    `predictions` names a CSV file, which gets a line for each question.
    """
    started = time.monotonic()
    if predictions is not None and Path(predictions).suffix.lower() != ".csv":
        raise UserError(f"{predictions}: the predictions are a CSV file. End the name with .csv.")
    stored, chosen = Run(run), hardware.choose_device(device)
    with hardware.using(chosen):
        model = stored.model(chosen, stored.recipe_with(overrides or {}))
        recipe, store, held_out = open_held_out(stored, overrides, ("val", "test"), model.encoder)
        packs = held_out.packs
        if predictions is None and not any(pack.labelled.any() for pack in packs.values()):
            raise UserError(
                f"These {store.name} problems have no labels to score against. "
                "Add --predictions FILE.csv to get the model's answers."
            )
        opened = time.monotonic()
        scores = score_splits(model, recipe, packs, chosen)
    if predictions is not None:
        write_predictions(Path(predictions).expanduser(), packs, scores)
    results = describe_model(stored, recipe, store, model, held_out, scores, chosen)
    results["selected_epoch"] = (stored.results or {}).get("selected_epoch")
    results["seconds"] = {
        "data": opened - started,
        "compile": 0.0,
        "train": 0.0,
        "total": time.monotonic() - started,
    }
    return results


def load(run: PathLike, device: Device = "cpu") -> Model:
    """A run's selected model, in evaluation mode: uint8 [B, N, C, H, W] to scores [B, questions, options]."""
    return Run(run).model(hardware.choose_device(device))


def solve(run: PathLike, problems: Iterable[PathLike], device: Device = "cpu") -> list[dict[str, Any]]:
    """Answer single problems, each an ``.npz`` file or a folder of pictures."""
    stored, chosen = Run(run), hardware.choose_device(device)
    dataset, model = stored.recipe.data.build(), stored.model(chosen)
    solutions = []
    for path in problems:
        path = Path(path).expanduser()
        turns = dataset.read_folder(path) if path.is_dir() else [dataset.read(path)]
        with torch.no_grad(), hardware.cudnn(tune=False, exact=True):
            each = model(torch.from_numpy(np.stack([turn.panels for turn in turns])).to(chosen)).cpu().numpy()
        asked = [turn.tags.get("asked", ()) for turn in turns]
        scores = np.concatenate([own[: len(files) or None] for own, files in zip(each, asked, strict=True)])
        require_finite(scores, turns[0].name)
        solution = {"problem": turns[0].name, "answer": scores.argmax(-1).tolist(), "scores": scores.tolist()}
        if names := [file for files in asked for file in files]:
            solution["choices" if dataset.format.has_candidates else "queries"] = names
        solutions.append(solution)
    return solutions


def open_dataset(name: PathLike, split: str = "train", **settings: Any) -> Problems:
    """A split as a torch Dataset, packed on opening. `settings` are those of the ``[data]`` table.

    `name` is a dataset's, or a run's folder, whose ``[data]`` is then used. Its held-out splits lose
    the problems that it trained on.
    """
    overrides = {f"data.{key}": value for key, value in settings.items()}
    if name not in registry().names("dataset") and (Path(name).expanduser().is_dir() or "/" in str(name)):
        if not split.startswith("train"):
            _, store, held_out = open_held_out(Run(name), overrides | {"eval.val_limit": None}, [split])
            return Problems(store, held_out.packs)
        store = Store(Run(name).recipe_with(overrides).data)
    else:
        store = Store(data_choice(str(name), overrides))
    return Problems(store, store.prepare([split]))
