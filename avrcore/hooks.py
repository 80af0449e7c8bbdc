"""The hooks that a plugin may implement.

They return ``"module:attr"`` strings, not objects, so listing what is installed imports nothing heavy.
"""

from pathlib import Path

import pluggy

hookspec = pluggy.HookspecMarker("avrcore")
hookimpl = pluggy.HookimplMarker("avrcore")


@hookspec
def avrcore_components() -> dict[str, str]:
    """Map ``"kind.name"`` to a target.

    The kinds are dataset, encoder, reasoner, objective, inference, optimizer, augmentation and callback.
    """
    raise NotImplementedError


@hookspec
def avrcore_commands() -> dict[str, str]:
    """Map a command's name to a function with typer annotations, in a module that is quick to import."""
    raise NotImplementedError


@hookspec
def avrcore_recipes() -> Path:
    """A folder of TOML files, which users then name as ``recipes/<path inside it>``."""
    raise NotImplementedError


@hookspec
def avrcore_models() -> Path:
    """A folder of finished runs, which users then name as ``pretrained/<its folder>``."""
    raise NotImplementedError


@hookspec
def avrcore_callbacks() -> list[str]:
    """Subclasses of `avrcore.train.Callback`, which every training run reports to."""
    raise NotImplementedError
