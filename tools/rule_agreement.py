"""How often `explain`'s relations are true rules: ``python tools/rule_agreement.py RUN [COUNT]``.

A relation agrees if every component that its shapes belong to has that rule on that attribute.
"""

import sys
from collections.abc import Iterable, Iterator

import torch

import avrcore
from avrcore import Reason, Tags
from avrcore_lab.explain.probes import reasons_for

ASPECTS = {"count": 0, "places": 0, "corners": 1, "size": 2, "ink": 3}
"""Where each measure's rule stands among a component's four."""
RULES = {
    "a = b = c": "Constant",
    "the same step": "Progression",
    "each step": "Progression",
    "a + b - c": "Arithmetic",
    "a - b - c": "Arithmetic",
    "the last has": "Arithmetic",
    "each row is": "Distribute_Three",
}
COMPONENTS = {
    "Left-Right": {"left": 0, "right": 1},
    "Up-Down": {"top": 0, "bottom": 1},
    "Out-InCenter": {"outer": 0, "inner": 1},
    "Out-InGrid": {"outer": 0, "inner": 1, "grid": 1},
}


def agrees(reason: Reason, tags: Tags) -> bool:
    words = reason.subject.split()
    said = next((rule for start, rule in RULES.items() if reason.relation.startswith(start)), None)
    if words[0] not in ASPECTS:
        return False
    rules, named = str(tags["task"]).split(", "), COMPONENTS.get(str(tags["configuration"]), {})
    meant = [named[word] for word in words if word in named] or range(len(rules) // 4)
    if "outer" in named and words[0] == "count":
        meant = [1]  # there is always one outer shape
    true = [rules[4 * component + ASPECTS[words[0]]].split() for component in meant]
    attribute = {"count": "Number", "places": "Position"}.get(words[0], "")
    return all(rule == said and attribute in governed for rule, governed in true)


def verdicts(run: str, problems: Iterable[tuple[torch.Tensor, Tags]]) -> Iterator[list[bool]]:
    """For each problem, whether each relation that is shown agrees."""
    model = avrcore.load(run)
    if not model.encoder.channel_names:
        sys.exit(f"{run}: its encoder names no numbers, so they match no rule. Name a run on `objects`.")
    for panels, tags in problems:
        with torch.no_grad():
            chosen = int(model(panels[None]).argmax())
        yield [agrees(reason, tags) for reason in reasons_for(model, panels[None], chosen)]


if __name__ == "__main__":
    run, count = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 700
    test = avrcore.open_dataset(run, "test", count=5 * count, seed=1)
    found = list(verdicts(run, ((test[index].panels, test[index].tags) for index in range(len(test)))))
    shown = [verdict for own in found for verdict in own]
    print(f"{len(found)} problems, {len(shown)} relations, of which {sum(shown) / len(shown):.1%} agree")
    print(
        f"The first relation agrees in {sum(any(own[:1]) for own in found) / len(found):.1%} of the problems"
    )
