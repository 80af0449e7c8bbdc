"""Whether one experiment beats another on the same test problems."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from avrcore import UserError
from avrcore.runs import Run, scored_problems, solved
from avrcore_lab.report.collect import collect

Floats = NDArray[np.float64]
SAME_PROBLEMS = "Give both the same [data] settings; only data.size and its like may differ."


class Side(NamedTuple):
    """An experiment, over its seeds."""

    folder: Path
    runs: list[Run]
    caveat: str | None

    @classmethod
    def read(cls, folder: Path) -> Side:
        groups = [group for study in collect([folder]) for group in study.groups]
        experiments = {group.first.run.folder: group for group in groups}
        if len(experiments) > 1:
            names = ", ".join(f"{group.row} / {group.column}" for group in list(experiments.values())[:4])
            raise UserError(
                f"{folder}: holds {len(experiments)} experiments, such as {names}. "
                "Name the folder of one run, or of one experiment's seeds."
            )
        return cls(folder, [result.run for result in groups[0].members], groups[0].first.caveat)


def _credits(run: Run, order: dict[str, NDArray[np.int64]] | None = None) -> dict[str, Floats]:
    """By split, what each labelled puzzle earned. `order` rearranges the problems first."""
    found = {}
    for split, arrays in sorted(run.test_scores().items()):
        marks = solved(arrays["scores"], arrays["answers"])
        puzzles = arrays.get("puzzles", np.arange(len(marks)))
        if order:
            marks, puzzles = marks[order[split]], puzzles[order[split]]
        if (known := ~np.isnan(marks)).any():
            _, firsts, groups = np.unique(puzzles[known], return_index=True, return_inverse=True)
            found[split] = (np.bincount(groups, marks[known]) / np.bincount(groups))[np.argsort(firsts)]
    if not found:
        remedy = 'split="test"' if run.info.get("solver") else "eval.test = true"
        raise UserError(f"{run.title}: it scored no labelled test problem. Make it again with {remedy}.")
    return found


def _pairing(first: Run, other: Run) -> dict[str, NDArray[np.int64]] | None:
    """For each of the first run's test problems, its place among the other's; None if they are in step."""
    names = [
        {split: arrays["names"].tolist() for split, arrays in run.test_scores().items()}
        for run in (first, other)
    ]
    if names[0] == names[1] and all(
        first.info["data"][split] == other.info["data"][split] for split in names[0]
    ):
        return None
    sizes = [{split: len(own) for split, own in each.items()} for each in names]
    different = UserError(
        f"{first.folder} and {other.folder} were scored on different test problems"
        f"{'' if sizes[0] == sizes[1] else f' ({sizes[0]} and {sizes[1]})'}. {SAME_PROBLEMS}"
    )
    if sizes[0] != sizes[1] or first.data.name != other.data.name:
        raise different
    # The pixels differ, perhaps only in their size or their source.
    (_, ours), (_, theirs), order = scored_problems(first), scored_problems(other), {}
    for split, (pack, _) in ours.items():
        keys = [np.bitwise_xor.reduce(own.marks, axis=2).T for own in (pack, theirs[split][0])]
        for a, b in zip(*keys, strict=True):
            if a.all() and np.array_equal(np.sort(a), np.sort(b)):
                order[split] = np.argsort(b, stable=True)[np.argsort(np.argsort(a, stable=True))]
        if split not in order:
            raise different
    return order


def _ends(test: Any) -> list[float]:
    """No two accuracies differ by more than 1."""
    return np.clip(test.confidence_interval(), -1, 1).tolist()


def _by_problem(gaps: list[Floats]) -> dict[str, Any]:
    """`gaps` has each split's differences. The splits weigh the same, as they do in a run's accuracy."""
    total = sum(map(len, gaps))
    weighted = np.concatenate([gap * total / (len(gaps) * len(gap)) for gap in gaps])
    changed, mean = weighted[~np.isclose(weighted, 0)], float(weighted.mean())
    # Gaps that are all alike give a t interval no width, though this share of unseen problems may differ.
    unlike = stats.binomtest(0, total).proportion_ci().high
    ends = [mean - unlike * (1 + mean), mean + unlike * (1 - mean)]
    found = {"test": "McNemar's exact test", "interval": ends, "p": 1.0}
    if np.ptp(weighted) > 1e-9:
        paired = stats.ttest_1samp(weighted, 0)
        found = {"test": "paired t-test", "interval": _ends(paired), "p": paired.pvalue}
    if len(changed) and np.allclose(abs(changed), abs(changed[0])):
        found |= {
            "test": "McNemar's exact test",
            "p": stats.binomtest((changed > 0).sum(), len(changed)).pvalue,
        }
    return found


def _over_seeds(a: Floats, b: Floats) -> dict[str, Any] | None:
    if min(len(a), len(b)) < 2 or not (np.ptp(a) or np.ptp(b)):
        return None
    # scipy warns of lost precision if one side's seeds all score the same, which is no fault here.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        welch = stats.ttest_ind(a, b, equal_var=False)
    return {"test": "Welch's t-test", "interval": _ends(welch), "p": welch.pvalue}


def compare(a: Path, b: Path) -> dict[str, Any]:
    """The keys are those of ``avrcore compare --json``."""
    sides = Side.read(a), Side.read(b)
    credits = [[_credits(run, _pairing(sides[0].runs[0], run)) for run in side.runs] for side in sides]
    accuracies = [
        np.array([np.mean([marks.mean() for marks in run.values()]) for run in own]) for own in credits
    ]
    means = [{split: np.mean([run[split] for run in own], 0) for split in own[0]} for own in credits]
    tests = {
        "by_problem": _by_problem([means[0][split] - means[1][split] for split in means[0]]),
        "over_seeds": _over_seeds(*accuracies),
    }
    # A gap must outlast both another draw of problems and another seed.
    found = [test for test in tests.values() if test]
    ends = np.array([test["interval"] for test in found])
    return {
        **{
            key: {
                "folder": str(side.folder),
                "seeds": len(own),
                "accuracy": float(own.mean()),
                "caveat": side.caveat,
            }
            for key, side, own in zip("ab", sides, accuracies, strict=True)
        },
        "problems": sum(map(len, means[0].values())),
        "difference": float(accuracies[0].mean() - accuracies[1].mean()),
        "interval": [float(ends[:, 0].min()), float(ends[:, 1].max())],
        "p": float(max(test["p"] for test in found)),
        **tests,
    }


def describe(found: dict[str, Any]) -> str:
    def verdict(test: dict[str, Any]) -> str:
        low, high = (100 * end for end in test["interval"])
        return f"95% interval {low:+.1f} to {high:+.1f}, p = {test['p']:.2g}"

    lines = [
        f"{key.upper()}: "
        + "{accuracy:.1%} over {seeds} seed(s), in {folder}".format_map(found[key])
        + (f" ({found[key]['caveat']})" if found[key]["caveat"] else "")
        for key in "ab"
    ]
    lines.append(f"A minus B: {100 * found['difference']:+.1f} points; {verdict(found)}")
    problems, seeds = found["by_problem"], found["over_seeds"]
    lines.append(f"  Paired over {found['problems']:,} problems: {verdict(problems)} ({problems['test']})")
    unknown = "no spread is known, so this compares these runs and not their methods"
    lines.append(f"  Over seeds: {verdict(seeds)} ({seeds['test']})" if seeds else f"  Over seeds: {unknown}")
    return "\n".join(lines)
