"""Starting a run in a folder, or taking up the one that is there."""

import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomli_w
import torch
from filelock import FileLock, Timeout

from avrcore import hardware
from avrcore.config import DatasetChoice, unstructure
from avrcore.console import say
from avrcore.data.pack import Pack
from avrcore.data.store import Store
from avrcore.errors import UserError
from avrcore.files import BEST, INFO, RECIPE, RESULTS, SCORES, STATE, TRAINED, read_toml, write_atomically
from avrcore.model import Model
from avrcore.recipe import Resolved, build_recipe, differences, flatten, to_toml
from avrcore.registry import registry
from avrcore.runs.folder import RUN_FORMAT, Run
from avrcore.runs.lineage import Trained, trained_on
from avrcore.runs.migration import as_it_was_read
from avrcore.settings import SPEED_ONLY, Recipe


def _run_in(folder: Path) -> Run | None:
    if folder.is_file():
        raise UserError(f"{folder}: is a file. Choose a folder for --out.")
    if (folder / INFO).exists():
        return Run(folder)
    if any(not path.name.startswith(".") for path in folder.glob("*")):
        raise UserError(f"{folder}: holds files that are not a run. Choose an empty or new folder for --out.")
    return None


def existing_run(folder: Path, recipe: Recipe) -> Run | None:
    """The run in a folder that this recipe would resume or extend. Any other contents are refused."""
    if not (run := _run_in(folder)):
        return None
    if run.info.get("solver"):
        raise UserError(f"{folder}: holds a solver's answers. Choose another --out.")
    if not any((folder / name).exists() for name in (BEST, STATE, RESULTS)):
        # It failed before it learnt anything, perhaps for a setting that has now been corrected.
        return None
    if run.info.get("imported"):
        raise _taken(folder, "already holds a run, of imported weights")
    recipe = as_resumed(recipe, run)
    changed = {key: pair for key, pair in differences(run.recipe, recipe).items() if key not in SPEED_ONLY}
    if changed and not (changed.keys() == {"train.epochs"} and is_longer(recipe, run)):
        listed = "; ".join(f"{key} was {old}, is now {new}" for key, (old, new) in changed.items())
        raise _taken(folder, f"holds a run of a different recipe ({listed})")
    if changed and (reason := _why_fixed_length(run)):
        raise _taken(folder, f"train.epochs cannot be raised, as {reason}")
    if run.edited:
        raise _taken(folder, f"holds a run of other code ({', '.join(run.edited)} has been edited since)")
    return run


def as_resumed(recipe: Recipe, run: Run) -> Recipe:
    """A run goes on with the problems that it began with."""
    table = as_it_was_read(unstructure(recipe), read_toml(run.folder / RECIPE), run.info)
    return build_recipe([table], str(run.folder))


def is_longer(recipe: Recipe, run: Run) -> bool:
    return recipe.train.epochs > run.recipe.train.epochs


def _why_fixed_length(run: Run) -> str | None:
    if not run.recipe.train.epochs:
        return "it was not trained"
    rate, objective = run.recipe.optimizer.config, run.recipe.objective
    if rate.warmup or rate.milestones or rate.schedule != "constant":
        return "the learning rate was not constant"
    if objective.type.needs(objective.config, run.recipe.data.build().format).progress:
        return f"{objective} changes with the share of the run that has passed"
    return None if (run.folder / STATE).exists() else f"its {STATE} is gone"


def _taken(folder: Path, fault: str) -> UserError:
    return UserError(
        f"{folder}: {fault}. Choose another --out; train.init starts a new run from this one's weights."
    )


def finished_results(run: Run | None, recipe: Recipe, model: Model) -> dict[str, Any] | None:
    """The results of a run that has nothing left to do."""
    if run is None or is_longer(recipe, run) or not run.is_finished(model):
        return None
    say(f"resuming {run.folder}: it has already finished.")
    return run.results


@contextmanager
def open_run(
    folder: Path, resolved: Resolved, name: str, store: Store, packs: Mapping[str, Pack]
) -> Iterator[Run]:
    """Claim a folder, and yield a new run or the one that is there. `packs` includes any ``train``."""
    recipe, fingerprints = resolved.recipe, {split: pack.fingerprint for split, pack in packs.items()}
    with claim(folder):
        # Another command may have used the folder while this one packed.
        run = existing_run(folder, recipe) if has_begun(folder) else None
        hardware.gather(None)
        if run is None:
            facts = {"name": name, "whole": store.is_published, "source": store.folder.name}
            inherited = trained_on(Run(recipe.train.init)) if recipe.train.init else Trained()
            run = _start(folder, resolved, data=fingerprints, **facts)
            run.save_arrays(
                TRAINED, (inherited.plus(packs["train"]) if "train" in packs else inherited)._asdict()
            )
        elif changed := [split for split in packs if run.info["data"].get(split) != fingerprints[split]]:
            raise UserError(
                f"{folder}: the {changed[0]!r} problems have changed since this run began. "
                "Restore the files, or choose another --out."
            )
        elif is_longer(recipe, run) and hardware.rank() == 0:
            for outdated in (RESULTS, SCORES):
                (folder / outdated).unlink(missing_ok=True)
            write_atomically(folder / RECIPE, to_toml(Resolved(recipe, run.info["scaled_down"])))
        hardware.gather(None)
        # The settings that may change on resuming take effect without being stored.
        run.recipe = recipe
        yield run


def has_begun(folder: Path) -> bool:
    return (folder / STATE).exists() or (folder / RESULTS).exists()


def create_run(folder: Path, recipe: Recipe, model: Model, **info: Any) -> Run:
    """Make a run of weights that were trained elsewhere. `info` goes into ``run.json``."""
    if existing_run(folder, recipe):
        raise UserError(f"{folder}: already holds a run. Choose another --out.")
    with claim(folder):
        run = _start(folder, Resolved(recipe, []), imported=True, **info)
        run.save_weights({"best": model.state_dict()})
    return run


@contextmanager
def open_solver_run(
    folder: Path, name: str, data: DatasetChoice, store: Store, packs: Mapping[str, Pack]
) -> Iterator[Run]:
    """Claim a folder for one solver's answers to these problems."""
    fingerprints = {split: pack.fingerprint for split, pack in packs.items()}
    _run_in(folder)
    with claim(folder):
        if not (run := _run_in(folder)):
            facts = {"name": name, "solver": True, "source": store.folder.name, "data": fingerprints}
            run = _write_start(folder, tomli_w.dumps({"data": unstructure(data)}), facts)
        if not run.info.get("solver") or run.info["data"] != fingerprints:
            raise UserError(f"{folder}: holds a model, or answers to other problems. Choose another `out`.")
        if (earlier := run.info["name"]) != name:
            raise UserError(
                f"{folder}: holds the answers of {earlier!r}, not {name!r}. Choose another `out`, "
                f"or pass name={earlier!r} if the solver is the same."
            )
        yield run


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Be the only command that writes to a folder."""
    lock = FileLock(folder / ".lock")
    if hardware.rank() == 0:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except Timeout as error:
            raise UserError(
                f"{folder}: another run is writing to it. Wait for that, or choose another --out."
            ) from error
    try:
        yield
    finally:
        lock.release()


def _start(folder: Path, resolved: Resolved, **info: Any) -> Run:
    values = flatten(unstructure(resolved.recipe)).values()
    named = [item for value in values for item in (value if isinstance(value, list) else [value])]
    registered = {
        key: {"file": offer.package, "code": offer.code}
        for key, offer in registry().registered().items()
        if key.partition(".")[2] in named
    }
    facts = {"scaled_down": resolved.scaled_down, "changed": dict(resolved.changed), "registered": registered}
    return _write_start(folder, to_toml(resolved), facts | info)


def _write_start(folder: Path, recipe: str, info: Mapping[str, Any]) -> Run:
    """Write the files that make a claimed folder a run."""
    if hardware.rank() == 0:
        versions = {"python": platform.python_version(), "torch": torch.__version__, **registry().versions}
        record = {
            "format": RUN_FORMAT,
            "name": folder.name,
            "scaled_down": [],
            "limits_obeyed": True,
            "data": {},
        }
        write_atomically(folder / INFO, json.dumps(record | {**info, "versions": versions}, indent=1) + "\n")
        write_atomically(folder / RECIPE, recipe)
    hardware.gather(None)
    return Run(folder)
