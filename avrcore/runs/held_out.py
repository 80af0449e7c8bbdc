"""The problems that a run may be scored on. Every command that scores or shows them gets them here."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from avrcore.config import unstructure
from avrcore.console import say
from avrcore.data.pack import Pack
from avrcore.data.store import Store
from avrcore.errors import UserError
from avrcore.runs.folder import Run
from avrcore.runs.lineage import trained_on
from avrcore.settings import Recipe
lazy from avrcore.data.measuring import measuring
lazy from avrcore.interfaces.network import Encoder


class Unseen(NamedTuple):
    """Held-out splits, less what a run trained on."""

    packs: dict[str, Pack]
    left_out: dict[str, int]
    complete: bool
    """Whether all that it trained on is known."""


def as_scored(packs: Mapping[str, Pack], recipe: Recipe) -> dict[str, Pack]:
    """Held-out splits, with validation cut to ``eval.val_limit``."""
    limit = recipe.eval.val_limit
    return {split: pack.sample(limit) if split.startswith("val") else pack for split, pack in packs.items()}


def unseen(run: Run, packs: Mapping[str, Pack]) -> Unseen:
    """Validation also loses its repeats of test problems, which must have no part in choosing an epoch."""
    trained, kept, left_out = trained_on(run), {}, {}
    tests = [split for split in packs if split.startswith("test")]
    if not trained.complete:
        say(f"Note: what {run.title} trained on is not fully known, and may be among these problems.")
    for split, pack in packs.items():
        seen = pack.repeats(trained.marks, trained.sketches) | np.isin(pack.digests, trained.digests)
        if count := int(seen.sum()):
            left_out[split] = count
            say(f"Left out of {split}: {count:,} of {len(pack):,} problems, which the model has trained on.")
        for test in () if split in tests else tests:
            seen |= pack.repeats(packs[test].marks, packs[test].sketches)
        if more := int(seen.sum()) - count:
            say(f"Left out of {split}: {more:,} of {len(pack):,} problems, which are also test problems.")
        if not seen.all():
            kept[split] = pack.select(~seen) if seen.any() else pack
    if (needed := tests or list(packs)) and kept.keys().isdisjoint(needed):
        raise UserError(
            f"{run.title}: the model has trained on all of these {needed[0].partition('_')[0]} problems. "
            "Score it on other data."
        )
    return Unseen(kept, left_out, trained.complete)


def open_held_out(
    run: Run,
    overrides: Mapping[str, Any] | None = None,
    roles: Sequence[str] = ("test",),
    encoder: Encoder | None = None,
) -> tuple[Recipe, Store, Unseen]:
    """The run's problems in these `roles`; or, with ``data.*`` overrides, other problems.

    Given the run's `encoder`, the packs may hold its measurements.
    """
    overrides = overrides or {}
    recipe = run.recipe_with({"eval.test": True, **overrides})
    store = Store(recipe.data, None if encoder is None else measuring(recipe, encoder))
    roles = [role for role in roles if role != "test" or recipe.eval.test] or ["val"]
    whole = store.prepare(optional=roles)
    if not whole:
        store.require(roles[-1])
    _say_scaled_data(run, recipe, overrides)
    if "test" in roles and overrides.keys().isdisjoint(("data.name", "data.root", "data.table")):
        _refuse_changed_tests(run, store if recipe.data == run.recipe.data else Store(run.recipe.data))
        if not run.recipe.eval.test:  # otherwise they were compared before it trained
            store.refuse_copies(whole, "val")
    return recipe, store, unseen(run, as_scored(whole, recipe))


def scored_problems(run: Run) -> tuple[Store, dict[str, tuple[Pack, NDArray[Any]]]]:
    """For each test split of a finished run, the very problems that it scored, and their scores."""
    stored, store, found = run.test_scores(), Store(run.data), {}
    _refuse_changed_tests(run, store)
    for split, arrays in stored.items():
        pack = store.any_pack(split)
        if len(arrays["names"]) < len(pack):
            pack = pack.select(np.isin(pack.names, np.char.encode(arrays["names"], "utf-8")))
        found[split] = pack, arrays["scores"]
    return store, found


def _refuse_changed_tests(run: Run, own: Store) -> None:
    tests = {split: found for split, found in run.info["data"].items() if split.startswith("test")}
    # The cache's key stands for the files, so their pixels are compared only when it has changed.
    if not tests or own.folder.name == run.info.get("source"):
        return
    for split, fingerprint in tests.items():
        if split not in own.counts or own.any_pack(split).fingerprint != fingerprint:
            raise UserError(
                f"{run.title}: the {split!r} problems have changed since the run was made. "
                "Restore the files, or name them with --set data.root=... to score them as other data."
            )


def _say_scaled_data(run: Run, recipe: Recipe, overrides: Mapping[str, Any]) -> None:
    """A scaled-down run keeps its narrower choice of problems on other files, which is easy to overlook."""
    changes = [change.partition(" (from ")[0] for change in run.info["scaled_down"]]
    used = {f"data.{key} = {value}" for key, value in unstructure(recipe.data).items()}
    kept = [change for change in changes if change in used and change.partition(" ")[0] not in overrides]
    if kept and any(key.startswith("data.") for key in overrides):
        say(
            f"Note: the run was scaled down, and keeps {', '.join(kept)}. --set KEY=none lifts one that "
            "limits the problems; the model needs those that shape the pictures."
        )
