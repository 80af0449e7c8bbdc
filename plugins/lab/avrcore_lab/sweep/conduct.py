"""A sweep from start to end: plan, skip what is finished, perform the rest, and say how each run went."""

import json
import os
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import attrs
from filelock import FileLock

from avrcore import UserError
from avrcore.cli import say
from avrcore.data import write_atomically
from avrcore.recipe import registry, unstructure
from avrcore.runs import INFO, RESULTS, Run, existing_run
from avrcore.train import assemble
from avrcore_lab.layout import MANIFEST, MANIFEST_FORMAT, Quoted, assignment, read_manifest
from avrcore_lab.report.choice import winners
from avrcore_lab.report.collect import collect
from avrcore_lab.report.result import INCIDENTAL
from avrcore_lab.sweep.file import Sweep
from avrcore_lab.sweep.labels import refuse_false_labels
from avrcore_lab.sweep.local import Outcome
from avrcore_lab.sweep.plan import Planned, column_axis, combinations, plan
from avrcore_lab.sweep.quotes import quoted_figures
from avrcore_lab.sweep.task import files_key


class Place(Protocol):
    """Where runs are performed."""

    on_cpu: bool

    def perform(self, runs: Sequence[Planned], logs: Path) -> Generator[Outcome]: ...


def conduct(
    sweep: Sweep, overrides: Mapping[str, Any], only: Sequence[str], out: Path, place: Place, *, dry_run: bool
) -> bool:
    """Returns whether no run failed."""
    if out.is_file() or (out / INFO).exists():
        raise UserError(f"{out}: is a file or a single run. Choose another --out.")
    runs = list(plan(sweep, overrides, only, out, on_cpu=place.on_cpu))
    if not runs:
        raise UserError(f"{sweep.path}: skip and --only leave no run. Remove one of them.")
    refuse_false_labels(sweep, overrides, on_cpu=place.on_cpu)
    _refuse_other_sweep(sweep, out)
    quoted = quoted_figures(sweep)
    for run in runs:
        existing_run(run.task.folder, run.recipe)
    key_of = cache(files_key)  # listing a release is slow, and many runs share one
    left = [run for run in runs if not run.task.is_finished(key_of)]
    # Seeds do not change what fits.
    for run in {run.name.rpartition("/")[0]: run for run in left}.values():
        try:
            assemble(run.recipe)
        except UserError as misfit:
            raise UserError(f"{sweep.path} ({run.name}): {misfit}") from misfit
    summary = f"{sweep.title}: {len(runs)} run(s) in {out}, {len(runs) - len(left)} already finished."
    if dry_run:
        width, states = max(len(run.name) for run in runs), {run.name: _state(run) for run in left}
        for run in runs:
            settings = " ".join(assignment(key, value) for key, value in run.task.overrides.items())
            state = states.get(run.name, "finished")
            print(f"{state:<9}{run.name:<{width}}  {Path(run.task.recipe).name} {settings}".rstrip())
        say(summary)
        return True

    say(summary)
    _write_manifest(sweep, quoted, overrides, runs, out)
    failed = 0
    if left:
        with closing(place.perform(left, out / "logs")) as outcomes:
            for number, (run, error, log) in enumerate(outcomes, 1):
                failed += error is not None
                news = _accuracy(run, sweep) if error is None else f"FAILED: {error} (log: {log})"
                say(f"[{number}/{len(left)}] {run.name}: {news}")
    if failed:
        say(f"{failed} of {len(runs)} run(s) failed. Repeat the command to try them again.")
    else:
        if sweep.layout.choose:
            for winner in (winner for study in collect([out]) for winner in winners(study)):
                say(f"Best on validation for {winner.contest}: {winner.candidate} ({winner.val.text}%)")
        say(f"All {len(runs)} run(s) have finished. Next: avrcore report {out}")
    return not failed


def _state(run: Planned) -> str:
    if (run.task.folder / RESULTS).exists() and Run(run.task.folder).recipe.train.epochs == run.task.epochs:
        return "check"
    return "resume" if (run.task.folder / INFO).exists() else "new"


def _accuracy(run: Planned, sweep: Sweep) -> str:
    accuracy = json.loads((run.task.folder / RESULTS).read_bytes())["accuracy"]
    splits = ("val",) if sweep.layout.choose else ("val", "test")
    return ", ".join(f"{split} {accuracy[split]:.1%}" for split in splits if split in accuracy) or "done"


def _file_name(sweep: Sweep, out: Path) -> str:
    """An installed name, or else a path from `out`, which stays true when a project is moved as a whole."""
    installed = (
        name for name, path in registry().recipes().items() if path == sweep.path or name == str(sweep.path)
    )
    return next(installed, None) or os.path.relpath(sweep.path.resolve(), out.resolve())


def _refuse_other_sweep(sweep: Sweep, out: Path) -> None:
    """A file that is gone has been renamed, and hands its folder on."""
    if (owner := (read_manifest(out) or {}).get("file")) in (None, _file_name(sweep, out)):
        return
    path = registry().recipes().get(owner) or (out / owner).resolve()
    if path.is_file():
        raise UserError(f"{out}: holds the runs of another sweep file, {path}. Choose another --out.")


def _corner(sweep: Sweep) -> str:
    """The axis across the table, if its labels are bare values."""
    axis = column_axis(sweep) or ""
    return axis if "." in axis or any(point.label[:1].isdigit() for point in sweep.axes.get(axis, ())) else ""


def _write_manifest(
    sweep: Sweep, quoted: Quoted | None, overrides: Mapping[str, Any], runs: Sequence[Planned], out: Path
) -> None:
    """Record each run's place in the table, keeping those of earlier commands."""
    changed = [assignment(key, value) for key, value in overrides.items() if key not in INCIDENTAL]
    entries = {
        run.name: {
            "row": run.row,
            "column": run.column,
            "changed": changed,
            "candidate": run.combination.heading(sweep.layout.choose or ()),
            "contest": run.combination.name_without(sweep.layout.choose or ()),
            "varied": any(
                not key.startswith("data.")
                for point in run.combination.points.values()
                for key in point.settings
            ),
            "evaluations": {label: file for label, (file, _) in run.task.evaluations.items()},
        }
        for run in runs
    }
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".lock"):
        # A run that never began is forgotten once the file no longer asks for it.
        wanted = {"/".join(combination.folders) for combination in combinations(sweep)}
        earlier = {
            name: entry
            for name, entry in (read_manifest(out) or {}).get("runs", {}).items()
            if name.rpartition("/")[0] in wanted or (out / name / INFO).exists()
        }
        manifest = {
            "format": MANIFEST_FORMAT,
            "file": _file_name(sweep, out),
            "title": sweep.title,
            "corner": _corner(sweep),
            "report": unstructure(sweep.layout),
            "quoted": quoted and attrs.asdict(quoted),
            "runs": earlier | entries,
        }
        write_atomically(out / MANIFEST, json.dumps(manifest, indent=1) + "\n")
