"""One run of a sweep, as a worker does it."""

import json
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs

from avrcore import UserError, evaluate, run
from avrcore.cli import load_plugin
from avrcore.data import Store, write_atomically
from avrcore.recipe import DatasetChoice
from avrcore.runs import RESULTS, Run
from avrcore_lab.layout import read_record, weights_digest

FilesKey = Callable[[DatasetChoice], str | None]


def files_key(data: DatasetChoice) -> str | None:
    """Changes whenever a dataset's files do. None for generated problems, which their settings fix."""
    if not (data.config.root or data.config.table):
        return None
    try:
        return Store(data).folder.name
    except UserError, OSError:
        return "unreadable"  # the run will say why


@attrs.frozen(kw_only=True)
class Task:
    recipe: str
    overrides: dict[str, Any]
    evaluations: dict[str, tuple[str, dict[str, Any]]]
    """For each label, a file within the run and the settings to score with."""
    epochs: int
    plugins: tuple[Path, ...]
    """The files that the sweep was given with ``--plugin``."""
    folder: Path = Path()

    def _due_evaluations(self, key_of: FilesKey) -> dict[Path, dict[str, Any]]:
        """The files that are missing or out of date, each with what its scores must be of."""
        run, due = Run(self.folder), {}
        weights = weights_digest(self.folder) if self.evaluations else None
        for file, changes in self.evaluations.values():
            path, files = self.folder / file, key_of(run.recipe_with(changes).data)
            subject: dict[str, Any] = {"overrides": changes, "files": files}
            subject |= {"weights": weights} if weights else {}
            stored = read_record(path) if path.exists() else {}
            if any(stored.get(key) != value for key, value in subject.items()):
                due[path] = subject
        return due

    def _is_trained(self, key_of: FilesKey) -> bool:
        if not (self.folder / RESULTS).exists():
            return False
        run = Run(self.folder)
        same_files = key_of(run.recipe.data) in (None, run.info.get("source"))
        return same_files and run.recipe.train.epochs == self.epochs

    def is_finished(self, key_of: FilesKey) -> bool:
        """Whether it has all its scores, and they are of today's weights and files."""
        return self._is_trained(key_of) and not self._due_evaluations(key_of)

    def perform(self, device: str) -> str | None:
        """Train or resume, then evaluate. Returns what went wrong, which standard error also gets."""
        try:
            for file in self.plugins:
                load_plugin(file)
            if not self._is_trained(files_key):
                # For a finished run whose files were touched, this checks that the problems are the same.
                run(self.recipe, self.overrides, self.folder, device)
            for path, subject in self._due_evaluations(files_key).items():
                path.unlink(missing_ok=True)  # should scoring fail, no report may show the old score
                results = evaluate(self.folder, subject["overrides"], device) | subject
                path.parent.mkdir(exist_ok=True)
                write_atomically(path, json.dumps(results, indent=1) + "\n")
        except Exception as error:  # a plugin may raise anything, and the other runs go on
            traceback.print_exception(error, limit=0 if isinstance(error, UserError) else None, chain=False)
            return str(error) if isinstance(error, UserError) else repr(error)
        return None
