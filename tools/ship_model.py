"""Copies a finished run into the plugin of trained models: ``python tools/ship_model.py RUN NAME``."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import tomli_w

from avrcore.files import BEST, INFO, RECIPE, RESULTS, TRAINED
from avrcore.runs import Run

MODELS = Path(__file__).parents[1] / "plugins/pretrained/avrcore_pretrained/models"


def ship(run: Run, folder: Path) -> None:
    """Keep what answering needs, and nothing that names the files of the machine that trained it."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in (BEST, RESULTS):
        shutil.copyfile(run.folder / name, folder / name)
    with np.load(run.folder / TRAINED) as trained:
        np.savez_compressed(folder / TRAINED, **trained)
    settings = run.settings
    settings["data"] = {key: value for key, value in settings["data"].items() if key not in ("root", "table")}
    (folder / RECIPE).write_text(tomli_w.dumps(settings))
    info = {key: value for key, value in run.info.items() if key != "source"}
    info |= {"name": f"pretrained/{folder.name}", "shipped": True, "data": {}, "changed": {}}
    (folder / INFO).write_text(json.dumps(info, indent=1) + "\n")


if __name__ == "__main__":
    ship(Run(sys.argv[1]), MODELS / sys.argv[2])
