"""A run's folder. Every file in it is replaced atomically, and by the first process only."""

import io
import json
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import torch
lazy from torch import Tensor

from avrcore.config import DatasetChoice, structure, unstructure
from avrcore.console import say
from avrcore.data.npz import read_npz
from avrcore.errors import UserError
from avrcore.files import (
    BEST,
    INFO,
    METRICS,
    RECIPE,
    RESULTS,
    SCORES,
    STATE,
    parse_json,
    read_toml,
    require_format,
    write_atomically,
)
from avrcore.recipe import build_recipe, nest, require_sections
from avrcore.registry import registry, run_folder
from avrcore.runs.migration import as_it_was_read
from avrcore.settings import Recipe
lazy from avrcore import hardware
lazy from avrcore.assembly import assemble
lazy from avrcore.model import Model
lazy from avrcore.weights import load_strictly, read_tensors, write_tensors

RUN_FORMAT = 1


class Run:
    """A folder that `avrcore run`, `avrcore import` or `avrcore.score` made; or a ``pretrained/...`` name."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = run_folder(folder)
        if not (path := self.folder / INFO).is_file():
            raise UserError(f"{folder}: not a run (it has no {INFO}). Name a folder that `avrcore run` made.")
        self.info = require_format(str(path), parse_json(str(path), path.read_bytes()), RUN_FORMAT)
        """``name``, ``versions``, ``scaled_down`` (the changes) and ``data`` (the splits' fingerprints)."""
        self.title: str = self.info["name"] if self.info.get("shipped") else str(self.folder)
        """What messages call it. A shipped model's folder, deep in a package, would tell its user nothing."""

    @cached_property
    def recipe(self) -> Recipe:
        if self.info.get("solver"):
            raise UserError(
                f"{self.folder}: holds a solver's answers, and no model. `report` and `compare` read it."
            )
        try:
            return build_recipe([self.settings], str(self.folder / RECIPE))
        except UserError as error:
            found, advice = registry(), [str(error)]
            for key, origin in self.info.get("registered", {}).items():
                if key not in found.components:
                    advice.append(
                        f"The run needs {key}, from {origin['file']}. If you trust it, pass it with --plugin."
                    )
            if absent := self.info.get("versions", {}).keys() - found.versions.keys() - {"python", "torch"}:
                advice.append(f"Installed when the run was made, but not now: {', '.join(sorted(absent))}.")
            raise UserError("\n".join(advice)) from error

    @property
    def edited(self) -> list[str]:
        """Its registered components whose code has changed since it began."""
        now = registry().registered()
        return [
            key
            for key, origin in self.info.get("registered", {}).items()
            if key in now and now[key].code != origin["code"] and not key.startswith("callback.")
        ]

    @property
    def settings(self) -> dict[str, Any]:
        """The tables of its ``recipe.toml``, which can be read without the plugins that they name."""
        stored = read_toml(self.folder / RECIPE)
        table = as_it_was_read(stored, stored, self.info)
        return {key: value for key, value in table.items() if key != "scaled_down"}

    @property
    def data(self) -> DatasetChoice:
        """Its ``[data]`` table, which needs none of its model's plugins."""
        return structure(self.settings.get("data"), DatasetChoice, f"{self.folder / RECIPE}: data")

    def test_scores(self) -> dict[str, dict[str, NDArray[Any]]]:
        """For each test split, its ``scores``, ``answers`` and ``names``."""
        if self.info.get("shipped"):
            raise UserError(
                f"{self.title}: a shipped model keeps no scores of single problems. "
                "`avrcore eval --predictions` gives them."
            )
        try:
            arrays = read_npz(SCORES, (self.folder / SCORES).read_bytes())
        except (UserError, FileNotFoundError) as error:
            raise UserError(
                f"{self.folder / SCORES}: missing or damaged. Delete {RESULTS}, and repeat the run's command."
            ) from error
        splits: dict[str, dict[str, NDArray[Any]]] = {}
        for key, array in arrays.items():
            split, _, name = key.rpartition("/")
            splits.setdefault(split, {})[name] = array
        return splits

    def recipe_with(self, overrides: Mapping[str, Any]) -> Recipe:
        """The run's recipe, to score other data or to score in another way."""
        require_sections(overrides, ("data", "eval"))
        # What was safe on the training data need not be safe on the other data, where nothing is trained.
        untrained: dict[str, Any] = {"train": {"augment": [], "unsafe_augment": []}}
        return build_recipe([unstructure(self.recipe), untrained, nest(overrides)], self.title)

    @property
    def results(self) -> dict[str, Any] | None:
        """``results.json``; None until the run has finished."""
        path = self.folder / RESULTS
        return (
            require_format(str(path), parse_json(str(path), path.read_bytes()), RUN_FORMAT)
            if path.exists()
            else None
        )

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """A record for each epoch so far."""
        path = self.folder / METRICS
        return (
            [parse_json(str(path), line) for line in path.read_bytes().splitlines()] if path.exists() else []
        )

    def save_arrays(self, name: str, arrays: Mapping[str, Any]) -> None:
        if hardware.rank() == 0:
            buffer = io.BytesIO()
            np.savez(buffer, **arrays)
            write_atomically(self.folder / name, buffer.getvalue())

    def is_finished(self, model: Model) -> bool:
        """Whether it has its results, and sound weights, which are then loaded into `model`."""
        if self.results is None:
            return False
        try:
            self.load_weights(model)
        except UserError:
            return False
        return True

    def load_weights(self, model: Model, name: str = "best", parts: Sequence[str] = ()) -> Model:
        """Fill a model, or only some `parts` of it, from ``best``, ``unadapted`` or ``epochs/0001``."""
        path = self.folder / f"{name}.safetensors"
        weights, _ = read_tensors(path, "Repeat the command that made the run, to write it again.")
        remedy = (
            "Use the components, format and data.size that the run was made with. "
            "To start a new run from some parts only, list those that match in train.init_parts."
        )
        load_strictly(model, weights, path, remedy, parts)
        return model

    def model(self, device: torch.device, recipe: Recipe | None = None) -> Model:
        """The selected model, ready to answer."""
        for key in self.edited:
            say(f"Note: the code of {key} has changed since {self.folder} was trained.")
        with hardware.memory_advice("the model's widths"):
            return hardware.place(self.load_weights(assemble(recipe or self.recipe).model), device).eval()

    def load_state(self) -> tuple[dict[str, dict[str, Tensor]], dict[str, Any]] | None:
        if not (path := self.folder / STATE).exists():
            return None
        remedy = f"Delete it to train again from the start; copy {BEST} first to keep it."
        tensors, facts = read_tensors(path, remedy)
        # The checksum covers the facts and the numbers, but not the tensors' names.
        if facts is None or facts.pop("tensors", sorted(tensors)) != sorted(tensors):
            raise UserError(f"{path}: damaged (its header has changed). {remedy}")
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = tensor
        return groups, facts

    def save_state(self, groups: Mapping[str, Mapping[str, Tensor]], facts: dict[str, Any]) -> None:
        if hardware.rank() == 0:
            tensors = {
                f"{group}/{name}": tensor for group in groups for name, tensor in groups[group].items()
            }
            write_tensors(self.folder / STATE, tensors, facts | {"tensors": sorted(tensors)})

    def save_weights(self, by_name: Mapping[str, Mapping[str, Tensor]]) -> None:
        if hardware.rank() == 0:
            for name, weights in by_name.items():
                write_tensors(self.folder / f"{name}.safetensors", weights)

    def save_metrics(self, history: list[dict[str, Any]]) -> None:
        if hardware.rank() == 0:
            write_atomically(self.folder / METRICS, "".join(json.dumps(record) + "\n" for record in history))

    def save_results(self, results: dict[str, Any], arrays: Mapping[str, Any]) -> None:
        """Write the test scores, then the results, whose presence says that the run has finished."""
        self.save_arrays(SCORES, arrays)
        if hardware.rank() == 0:
            write_atomically(self.folder / RESULTS, json.dumps(results, indent=1) + "\n")
