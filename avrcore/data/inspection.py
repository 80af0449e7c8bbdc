"""What a dataset holds, and what is wrong with it."""

from collections import Counter
from itertools import combinations
from typing import Any

import numpy as np

from avrcore.data.splits import SPLITS
from avrcore.data.store import Store


def inspect(store: Store) -> dict[str, Any]:
    """Read every problem. The keys are those of ``avrcore data inspect --json``."""
    faults: list[str] = []
    packs = store.prepare(optional=SPLITS, faults=faults)
    faults += [f"The {role!r} split is empty." for role in SPLITS if not store.splits(role)]
    overlap = {}
    for (name, pack), (other_name, other) in combinations(packs.items(), 2):
        if (shared := pack.repeats(other.marks, other.sketches)).any():
            first = int(shared.argmax())
            twin = other.name(int(other.repeats(pack.marks[first], pack.sketches[[first]]).argmax()))
            overlap[f"{name}/{other_name}"] = int(shared.sum())
            faults.append(
                f"{shared.sum()} problem(s) occur in both {name} and {other_name}, "
                f"such as {pack.name(first)} = {twin}."
            )
    for name, pack in packs.items():
        context, answer = pack.marks[:, 0].T
        _, firsts = np.unique(context ^ answer, return_index=True)
        if len(again := np.setdiff1d(np.arange(len(pack)), firsts)):
            faults.append(
                f"{len(again)} problem(s) of {name} repeat others in it, such as {pack.name(int(again[0]))}."
            )
    format = store.dataset.format
    return {
        "dataset": store.name,
        "provenance": store.provenance,
        "whole": store.whole,
        "format": str(format),
        "shape": [format.panels, store.dataset.channels, store.config.size, store.config.size],
        "counts": {split: len(pack) for split, pack in packs.items()},
        "unlabelled": {
            split: int((~pack.labelled).sum()) for split, pack in packs.items() if not pack.labelled.all()
        },
        "overlap": overlap,
        "worked_round": dict(sum((Counter(pack.notes) for pack in packs.values()), Counter())),
        "faults": faults,
        "cache": str(store.folder),
    }
