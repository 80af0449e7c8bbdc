"""Statistics by which to compare a generator with a release: ``python -m avrcore_raven.figures --help``."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import typer

from avrcore.recipe import DatasetChoice
from avrcore_raven.scene import CENTER, FIELDS, SLOT, Panel, Scene
from avrcore_raven.solver import fitting


def _features(panel: Panel) -> list[Any]:
    sets = [{entity[field] for entity in group} for group in panel for field in (SLOT, *FIELDS.values())]
    return [*map(len, panel), *sets]


def blind_credit(scene: Scene) -> float:
    """What choosing the candidate that shares most with the others earns. A tie among k earns 1/k."""
    features = [_features(panel) for panel in scene.panels[8:]]
    columns = list(zip(*features, strict=True))
    scores = [sum(map(tuple.count, columns, own, strict=True)) for own in features]
    return (scores[scene.target] == max(scores)) / scores.count(max(scores))


def measure(scenes: Iterable[Scene]) -> dict[str, dict[Any, float]]:
    """Distributions by name, in per cent."""
    tallies: dict[str, Counter[Any]] = defaultdict(Counter)
    credits: dict[str, list[float]] = defaultdict(list)
    for scene in scenes:
        name = scene.configuration.name
        credits[name].append(blind_credit(scene))
        tallies["target"][scene.target] += 1
        tallies["objects"].update(sum(map(len, panel)) for panel in scene.panels[:8])
        for part, (layout, *others) in enumerate(scene.rules):
            tallies["rules"].update(rule.name for rule in (layout, *others))
            if len(scene.configuration.components[part].slots) > 1:
                tallies[f"{name} layout"][f"{layout.name} {layout.attribute}"] += 1
                tallies[f"{name} objects"].update(len(panel[part]) for panel in scene.panels[:8])
        if scene.configuration is CENTER:
            entities = [panel[0][0] for panel in scene.panels]
            for attribute, field in FIELDS.items():
                tallies[f"Center {attribute}"].update(entity[field] for entity in entities[:8])
            answer = entities.pop(8 + scene.target)
            changes = (sum(entity[f] != answer[f] for f in FIELDS.values()) for entity in entities[8:])
            tallies["Center changes"].update(changes)
    blind = {name: sum(earned) / len(earned) for name, earned in credits.items()}
    blind["All"] = sum(blind.values()) / len(blind)
    return {
        "context-blind": {name: round(100 * share, 1) for name, share in blind.items()},
        **{
            name: {value: round(100 * count / tally.total(), 1) for value, count in sorted(tally.items())}
            for name, tally in tallies.items()
        },
    }


def main(dataset: str, count: int = 70_000, table: Path | None = None, solve: bool = False) -> None:
    """Measure generated problems, or those of a symbol file. --solve counts the ambiguous ones instead."""
    scenes = DatasetChoice.of(dataset, count=count, table=table).build().scenes()
    made = (scenes.make(key) for keys in scenes.splits.values() for key in keys)
    if solve:
        found = ((scene.target, fitting(scene.configuration, scene.panels)) for scene in made)
        print(
            json.dumps(
                Counter("unique" if fits == [t] else "several" if t in fits else "unfit" for t, fits in found)
            )
        )
    else:
        for name, shares in measure(made).items():
            print(f"{name}: {json.dumps(shares)}")


if __name__ == "__main__":
    typer.run(main)
