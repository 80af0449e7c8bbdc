"""Filling a component's attrs `Config` from a TOML table, strictly, and writing it back."""

import math
import os
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, NewType, Self

import attrs
import cattrs

from avrcore.errors import UserError, suggest
from avrcore.registry import component, run_folder

RunPath = NewType("RunPath", Path)
"""A run's folder, or a ``pretrained/...`` name."""


@attrs.frozen
class Choice:
    """A component that a recipe names, with its settings: a table with a ``name`` key."""

    kind: ClassVar[str]
    carries_over: ClassVar[bool] = True
    """Whether a newly named component keeps the earlier settings that it also has, but for those whose field
    has ``metadata={"own": True}``."""
    name: str
    config: Any

    @classmethod
    def of(cls, name: str, **settings: Any) -> Self:
        return structure({"name": name, **settings}, cls, cls.kind)

    @property
    def type(self) -> Any:
        return component(self.kind, self.name)

    def build(self, *arguments: Any) -> Any:
        return self.type(self.config, *arguments)

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"


class DatasetChoice(Choice):
    kind = "dataset"


class EncoderChoice(Choice):
    kind = "encoder"
    carries_over = False


class ReasonerChoice(Choice):
    kind = "reasoner"
    carries_over = False


class ObjectiveChoice(Choice):
    """Also the type of a field by which one objective wraps another."""

    kind = "objective"


class InferenceChoice(Choice):
    kind = "inference"


class OptimizerChoice(Choice):
    kind = "optimizer"


def _exactly(expected: type | tuple[type, ...], description: str) -> Any:
    """A hook that refuses what cattrs would coerce, such as "false" to True or 2.7 to 2."""

    def hook(value: Any, target: type) -> Any:
        if isinstance(value, bool) != (target is bool) or not isinstance(value, expected):
            raise ValueError(f"must be {description}")
        return target(value)

    return hook


def _whole(value: Any, _: type) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if abs(number := _exactly(int, "a whole number")(value, int)) >= 2**63:
        raise ValueError("is too large")
    return number


def _finite(value: Any, _: type) -> float:
    if not math.isfinite(number := _exactly((int, float), "a number")(value, float)):
        raise ValueError("must be finite")
    return number


def _path(value: Any, _: type) -> Path:
    if not isinstance(value, str | Path) or not str(value).strip() or "\0" in str(value):
        raise ValueError("must be a path")
    return Path(os.path.abspath(os.path.expanduser(value)))  # noqa: PTH100, PTH111 (links keep their names)


def _run_path(value: Any, _: Any) -> Path:
    """A trained model keeps its name, which still holds in another install."""
    path = _path(value, Path)
    return path if _path(run_folder(value), Path) == path else Path(value)


def _literal(value: Any, target: Any) -> Any:
    if not any(value == choice and type(value) is type(choice) for choice in typing.get_args(target)):
        raise ValueError(f"must be one of {', '.join(map(repr, typing.get_args(target)))}")
    return value


def _tuple(value: Any, target: Any) -> tuple[Any, ...]:
    if not isinstance(value, list | tuple):
        raise ValueError('must be a list, such as [1, 2] or ["a"]')
    kinds = typing.get_args(target)
    kinds = kinds[:1] * len(value) if kinds[-1] is ... else kinds
    if len(kinds) != len(value):
        raise ValueError(f"must be a list of {len(kinds)}")
    return tuple(map(_converter.structure, value, kinds, strict=True))


_converter = cattrs.Converter(detailed_validation=False)
_converter.register_structure_hook(bool, _exactly(bool, "true or false"))
_converter.register_structure_hook(str, _exactly(str, "text in quotes"))
_converter.register_structure_hook(int, _whole)
_converter.register_structure_hook(float, _finite)
_converter.register_structure_hook(Path, _path)
_converter.register_structure_hook(RunPath, _run_path)
_converter.register_structure_hook_func(lambda kind: typing.get_origin(kind) is Literal, _literal)
_converter.register_structure_hook_func(lambda kind: typing.get_origin(kind) is tuple, _tuple)


def settings_of(config_type: type) -> dict[str, attrs.Attribute[Any]]:
    return attrs.fields_dict(attrs.resolve_types(config_type))


def structure[T](value: Any, target: type[T], where: str) -> T:
    """Convert a TOML value; `where` is its dotted key. The error lists every fault in a table."""
    options = [kind for kind in typing.get_args(target) if kind is not types.NoneType]
    if typing.get_origin(target) in (types.UnionType, typing.Union) and len(options) == 1:
        return typing.cast(T, None if value is None else structure(value, options[0], where))
    if not attrs.has(target):
        try:
            return _converter.structure(value, target)
        except UserError as error:
            raise UserError(f"{where}: {error}") from error
        except (ValueError, TypeError, AttributeError, OverflowError) as error:
            raise UserError(f"{where} {error}, not {value!r}.") from error
    if not isinstance(value, Mapping):
        raise UserError(f"{where} must be a table, such as [{where}] or {where}.name, not {value!r}.")
    if issubclass(target, Choice):
        return typing.cast(T, _structure_choice(value, target, where))
    return typing.cast(T, _structure_table(value, target, where))


def _structure_choice(table: Mapping[str, Any], target: type[Choice], where: str) -> Choice:
    if "name" not in table:
        raise UserError(f"{where}.name is missing. Choose one from `avrcore list`.")
    name = structure(table["name"], str, f"{where}.name")
    try:
        config_type = component(target.kind, name).Config
    except UserError as error:
        raise UserError(f"{where}.name: {error}") from error
    settings = {key: value for key, value in table.items() if key != "name"}
    return target(name, structure(settings, config_type, where))


def _structure_table[T](table: Mapping[str, Any], target: type[T], where: str) -> T:
    fields, prefix = settings_of(target), f"{where}." if where else ""
    values: dict[str, Any] = {}
    faults = [f"{prefix}{key} is not a setting. {suggest(key, fields)}" for key in table if key not in fields]
    for key, field in fields.items():
        try:
            if key in table:
                values[key] = structure(table[key], typing.cast(type, field.type), prefix + key)
            elif field.default is attrs.NOTHING:
                raise UserError(f"{prefix}{key} is missing. Add it.")
        except UserError as error:
            faults.append(str(error))
    if faults:
        raise UserError("\n".join(faults))
    try:
        return target(**values)
    except UserError:
        raise
    except ValueError as error:
        # attrs starts its message with the field's name in quotes.
        message = str(error.args[0]).rstrip(".")
        key, _, rest = message[1:].partition("'")
        raise UserError(f"{prefix}{key}{rest}." if key in fields else f"{where}: {message}.") from error


def unstructure(value: Any) -> Any:
    """The TOML form of a config. Settings that are None are left out."""
    if isinstance(value, Choice):
        return {"name": value.name, **unstructure(value.config)}
    if attrs.has(type(value)):
        value = attrs.asdict(value, recurse=False)
    if isinstance(value, Mapping):
        return {key: unstructure(item) for key, item in value.items() if item is not None}
    if isinstance(value, tuple | list):
        return [unstructure(item) for item in value]
    return str(value) if isinstance(value, Path) else value
