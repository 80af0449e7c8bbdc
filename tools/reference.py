"""The page of all settings, from the docstrings of the components and their Configs."""

import inspect
import json
import re
import types
import typing
from pathlib import Path
from typing import Any, Literal

import attrs
from catalogue import own_names

from avrcore.config import Choice, RunPath, settings_of, unstructure
from avrcore.interfaces.dataset import Dataset
from avrcore.registry import component, registry
from avrcore.settings import Eval, Published, Train
from avrcore.testing.packages import describe_settings
from avrcore.train.optimizers import Optimizer

INTRODUCTION = """\
# Settings

<!-- Written by tools/regenerate.py from the docstrings in the code. -->

Every table and key of a [recipe](recipes.md). A component's settings go in the table that names it. A value
out of range is refused with its limits.
"""
TABLES = {
    "dataset": "data",
    **{kind: kind for kind in ("encoder", "reasoner", "objective", "inference", "optimizer")},
}
SHARED = {"dataset": Dataset.Config, "optimizer": Optimizer.Config}
"""Settings that every component of a kind has, which are listed once."""
WORDS = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "text",
    Path: "path",
    RunPath: "path",
    dict: "table",
}


def _markdown(text: str) -> str:
    return re.sub("`+", "`", " ".join(text.split())).replace("|", "\\|")


def _summary(thing: Any) -> str:
    return _markdown((inspect.getdoc(thing) or "").partition("\n\n")[0])


def _type(kind: Any) -> str:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _type(arguments[0])
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin is tuple:
        return f"list: {_type(arguments[0])}"
    return WORDS.get(origin or kind) or f"{kind.kind} table"


def _default(field: attrs.Attribute[Any]) -> str:
    value = field.default.factory() if hasattr(field.default, "factory") else field.default
    if value is None or value is attrs.NOTHING:
        return "unset" if value is None else "required"
    return f"`{json.dumps(value.name if isinstance(value, Choice) else unstructure(value))}`"


def _rows(config_type: type) -> list[str]:
    texts = describe_settings(config_type)
    return [
        f"| `{name}` | {_type(field.type)} | {_default(field)} | {_markdown(texts[name])} |"
        for name, field in settings_of(config_type).items()
    ]


def _table(rows: list[str]) -> list[str]:
    return ["\n".join(["| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows, ""])] if rows else []


def _package(kind: str, name: str) -> str:
    return registry().components[f"{kind}.{name}"][0].package


def _section(kind: str) -> list[str]:
    shared = _rows(SHARED[kind]) if kind in SHARED else []
    parts = [f"## [{TABLES[kind]}]\n", *([f"Every {kind} has these.\n", *_table(shared)] if shared else [])]
    listed: dict[tuple[str, ...], str] = {}
    for name in own_names(kind):
        made = component(kind, name)
        parts += [f"### {kind} `{name}`\n", f"{_summary(made)} From `{_package(kind, name)}`.\n"]
        rows = [row for row in _rows(made.Config) if row not in shared]
        first = listed.setdefault(tuple(rows), name)
        parts += (
            [f"Its settings are those of `{first}`.\n"] if len(rows) > 3 and first != name else _table(rows)
        )
    return parts


def page() -> str:
    parts = [INTRODUCTION]
    for config_type in (Train, Eval, Published):
        parts += [f"## [{config_type.__name__.lower()}]\n", *_table(_rows(config_type))]
    for kind in TABLES:
        parts += _section(kind)
    parts += ["## Augmentations\n", "| Name | From | Does |", "|---|---|---|"]
    for name in own_names("augmentation"):
        summary = _summary(component("augmentation", name))
        parts.append(f"| `{name}` | `{_package('augmentation', name)}` | {summary} |")
    return "\n".join(parts) + "\n"
