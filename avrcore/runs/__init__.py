"""Runs' folders, and the figures in them."""

from avrcore.comparison import PARTIAL, TRAINED_ON_LESS, departures, same_experiment
from avrcore.files import (
    BEST,
    INFO,
    RECIPE,
    RESULTS,
    SCORES,
    cache_folder,
    one_line,
    parse_json,
    require_format,
    spreadsheet_text,
)
from avrcore.metrics import interval, mean_by_value, require_finite, solved, summarise
from avrcore.registry import run_folder
from avrcore.runs.folder import Run
from avrcore.runs.held_out import open_held_out, scored_problems
lazy from avrcore.runs.opening import create_run, existing_run

__all__ = [
    "BEST",
    "INFO",
    "PARTIAL",
    "RECIPE",
    "RESULTS",
    "SCORES",
    "TRAINED_ON_LESS",
    "Run",
    "cache_folder",
    "create_run",
    "departures",
    "existing_run",
    "interval",
    "mean_by_value",
    "one_line",
    "open_held_out",
    "parse_json",
    "require_finite",
    "require_format",
    "run_folder",
    "same_experiment",
    "scored_problems",
    "solved",
    "spreadsheet_text",
    "summarise",
]
