import numpy as np
import pytest
import torch

import avrcore
from avrcore import UserError
from avrcore.runs import Run
from avrcore.train import assemble
from avrcore_analogy.episodes import score_episodes
from avrcore_analogy.maml import Maml

pytest.importorskip("avrcore_raven")
CPU = torch.device("cpu")
SMALL = {"data.size": 16, "data.count": 100, "train.epochs": 1, "train.batch_size": 2}


def trained(folder, recipe, **settings):
    avrcore.run(f"recipes/paper/analogy/{recipe}.toml", SMALL | settings, folder, "cpu")
    return Run(folder)


def test_each_episode_adapts_afresh_on_held_out_problems_other_than_its_queries(tmp_path, monkeypatch):
    run = trained(tmp_path, "ways/sampling_2", objective={"batches": 1})
    test = [item.panels for item in avrcore.open_dataset(tmp_path, "test")]
    adapt, starts, supports = Maml.adapt, [], []

    def watched(self, model, batch):
        starts.append(torch.cat([each.detach().flatten().float() for each in model.state_dict().values()]))
        supports.extend(next(i for i, each in enumerate(test) if each.equal(own)) for own in batch.panels)
        adapt(self, model, batch)

    monkeypatch.setattr(Maml, "adapt", watched)
    found = score_episodes(run, "test", 3, CPU)
    assert all(start.equal(starts[0]) for start in starts)
    tags = [item.tags for item in avrcore.open_dataset(tmp_path, "test")]
    episodes = assemble(run.recipe).objective.episodes(tags, 3, np.random.default_rng(0), "test")
    assert supports == episodes[:, :2].ravel().tolist()
    assert found["problems"] == len(set(episodes[:, 2:].ravel()))
    assert found == score_episodes(run, "test", 3, CPU)


def test_a_run_of_another_objective_is_refused(tmp_path):
    with pytest.raises(UserError, match="is not 'maml'"):
        score_episodes(trained(tmp_path, "unseen_shapes/base_batch2"), "test", 3, CPU)
