"""Scoring a MAML run as the paper does: on episodes of held-out problems, whose supports have labels."""

import copy
from typing import Any

import numpy as np
import torch

from avrcore import Batch, UserError
from avrcore.cli import progress
from avrcore.runs import Run, interval, open_held_out, require_finite, solved
from avrcore.train import assemble, cudnn
from avrcore_analogy.maml import Maml


def score_episodes(run: Run, split: str, count: int, device: torch.device) -> dict[str, Any]:
    """The keys are those of ``avrcore episodes --json``."""
    parts = assemble(run.recipe)
    maml = parts.objective
    if not isinstance(maml, Maml):
        raise UserError(
            f"{run.title}: its objective is not 'maml', so it has no episodes. Use `avrcore eval`."
        )
    if any(True for _ in maml.parameters()):
        raise UserError(
            f"{run.title}: its objective has weights of its own, which a run does not keep with the model. "
            "Train with a base that has none, such as 'nce', or 'analogy' with the plain kernel."
        )
    packs = open_held_out(run, {"eval.val_limit": None}, [split])[2].packs
    pack = next(iter(packs.values()))
    pack = pack.select(pack.labelled)
    start, maml = run.load_weights(parts.model, "unadapted").to(device).eval(), maml.to(device)
    adapted, shots = copy.deepcopy(start), maml.adaptation_size
    episodes = maml.episodes(pack.tags, count, np.random.default_rng(0), split)
    marks: dict[str, list[float]] = {"accuracy": [], "unadapted_accuracy": []}
    with torch.random.fork_rng(), cudnn(tune=False, exact=True), progress("Episodes", count) as advance:
        torch.manual_seed(0)
        for episode in episodes:
            support, queries = episode[:shots], episode[shots:]
            known = (pack.panels(support), pack.answers[support], pack.rules[support].astype(np.float32))
            adapted.load_state_dict(start.state_dict())
            maml.adapt(adapted.train(), Batch(*(torch.from_numpy(each).to(device) for each in known)))
            panels = torch.from_numpy(pack.panels(queries)).to(device)
            for name, model in zip(marks, (adapted.eval(), start), strict=True):
                with torch.no_grad():
                    scores = require_finite(model(panels).cpu().numpy(), f"an episode of {split}")
                marks[name].append(solved(scores, pack.answers[queries]).mean())
            advance(1)
    found = {name: float(np.mean(each)) for name, each in marks.items()}
    asked = len(np.unique(episodes[:, shots:]))
    return found | {"interval": interval(found["accuracy"], asked), "episodes": count, "problems": asked}
