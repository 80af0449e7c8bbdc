"""What the plugins provide. A broken plugin, or a name claimed twice, harms only itself."""

import os
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import pluggy

from avrcore import hooks
from avrcore.errors import UserError, suggest
from avrcore.files import INFO, read_toml

KINDS = {
    "dataset": "avrcore:Dataset",
    "encoder": "avrcore:Encoder",
    "reasoner": "avrcore:Reasoner",
    "objective": "avrcore:Objective",
    "inference": "avrcore:InferenceRule",
    "optimizer": "avrcore.train:Optimizer",
    "augmentation": None,
    "callback": "avrcore.train:Callback",
}
"""Each kind of component, and its base class. An augmentation is a function."""
PRETRAINED = "pretrained"
PROVIDERS = "_providers.toml"
"""In a recipe folder: a list of components for each package, so that a missing one can be named."""


class Offer(NamedTuple):
    package: str
    """The package that offers it, or the file that registered it."""
    target: Any
    """``"module:attr"``, or the thing itself."""
    code: str = ""
    """For a registered thing, a hash of its source, which stands in for a package's version."""


class Registry:
    """The answers of every plugin's hooks."""

    def __init__(self) -> None:
        self.components: dict[str, list[Offer]] = {}
        self.commands: dict[str, list[Offer]] = {}
        self.callbacks: list[Offer] = []
        self.recipe_folders: list[Path] = []
        self.models: dict[str, Path] = {}
        """The trained models' folders, by their ``pretrained/...`` names."""
        self.versions: dict[str, str] = {}
        self.failures: list[str] = []
        self.files: list[Path] = []
        """The files that the user passed with ``--plugin``, which worker processes must load too."""

    def add(self, package: str, plugin: object) -> None:
        """Take in a plugin: a module or object with functions marked by `hookimpl`."""
        # A manager for each plugin keeps its answers apart from the others'.
        manager = pluggy.PluginManager("avrcore")
        manager.add_hookspecs(hooks)
        manager.register(plugin)
        manager.check_pending()
        hook = manager.hook
        for offers, answers in (
            (self.components, hook.avrcore_components()),
            (self.commands, hook.avrcore_commands()),
        ):
            for name, target in (item for answer in answers for item in answer.items()):
                offers.setdefault(name, []).append(Offer(package, target))
        self.callbacks += [Offer(package, target) for answer in hook.avrcore_callbacks() for target in answer]
        self.recipe_folders += [Path(folder) for folder in hook.avrcore_recipes()]
        for found in (
            found for folder in hook.avrcore_models() for found in sorted(folder.glob(f"*/{INFO}"))
        ):
            self.models.setdefault(f"{PRETRAINED}/{found.parent.name}", found.parent)

    def names(self, kind: str) -> list[str]:
        return sorted(key.partition(".")[2] for key in self.components if key.startswith(kind + "."))

    def recipes(self) -> dict[str, Path]:
        """The installed recipes, as ``recipes/...`` names. Files that start with ``_`` are only extended."""
        return {
            f"recipes/{path.relative_to(folder).as_posix()}": path
            for folder in reversed(self.recipe_folders)
            for path in sorted(folder.rglob("[!_]*.toml"))
        }

    def registered(self) -> dict[str, Offer]:
        """The components that no package offers."""
        return {
            key: first for key, (first, *_) in self.components.items() if not isinstance(first.target, str)
        }

    def absent_provider(self, key: str) -> str | None:
        """The package that offers ``kind.name``, if a recipe folder knows of one that is not installed."""
        for folder in self.recipe_folders:
            if (folder / PROVIDERS).is_file():
                for package, keys in read_toml(folder / PROVIDERS).items():
                    if key in keys and package not in self.versions:
                        return package
        return None

    def faults(self) -> list[str]:
        offers = self.components | self.commands
        return self.failures + [_clash(name, claims) for name, claims in offers.items() if len(claims) > 1]


def _clash(name: str, offers: list[Offer]) -> str:
    return f"{name} is claimed by {' and '.join(offer.package for offer in offers)}. Uninstall all but one."


@cache
def registry() -> Registry:
    found = Registry()
    # The core comes first, so that its commands lead the help.
    for point in sorted(entry_points(group="avrcore"), key=lambda point: (point.name != "core", point.name)):
        metadata = point.dist.metadata if point.dist else {"Name": point.name, "Version": ""}
        package = metadata["Name"]
        found.versions[package] = metadata["Version"]
        try:
            found.add(package, point.load())
        except (Exception, SystemExit) as error:  # a stranger's code may raise anything
            found.failures.append(f"Plugin {package} failed to load ({error!r}). Repair or uninstall it.")
    return found


def run_folder(name: str | os.PathLike[str]) -> Path:
    """A folder as it is named; or, where there is none, the installed model of that name."""
    path, models = Path(name).expanduser(), registry().models
    if path.parent != Path(PRETRAINED) or path.exists():
        return path
    if path.as_posix() not in models:
        advice = suggest(path.as_posix(), models) if models else "Install the plugin avrcore-pretrained."
        raise UserError(f"{name}: no such folder or trained model. {advice}")
    return models[path.as_posix()]


def resolve(name: str, offers: list[Offer]) -> Any:
    """Import the one thing that is offered under a name."""
    if len(offers) > 1:
        raise UserError(_clash(name, offers))
    if not isinstance(offers[0].target, str):
        return offers[0].target
    try:
        return resolve_name(offers[0].target)
    except Exception as error:
        raise UserError(
            f"{name} of plugin {offers[0].package} failed to load ({error!r}). Repair or reinstall it."
        ) from error


def component(kind: str, name: str) -> Any:
    """Import a component's class or function."""
    installed = registry()
    if offers := installed.components.get(f"{kind}.{name}"):
        return resolve(f"{kind}.{name}", offers)
    if package := installed.absent_provider(f"{kind}.{name}"):
        raise UserError(f"{kind} {name!r} comes from the plugin {package}, which is missing. Install it.")
    advice = "If it is a plugin's, install that, or pass its file: avrcore --plugin FILE.py COMMAND."
    raise UserError(
        " ".join(
            [f"unknown {kind} {name!r}.", suggest(name, installed.names(kind)), advice, *installed.failures]
        )
    )
