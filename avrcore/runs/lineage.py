"""What a run and its ancestors trained on, so that none of it is scored as unseen."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from avrcore.data.identity import Marks, name_mark
from avrcore.data.npz import read_npz
from avrcore.data.pack import Pack
from avrcore.data.store import Store
from avrcore.errors import UserError
from avrcore.files import TRAINED
from avrcore.runs.folder import Run


class Trained(NamedTuple):
    """The contents of ``trained.npz``."""

    marks: Marks = np.zeros((0, 2), np.uint64)
    sketches: NDArray[np.float16] = np.zeros((0, 0), np.float16)
    digests: NDArray[np.uint64] = np.zeros(0, np.uint64)
    """Of whole problems, for those whose marks are not known."""
    complete: bool = True
    """Whether the marks cover everything that the weights learnt from."""

    def plus(self, pack: Pack) -> Trained:
        marks = np.concatenate([self.marks, pack.marks.reshape(-1, 2)])
        alike = [each for each in (self.sketches, pack.sketches) if each.size] or [self.sketches]
        # Sketches of another length are another dataset's, and the marks still cover its problems.
        sketches = np.concatenate([each for each in alike if each.shape[1] == alike[-1].shape[1]])
        return self._replace(marks=np.unique(marks[marks[:, 0] != 0], axis=0), sketches=sketches)


def _stored(run: Run) -> dict[str, NDArray[Any]]:
    if not (path := run.folder / TRAINED).exists():
        return {}
    return read_npz(
        str(path),
        path.read_bytes(),
        required=["digests"],
        optional=["marks", "sketches", "complete", "names"],
    )


def trained_on(run: Run, descendants: tuple[Run, ...] = ()) -> Trained:
    """What the run remembers. If that is only digests, the rest is worked out from its data if possible."""
    stored = _stored(run)
    if "marks" in stored:
        return Trained(stored["marks"], stored["sketches"], stored["digests"], bool(stored["complete"]))
    known = Trained(complete=not run.info.get("imported"))
    parent = run.settings.get("train", {}).get("init")
    if parent:
        known = Trained(complete=False)
        with suppress(UserError):
            if Run(parent).folder not in [each.folder for each in descendants]:
                known = trained_on(Run(parent), (*descendants, run))
    named = np.array([name_mark(name) for name in stored.get("names", ())], np.uint64).reshape(-1, 2)
    known = known._replace(marks=np.concatenate([known.marks, named]))
    with suppress(UserError):
        if "train" in run.info["data"] and (pack := recorded_training(run, Store(run.recipe.data))):
            return known.plus(pack)
    return known._replace(
        digests=np.union1d(known.digests, stored.get("digests", known.digests)), complete=False
    )


def recorded_training(run: Run, store: Store) -> Pack | None:
    """For a run that stored no marks, the very problems that it began with, if the store still has them."""
    if "marks" in (stored := _stored(run)):
        return None
    pack = store.pack(store.require("train")[0])
    pack = pack.select(np.isin(pack.digests, stored.get("digests", pack.digests)))
    return pack if pack.fingerprint == run.info["data"]["train"] else None
