"""Trained models for avrcore."""

from pathlib import Path

from avrcore import hookimpl


@hookimpl
def avrcore_models() -> Path:
    return Path(__file__).parent / "models"
