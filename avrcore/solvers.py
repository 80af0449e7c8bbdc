"""Scoring any function that answers problems, such as a program or a vision-language model."""

import inspect
import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from PIL import Image

from avrcore.config import DatasetChoice
from avrcore.console import progress, say
from avrcore.data.pack import Pack
from avrcore.data.pictures import Pixels
from avrcore.data.sheet import SIDE, draw_panels
from avrcore.data.store import Store
from avrcore.errors import UserError
from avrcore.files import ANSWERS, parse_json
from avrcore.interfaces.format import ProblemFormat
from avrcore.recipe import data_choice
from avrcore.results import describe_scores, test_arrays
from avrcore.runs.held_out import Unseen
from avrcore.runs.opening import open_solver_run

Key = tuple[str, int, int]
"""A split, a problem's place in it, and one of its questions."""
Record = dict[str, Any]
"""A line of the answers file: its `Key` and ``seconds``, with ``scores``, ``unreadable`` or ``failed``."""

MAX_WORKERS = 256
REPLY_LENGTH = 2000


@attrs.frozen(eq=False)
class Question:
    """What a solver is given. It has no label, name or tags, and one query at most."""

    panels: Pixels
    """uint8 [N, C, H, W]: the context, and then the candidates or the query."""
    format: ProblemFormat

    @property
    def options(self) -> list[str]:
        """The options' names. An answer is a place in this list, from 0."""
        return [self.format.option_name(option) for option in range(self.format.options)]

    def sheet(self) -> Image.Image:
        """The whole puzzle as one picture, with the options numbered."""
        return draw_panels(self.format, self.panels, side=max(SIDE, self.panels.shape[-1]))


Solver = Callable[[Question], Any]


def score(
    solver: Solver,
    dataset: str,
    /,
    split: str = "test",
    *,
    out: str | os.PathLike[str] | None = None,
    name: str | None = None,
    workers: int = 1,
    **settings: Any,
) -> dict[str, Any]:
    """Ask `solver` every question of a split, and return what ``results.json`` holds. Repeat it to resume.

    `solver(question)` returns an option, or a score for each. It is called from `workers` threads at once.
    `name` is what reports call it, by default the function's own. `settings` are those of ``[data]``.
    """
    if not callable(solver):
        raise UserError(f"The solver must be a function of one problem, not {solver!r}.")
    if inspect.iscoroutinefunction(solver):
        raise UserError(
            "The solver is async. Make it a plain function, and set `workers` for parallel calls."
        )
    if not (isinstance(workers, int) and 1 <= workers <= MAX_WORKERS):
        raise UserError(f"workers must be a whole number from 1 to {MAX_WORKERS}, not {workers!r}.")
    started, name = time.monotonic(), name or getattr(solver, "__name__", type(solver).__name__).strip("<>")
    data: DatasetChoice = data_choice(dataset, {f"data.{key}": value for key, value in settings.items()})
    store = Store(data)
    packs, format = store.prepare([split]), store.dataset.format
    folder = Path("runs", f"{Path(name).name}_{dataset}") if out is None else Path(out).expanduser()
    with open_solver_run(folder, name, data, store, packs) as run:
        records = _saved_answers(folder / ANSWERS)
        keys = [
            (own, index, question)
            for own, pack in packs.items()
            for index, question in np.ndindex(pack.answers.shape)
        ]
        # A query's place is its label, so no order of asking may follow from it.
        order = np.random.default_rng(data.config.seed).permutation(len(keys))
        due = [keys[place] for place in order if "failed" in records.get(keys[place], ["failed"])]
        if saved := len(keys) - len(due):
            say(f"resuming {folder}: {saved:,} of {len(keys):,} answers are saved, and are not asked again.")
        with progress("Solving", len(keys), saved) as advance:
            for record in _ask(solver, due, packs, format, folder / ANSWERS, workers):
                records[tuple(record["key"])] = record
                advance(1)
        # NaN is never the best score, so a question with no answer counts as wrong.
        scores = {own: np.full((*pack.answers.shape, format.options), np.nan) for own, pack in packs.items()}
        for (own, index, question), record in records.items():
            scores[own][index, question] = record.get("scores", np.nan)
        results = describe_scores(run, store, Unseen(packs, {}, complete=False), scores) | _faults(records)
        seconds = {"solver": sum(record["seconds"] for record in records.values()), "train": 0.0}
        results |= {"seed": 0, "parameters": None, "hardware": "", "published": None}
        results |= {"counts": {own: len(pack) for own, pack in packs.items()}}
        results |= {"seconds": seconds | {"total": time.monotonic() - started}}
        run.save_results(results, test_arrays(packs, scores))
    return results


def _saved_answers(path: Path) -> dict[Key, Record]:
    records = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(UserError):  # a kill may have cut the last line short
            record = parse_json(str(path), line)
            records[tuple(record["key"])] = record
    return records


def _ask(
    solver: Solver,
    keys: list[Key],
    packs: Mapping[str, Pack],
    format: ProblemFormat,
    path: Path,
    workers: int,
) -> Iterator[Record]:
    """Each thread saves its own answer, so those under way are kept even if the caller is interrupted."""
    lock = threading.Lock()

    def answer(key: Key) -> Record:
        split, index, question = key
        alone, places = format.one_question(question)
        asked = Question(packs[split].panels([index])[0, places].copy(), alone)
        began, record = time.monotonic(), dict[str, Any](key=key, name=packs[split].name(index))
        try:
            record |= _read_reply(solver(asked), asked)
        except Exception as error:  # a stranger's code may raise anything
            record["failed"] = repr(error)[:REPLY_LENGTH]
        record["seconds"] = time.monotonic() - began
        with lock:
            print(json.dumps(record), file=file, flush=True)
        return record

    with path.open("a") as file, ThreadPoolExecutor(workers) as pool:
        file.write("\n" if file.tell() and keys else "")  # it ends any line that a kill left unfinished
        if workers == 1:
            yield from map(answer, keys)
            return
        running: set[Future[Record]] = set()
        for key in keys:
            if len(running) == workers:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
            running.add(pool.submit(answer, key))
        yield from (future.result() for future in running)


def _read_reply(reply: Any, question: Question) -> Record:
    options = question.options
    value = reply.tolist() if hasattr(reply, "tolist") else reply
    # An argmax over a batch of one has its batch's axis still.
    while hasattr(reply, "tolist") and isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, str):
        text = value.strip().removesuffix(".").lower()
        names = {name.lower(): option for option, name in enumerate(options)}
        value = int(text) if text.isdecimal() and len(text) < 10 else names.get(text)
    if isinstance(value, list | tuple):
        with suppress(TypeError, ValueError):
            scores = np.array(value, float).squeeze()
            # −inf is a fair score, as the logarithm of no chance at all.
            if scores.shape == (len(options),) and not np.isnan(scores).any():
                return {"scores": np.nan_to_num(scores).tolist()}
    elif not isinstance(value, bool) and isinstance(value, int | float) and value in range(len(options)):
        return {"scores": [float(option == value) for option in range(len(options))]}
    return {"unreadable": repr(reply)[:REPLY_LENGTH]}


def _faults(records: Mapping[Key, Record]) -> dict[str, int]:
    counts = {}
    for kind, remedy in (("failed", "Repeat the call to ask them again."), ("unreadable", "")):
        found = [record[kind] for record in records.values() if kind in record]
        counts[kind] = len(found)
        if found:
            say(f"{len(found):,} {kind} answer(s) count as wrong, such as {found[0][:200]}. {remedy}".strip())
    return counts
