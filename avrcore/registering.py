"""Components from a script, a notebook or a single file, with no package."""

import ast
import hashlib
import inspect
import linecache
import re
import sys
from collections import defaultdict
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from avrcore.errors import UserError
from avrcore.registry import KINDS, Offer, registry


def register[T](key: str) -> Callable[[T], T]:
    """Offer a class or function as ``"kind.name"``. Registering the name again replaces it."""
    if not isinstance(key, str) or not re.fullmatch(rf"({'|'.join(KINDS)})\.[\w-]+", key):
        raise UserError(
            f'register({key!r}): write it as register("kind.name"). The kinds are {", ".join(KINDS)}.'
        )
    file = inspect.stack(0)[1].filename

    def offer(thing: T) -> T:
        found = registry()
        if key in found.components and key not in found.registered():
            raise UserError(f"{key} belongs to {found.components[key][0].package}. Choose another name.")
        _check(key, thing)
        found.components[key] = [
            Offer(Path(file).name, thing, code_hash(file, getattr(thing, "__name__", "")))
        ]
        return thing

    return offer


def code_hash(file: str, name: str) -> str:
    """Of a definition, and of all that it uses in its file or notebook cell. Comments do not count."""
    linecache.checkcache(file)
    tree, definitions = ast.parse("".join(linecache.getlines(file))), defaultdict[str, list[ast.AST]](list)
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            definitions[node.name].append(node)
    for node in (node for node in tree.body if isinstance(node, ast.Assign | ast.AnnAssign)):
        for part in ast.walk(node):
            if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                definitions[part.id].append(node)
    used = definitions.pop(name, [])
    for node in used:  # the list grows as it is read
        for part in ast.walk(node):
            used += definitions.pop(part.id, []) if isinstance(part, ast.Name) else []
    return hashlib.sha256("\n".join(map(ast.unparse, used)).encode()).hexdigest()[:8]


def _check(key: str, thing: Any) -> None:
    if base := KINDS[key.partition(".")[0]]:
        if not (isinstance(thing, type) and issubclass(thing, resolve_name(base))):
            raise UserError(f"{key}: make it a subclass of {base.replace(':', '.')}.")
        # A plain subclass of an attrs class would silently have none of its own settings.
        if hasattr(thing, "Config") and "__attrs_attrs__" not in vars(thing.Config):
            raise UserError(f"{key}: decorate its Config with @attrs.frozen(kw_only=True).")


def load_plugin(file: Path) -> None:
    """Execute a file that the user named. Nothing in a recipe or a run ever leads here."""
    path, found = file.expanduser().resolve(), registry()
    if path in found.files:
        return
    spec = spec_from_file_location(f"avrcore_file_{len(found.files)}", path)
    if not (path.is_file() and spec and spec.loader):
        raise UserError(f"--plugin {file}: not a Python file. Name one that uses @avrcore.register.")
    # As with a script, it may import the modules that lie beside it.
    sys.path.append(str(path.parent))
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    found.files.append(path)
