"""Making a problem from a seed."""

from collections.abc import Hashable, Sequence
from functools import cache
from random import Random

import attrs

from avrcore_raven.candidates import Method, Welcome
from avrcore_raven.matrix import Plan, Readings, noise_shows
from avrcore_raven.rules import Limits, rule_pools
from avrcore_raven.scene import SHAPES, SIZES, Component, Configuration, Group, Panel, Scene
from avrcore_raven.shapes import radius

UNIFORM_SHARE = 0.25


def generate(seed: str, configuration: Configuration, limits: Limits, method: Method) -> Scene:
    """A problem with exactly one candidate that fits, and no two that look alike."""
    rng = Random(seed)
    scene = draw_scene(rng, configuration, draw_plans(rng, configuration, limits), method)
    candidates = list(scene.panels[8:])
    rng.shuffle(candidates)
    return attrs.evolve(
        scene, panels=[*scene.panels[:8], *candidates], target=candidates.index(scene.panels[8])
    )


def draw_plans(rng: Random, configuration: Configuration, limits: Limits) -> list[Plan]:
    plans = []
    for component in configuration.components:
        rules = [rng.choice(pool) for pool in rule_pools(component, limits).values()]
        plans.append(Plan(component, rules, rng.random() < UNIFORM_SHARE, limits.shapes))
    return plans


def draw_scene(rng: Random, configuration: Configuration, plans: Sequence[Plan], method: Method) -> Scene:
    """The answer is its first candidate."""
    # The rules are kept when a problem is drawn again, so that their shares stay those of the releases.
    while True:
        parts = [plan.draw(rng) for plan in plans]
        if not all(map(noise_shows, plans, parts, strict=True)):
            continue
        *context, answer = zip(*parts, strict=True)
        if candidates := method(rng, plans, answer, _doorkeeper(plans, parts)):
            rule_groups, uniform = [plan.rules for plan in plans], [plan.uniform for plan in plans]
            return Scene(configuration, context + candidates, 0, rule_groups, uniform)


def _doorkeeper(plans: Sequence[Plan], parts: Sequence[Sequence[Group]]) -> Welcome:
    readings = list(map(Readings.of, plans, parts, strict=True))
    radii = [_radii(plan.component) for plan in plans]

    def look(panel: Sequence[Group]) -> Hashable:
        return frozenset(
            [
                (part, slot, shape, radii[part][shape][size], color)
                for part, group in enumerate(panel)
                for slot, shape, size, color, _ in group
            ]
        )

    seen = {look([groups[8] for groups in parts])}

    def welcome(panel: Panel) -> bool:
        if all(map(Readings.accept, readings, panel, strict=True)) or (appearance := look(panel)) in seen:
            return False
        seen.add(appearance)
        return True

    return welcome


@cache
def _radii(component: Component) -> dict[int, list[int]]:
    """By shape and size. In the inner grid, two sizes of square round to the same pixels."""
    box = component.slots[0].box
    return {shape: [radius(box, shape, size) for size in range(len(SIZES))] for shape in SHAPES}
