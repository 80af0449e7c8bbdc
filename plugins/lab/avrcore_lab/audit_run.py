"""How far a trained model answers without reading the question."""

from typing import Any

import attrs
import numpy as np
import torch

from avrcore import UserError
from avrcore.data import Pack
from avrcore.runs import Run, open_held_out, solved, summarise
from avrcore.train import score_splits, using
from avrcore_lab.audit import beats_chance, line, percent_of


def swap_contexts(pack: Pack, context: int) -> Pack:
    """The same candidates or queries and the same answers, each under the context of another problem."""
    rows, panels = pack.rows, pack.shape[0]
    if rows.shape[1] == 1:
        rows = rows * panels + np.arange(panels)  # a problem's record is its panels' records, end to end
    # Neighbours in a release often share a concept, so the problems pass contexts round a shuffled ring.
    ring = np.random.default_rng(0).permutation(len(pack))
    swapped = rows.copy()
    swapped[ring, :context] = rows[np.roll(ring, 1), :context]
    return attrs.evolve(pack, rows=swapped)


def audit_run(run: Run, overrides: dict[str, Any], limit: int, device: torch.device) -> dict[str, Any]:
    """The keys are those of ``avrcore audit RUN --json``. It scores `limit` problems of each test split."""
    model = run.model(device, run.recipe_with(overrides))
    recipe, store, held_out = open_held_out(run, overrides, encoder=model.encoder)
    samples = {split: pack.select(pack.labelled).sample(limit) for split, pack in held_out.packs.items()}
    if not (packs := {split: pack for split, pack in samples.items() if len(pack) > 1}):
        raise UserError(
            f"{run.title}: swapping contexts takes two labelled test problems in one split. "
            "Raise --problems, or name other data with --set."
        )
    format = store.dataset.format
    swapped = {split: swap_contexts(pack, format.context) for split, pack in packs.items()}
    with using(device):
        scores = {
            "accuracy": score_splits(model, recipe, packs, device),
            "context_swapped": score_splits(model, recipe, swapped, device),
        }
    summaries = {name: summarise(own, packs, ()) for name, own in scores.items()}
    marks = np.concatenate(
        [solved(scores["context_swapped"][split], packs[split].answers) for split in packs]
    )
    return {
        "run": str(run.folder),
        "dataset": store.name,
        "provenance": store.provenance,
        "format": str(format),
        "chance": 1 / format.options,
        "left_out": held_out.left_out,
        "training_known": held_out.complete,
        **{name: summary["accuracy"]["test"] for name, summary in summaries.items()},
        **{
            key: {name: summary[key]["test"] for name, summary in summaries.items()}
            for key in ("scored", "interval")
        },
        "flags": ["context_swapped"] if beats_chance(marks, 1 / format.options) else [],
    }


def describe_run(found: dict[str, Any]) -> str:
    """A run's audit as lines of text."""
    lines = [
        "{run}: test problems of {dataset}; provenance {provenance}; chance {chance:.1%}".format_map(found)
    ]
    for label, key in (("As they are", "accuracy"), ("Context swapped", "context_swapped")):
        lines.append(line(found, label, key, percent_of(found, key)))
    if found["flags"]:
        lines.append("It beats chance with the wrong context, so part of its accuracy is not reasoning.")
    return "\n".join(lines)
