"""Each question's answer as a line of a CSV file."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from avrcore.data.pack import Pack
from avrcore.errors import UserError
from avrcore.files import spreadsheet_text, write_atomically
from avrcore.metrics import solved

COLUMNS = ("split", "name", "question", "answer", "choice", "correct")


def _refuse_to_lose(path: Path) -> None:
    """A slip of the hand could otherwise replace the answers of a dataset."""
    if path.is_file():
        with path.open("rb") as file:
            if (start := file.readline()) and ",".join(COLUMNS).encode() not in start:
                raise UserError(f"{path}: holds something other than predictions. Choose another name.")


def write_predictions(path: Path, packs: Mapping[str, Pack], scores: Mapping[str, NDArray[Any]]) -> None:
    """Options and questions count from 0. ``answer`` and ``correct`` are empty without a label."""
    _refuse_to_lose(path)
    tags = list(dict.fromkeys(tag for pack in packs.values() for own in pack.tags.distinct for tag in own))
    options = [f"score_{option}" for option in range(next(iter(scores.values())).shape[-1])]
    headings = [f"tag_{tag}" if tag in (*COLUMNS, *options) else spreadsheet_text(tag) for tag in tags]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow([*COLUMNS, *options, *headings])
    for split, pack in packs.items():
        values = [[own.get(tag, ()) for tag in tags] for own in pack.tags.distinct]
        cells = [[spreadsheet_text(v if isinstance(v, str) else "; ".join(v)) for v in own] for own in values]
        flat, answers = scores[split].reshape(-1, 1, len(options)), pack.answers.reshape(-1, 1)
        lines = zip(flat[:, 0], flat.argmax(2).flat, answers.flat, solved(flat, answers), strict=True)
        for number, (own, choice, answer, credit) in enumerate(lines):
            index, question = divmod(number, pack.answers.shape[1])
            known = (answer, choice, f"{credit:g}") if answer >= 0 else ("", choice, "")
            name = spreadsheet_text(pack.name(index))
            writer.writerow([split, name, question, *known, *own, *cells[pack.tag_ids[index]]])
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.getvalue())
