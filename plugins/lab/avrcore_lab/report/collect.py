"""Reading the runs under some folders into studies."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from avrcore import UserError
from avrcore.cli import say
from avrcore.recipe import registry, structure
from avrcore.runs import (
    INFO,
    RESULTS,
    Run,
    same_experiment,
)
from avrcore_lab.layout import MANIFEST, Layout, Quoted, Statistic, assignment, read_record, weights_digest
from avrcore_lab.report.find import Found, find_runs
from avrcore_lab.report.result import Result
from avrcore_lab.report.study import Study, group_results

NAMES_SHOWN = 5
FIELDS = (
    "dataset",
    "provenance",
    "whole",
    "scaled_down",
    "seed",
    "chance",
    "counts",
    "accuracy",
    "breakdown",
)


def collect(
    folders: Sequence[Path], by: str | None = None, statistic: Statistic | None = None
) -> list[Study]:
    """The studies under some folders. `by` and `statistic` replace those of their sweep files."""
    studies: dict[object, Study] = {}
    homes: dict[Study, Path | None] = {}
    unfinished: defaultdict[Study, list[Found]] = defaultdict(list)
    for found in find_runs(folders):
        study = studies.setdefault(_sweep_key(found), _study(found.manifest))
        homes.setdefault(study, found.home)
        results = list(_results(Run(found.folder), found.entry)) if (found.folder / INFO).exists() else []
        study.results += results
        if len(results) < max(1, len(found.entry.get("evaluations", ()))):
            unfinished[study].append(found)
    for study, left in unfinished.items():
        names = ", ".join(found.name for found in left[:NAMES_SHOWN]) + (", …" if left[NAMES_SHOWN:] else "")
        study.notes.append(f"{len(left)} run(s) are unfinished, failed or unscored, and left out: {names}.")
        say("Left out, as unfinished, failed or unscored:\n  " + "\n  ".join(str(one.folder) for one in left))
    titles = Counter(study.title for study in homes)
    for study, home in homes.items():
        if home and titles[study.title] > 1:
            study.title += f" ({os.path.relpath(home)})"
    for study in studies.values():
        study.layout = attrs.evolve(
            study.layout, by=by or study.layout.by, statistic=statistic or study.layout.statistic
        )
        group_results(study)
        if any(result.is_transfer and "weights" not in result.record for result in study.results):
            study.notes.append(
                "It is unknown which weights some scores are of. Repeat the sweep to renew them."
            )
    if not (finished := [study for study in studies.values() if study.groups]):
        raise UserError(
            f"{', '.join(map(str, folders))}: no finished run. Make some with `avrcore run` or `sweep`."
        )
    return finished


def _sweep_key(found: Found) -> object:
    """Folders that one sweep file filled are one study. A title alone proves nothing."""
    if not (found.home and found.manifest and (file := found.manifest.get("file"))):
        return found.home
    return found.manifest["title"], file if file in registry().recipes() else (found.home / file).resolve()


def _study(manifest: dict[str, Any] | None) -> Study:
    if manifest is None:
        return Study(title="Runs")
    return Study(
        title=manifest["title"],
        corner=manifest["corner"],
        layout=structure(manifest["report"], Layout, f"{MANIFEST}: report"),
        quoted=manifest["quoted"] and structure(manifest["quoted"], Quoted, f"{MANIFEST}: quoted"),
    )


def _results(run: Run, entry: dict[str, Any]) -> Iterator[Result]:
    weights = weights_digest(run.folder) if entry.get("evaluations") else None
    for label, file in (entry.get("evaluations") or {entry.get("column"): RESULTS}).items():
        if (path := run.folder / file).exists():
            record = read_record(path, *FIELDS)
            if weights and record.get("weights", weights) != weights:
                continue  # the run has been trained again since
            if record["accuracy"].keys() & {"test", "val"}:
                row = entry.get("row") or _own_name(run, record["dataset"])
                column = label or record["dataset"]
                told = {
                    key: entry[key] for key in ("changed", "varied", "candidate", "contest") if key in entry
                }
                yield Result(run=run, record=record, row=row, column=column, **told)


def _own_name(run: Run, dataset: str) -> str:
    """Its recipe's name less the dataset's, and what made it another experiment."""
    changed = run.info.get("changed", {})
    # The column names the dataset.
    keys = [key for key in changed if key != "data.name" and not same_experiment([key])]
    listed = ", ".join(assignment(key, changed[key]) for key in keys)
    return run.info["name"].removesuffix(f"_{dataset}") + (listed and f" ({listed})")
