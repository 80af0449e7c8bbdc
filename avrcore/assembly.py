"""Building a recipe's components, and refusing those that do not fit. No data is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import attrs
import torch

from avrcore.data.augment import DRAWS
from avrcore.errors import Misfit, UserError, suggest
from avrcore.interfaces.dataset import Dataset
from avrcore.interfaces.network import ReasonerSetup
from avrcore.interfaces.objective import Needs, Objective, ObjectiveSetup
from avrcore.model import Model
from avrcore.registry import component
from avrcore.settings import Recipe
from avrcore.weights import within


class Parts(NamedTuple):
    dataset: Dataset
    model: Model
    objective: Objective
    needs: Needs
    """The objective's, and eager also if the encoder or the inference rule is."""


@contextmanager
def _fitting(part: object, *others: object) -> Iterator[None]:
    try:
        yield
    except Misfit as error:
        names = ", ".join(map(str, others))
        raise Misfit(f"{part} does not fit {names}: {str(error).rstrip('.')}. Change one of them.") from error


def assemble(recipe: Recipe) -> Parts:
    """Build the components, with first weights that follow from ``train.seed``."""
    dataset: Dataset = recipe.data.build()
    format, size = dataset.format, recipe.data.config.size
    data = f"{recipe.data} ({format})"
    _check_augmentations(recipe, dataset)
    tables = format.tables()
    needs, lengths = [], {}
    for choice in (recipe.objective, recipe.inference):
        with _fitting(choice, data):
            need: Needs = choice.type.needs(choice.config, format)
            if missing := need.tables - tables.keys():
                raise Misfit(f"the format has no {min(missing)!r} table")
            if need.rules and not dataset.rule_bits:
                raise Misfit("it trains on the problems' rules, which this dataset does not record")
        with _fitting(choice, recipe.reasoner):
            if missing := need.outputs - recipe.reasoner.type.outputs:
                raise Misfit(f"it reads the output {min(missing)!r}, which that reasoner does not give")
            if not issubclass(recipe.reasoner.type, need.reasoner):
                raise Misfit(f"it calls methods that only a {need.reasoner.__name__} has")
        needs.append(need)
        lengths[choice.kind] = {tables[name].shape[-1] for name in need.tables} | (
            {need.length} if need.length else set()
        )
    if len(all_lengths := lengths["objective"] | lengths["inference"]) > 1:
        with _fitting(recipe.objective, recipe.inference):
            trains, answers = (" and ".join(map(str, sorted(found))) for found in lengths.values())
            raise Misfit(f"it trains on sequences of {trains} panels, and the rule answers from {answers}")

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.train.seed)
        with _fitting(recipe.encoder, f"{data} at data.size = {size}"):
            encoder = recipe.encoder.build(dataset.channels, size)
        setup = ReasonerSetup(
            format=format,
            shapes=encoder.shapes,
            length=min(all_lengths, default=tables["completions"].shape[-1]),
            outputs=needs[0].outputs | needs[1].outputs,
            tables=needs[0].tables | needs[1].tables,
            rule_bits=dataset.rule_bits,
        )
        with _fitting(recipe.reasoner, data, recipe.encoder, recipe.objective, recipe.inference):
            reasoner = recipe.reasoner.build(setup)
        with _fitting(recipe.objective, data, recipe.encoder, recipe.reasoner):
            objective = recipe.objective.build(
                ObjectiveSetup(
                    format=format,
                    channels=dataset.channels,
                    size=size,
                    shapes=encoder.shapes,
                    feature_size=reasoner.feature_size,
                    rule_bits=dataset.rule_bits,
                )
            )
    model = Model(
        format, encoder, reasoner, recipe.inference.build(format), recipe.eval.views, recipe.eval.augment
    )
    _check_parts(recipe, model)
    eager = encoder.eager or any(need.eager for need in needs)
    return Parts(dataset, model, objective, attrs.evolve(needs[0], eager=eager))


def _check_parts(recipe: Recipe, model: Model) -> None:
    names = list(model.state_dict())
    for key, parts in (("init_parts", recipe.train.init_parts), ("freeze", recipe.train.freeze)):
        for part in parts:
            if not any(within(name, [part]) for name in names):
                near = {".".join(name.split(".")[: part.count(".") + 1]) for name in names}
                raise UserError(
                    f"train.{key}: the model has no weights under {part!r}. {suggest(part, near)}"
                )
    if recipe.train.freeze and all(within(name, recipe.train.freeze) for name, _ in model.named_parameters()):
        raise UserError("train.freeze holds the whole model still. Leave a part to train.")


def _check_augmentations(recipe: Recipe, dataset: Dataset) -> None:
    format = dataset.format
    blank = torch.zeros(1, format.panels, dataset.channels, 2, 2, dtype=torch.uint8)
    for name in (*recipe.train.augment, *recipe.train.unsafe_augment, *recipe.eval.augment):
        with _fitting(f"augmentation {name!r}", f"{recipe.data} ({format})"):
            component("augmentation", name)(blank, torch.zeros(1, format.panels, DRAWS), format)
    for key, names in (("train.augment", recipe.train.augment), ("eval.augment", recipe.eval.augment)):
        for name in names:
            if name not in dataset.safe_augmentations:
                safe = ", ".join(dataset.safe_augmentations) or "none"
                raise UserError(
                    f"{key}: {name!r} may make answers of {recipe.data} untrue. Remove it, as with "
                    f"--set '{key}=[]', or for training move it to train.unsafe_augment. "
                    f"Safe here: {safe}."
                )
