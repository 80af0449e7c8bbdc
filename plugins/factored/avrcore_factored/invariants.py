"""A rule is an invariant: see which relations hold in the context, and ask the candidate to keep them.

Axes: B problems, O options, L cells, K numbers of a panel, R relations, W widths, P places of a lattice.
"""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np
import torch
from attrs.validators import ge, le, lt
from torch import Tensor, nn
from torch.nn import functional as F

from avrcore import Features, Matrix, Misfit, Reason, Reasoner, ReasonerSetup, Reasoning
from avrcore.nn import gather
from avrcore_factored.embedding import PanelEmbedding
from avrcore_factored.reasons import Finding, weightiest
from avrcore_factored.relations import evidence_and_test, linear_relations, place_moves

SHARPNESSES = (0.5, 4.0, 32.0)
"""A squared miss d is read as 1 / (1 + s·d) at each of these."""
SET_LAWS = {
    "the last has the places of any of the others": lambda first, rest: torch.maximum(first, rest.amax(-2)),
    "the last has the places of the first alone": lambda first, rest: first * (1 - rest.amax(-2)),
    "the last has the places that the others share": lambda first, rest: first * rest.amin(-2),
    "the last has the places that the others do not share": lambda first, rest: (first - rest.amax(-2)).abs(),
}


class Misses(NamedTuple):
    """Squared distances from holding."""

    context: Tensor
    """[B, K, R]."""
    options: Tensor
    """[B, O, K, R], of each candidate from what the relation wants in the last cell."""


def _held(misses: Tensor) -> Tensor:
    """[...] to [..., W], from 1 for no miss to 0."""
    return torch.stack([1 / (1 + sharpness * misses) for sharpness in SHARPNESSES], -1)


class Invariants(Reasoner):
    """Weighs each relation of each number by how it holds in the context, with one small shared network."""

    @attrs.frozen(kw_only=True)
    class Config:
        width: int = attrs.field(default=48, validator=[ge(1), le(1024)])
        """The hidden units of the network that weighs the relations."""
        columns: bool = False
        """Whether relations may run down the columns too, as in PGM."""
        turns: bool = False
        """Whether the places on a grid may also make a quarter turn from each panel to the next."""
        dropout: float = attrs.field(default=0.0, validator=[ge(0), lt(1)])
        """The share of a problem's numbers that is ignored in training."""
        numbers: int = attrs.field(default=64, validator=[ge(1), le(1024)])
        """How many to learn from an encoder's map. One that is a single cell is read as it is."""
        embedding_width: int = attrs.field(default=256, validator=[ge(1), le(4096)])
        """The hidden layer between such a map and its numbers."""

    outputs = frozenset({"scores"})
    forbidden: Tensor
    predictors: Tensor
    levels: Tensor

    def __init__(self, config: Config, setup: ReasonerSetup) -> None:
        super().__init__(config, setup)
        matrix = setup.format
        if (
            not isinstance(matrix, Matrix)
            or setup.tables != {"completions"}
            or setup.length != matrix.context + 1
        ):
            raise Misfit("it judges whole matrices, each completed by one candidate")
        self.matrix, width = matrix, config.width
        self.linear = linear_relations(matrix.rows, matrix.columns, down_columns=config.columns)
        parts = zip(*(evidence_and_test(relation.forms) for relation in self.linear), strict=True)
        for name, arrays in zip(("forbidden", "predictors"), parts, strict=True):
            self.register_buffer(name, torch.from_numpy(np.stack(arrays)).float(), persistent=False)

        levels = np.array([each.level[:-1] for each in self.linear if each.level is not None])
        self.register_buffer(
            "levels", torch.tensor(levels).float().view(-1, matrix.context), persistent=False
        )

        numbers, *sides = setup.shapes[-1]
        self.embed = None
        if sides != [1, 1]:
            numbers = config.numbers
            self.embed = PanelEmbedding(setup.shapes[-1], config.embedding_width, numbers, 0.0)
        self.lattices = [index for index, shape in enumerate(setup.shapes[:-1]) if shape[0] == 1]
        self.laws = list(SET_LAWS) if matrix.columns > 2 and matrix.rows > 1 else []
        self.moves = nn.Module()
        for index in self.lattices:
            sources = np.stack(list(place_moves(*setup.shapes[index][1:], turns=config.turns).values()))
            matrices = torch.eye(sources.shape[1])[sources]
            self.moves.register_buffer(f"lattice_{index}", matrices, persistent=False)
        of_numbers, of_places = len(self.linear), len(self.linear) + len(self.laws) + 1
        kinds = [count * len(SHARPNESSES) for count in (of_numbers, of_places)[: 1 + bool(self.lattices)]]
        self.read = nn.ModuleList(
            nn.Linear(count + facts, width)
            for count, facts in zip(kinds, (1 + 3 * len(levels), 1), strict=False)
        )
        self.weigh = nn.ModuleList(nn.Linear(width, count) for count in kinds)
        self.own, self.others = nn.Linear(width, width), nn.Linear(width * len(kinds), width, bias=False)
        self.scales = nn.Parameter(torch.zeros(numbers))
        self.importance = nn.Parameter(torch.zeros(numbers + len(self.lattices)))
        with torch.no_grad():
            for layer in self.weigh.modules():
                if isinstance(layer, nn.Linear):
                    layer.weight.mul_(0.1)
                    layer.bias.fill_(-1)

    def _linear_misses(self, context: Tensor, options: Tensor) -> Misses:
        """For values [B, L − 1, K] and [B, O, K]."""
        values = context.mT
        residues = (values @ self.forbidden.flatten(0, 1).T).unflatten(-1, self.forbidden.shape[:2])
        wanted = values @ self.predictors.T
        return Misses(residues.square().sum(-1), (options[..., None] - wanted[:, None]).square())

    def _place_misses(self, context: Tensor, options: Tensor, moves: Tensor) -> Misses:
        """For marks [B, L − 1, P] and [B, O, P]. The relations end with the moves, each a matrix [P, P]."""
        by_place = self._linear_misses(context, options)
        rows = F.pad(context, (0, 0, 0, 1)).unflatten(1, (-1, self.matrix.columns))
        ends = [SET_LAWS[law](rows[:, :, 0], rows[:, :, 1:-1]) for law in self.laws]
        missed = [(end - rows[:, :, -1])[:, :-1].square().sum((1, 2))[:, None] for end in ends]
        # [B, rows, columns − 1, moves, P]
        moved = (rows[:, :, :-1] @ moves.flatten(0, 1).T).unflatten(-1, moves.shape[:2])
        strays = (moved - rows[:, :, 1:, None]).square().sum(-1).flatten(1, 2)[:, :-1].sum(1)
        wanted = torch.cat([*(end[:, -1:] for end in ends), moved[:, -1, -1]], 1)
        of_options = (options[:, :, None] - wanted[:, None]).square().sum(-1)
        return Misses(
            4 * torch.cat([by_place.context.sum(1), *missed, strays], 1)[:, None],
            4 * torch.cat([by_place.options.sum(2), of_options], 2)[:, :, None],
        )

    def numbers(self, features: Features) -> Tensor:
        """[B, N, K]."""
        return features[-1].flatten(2).float() if self.embed is None else self.embed(features[-1])

    def credits(self, features: Features, table: Tensor) -> list[tuple[Tensor, Misses]]:
        """For the numbers and then each lattice: what each relation adds to each score, [B, O, K, R]."""
        values = [self.numbers(features) * self.scales.exp()]
        values += [features[index].flatten(2).float() for index in self.lattices]
        with torch.autocast(table.device.type, enabled=False):
            contexts = [gather(each, table[0, 0, 0, :-1]) for each in values]
            options = [gather(each, table[0, :, 0, -1]) for each in values]
            misses = [self._linear_misses(contexts[0], options[0])]
            misses += map(self._place_misses, contexts[1:], options[1:], self.moves.buffers(), strict=True)
            facts = [(each.var(1, correction=0)[..., None] + 0.01).log() / 2 for each in contexts]
            facts[1:] = [each.amax(1, keepdim=True) for each in facts[1:]]
            # Two relations may both hold in the context, and only one of them with a likely step or sum.
            levels = contexts[0].mT @ self.levels.T
            facts[0] = torch.cat([facts[0], levels.asinh(), levels.tanh(), 2 / (1 + 4 * levels.square())], 2)
            weights = self._weights([each.context for each in misses], facts)
            return [
                ((weight[:, None] * _held(each.options)).sum(-1), each)
                for weight, each in zip(weights, misses, strict=True)
            ]

    def _weights(self, misses: list[Tensor], facts: list[Tensor]) -> list[Tensor]:
        """From each kind's misses in the context [B, K, R] and other facts [B, K, ·], to [B, K, R, W]."""
        held = [_held(each) for each in misses]
        # A lattice's moves share their weights, so that lattices of any size can.
        fixed = len(self.linear) + len(self.laws)
        seen = [held[0]]
        if self.lattices:
            shifts = [
                torch.cat([each[:, :, :fixed], each[:, :, fixed:].amax(2, True)], 2) for each in held[1:]
            ]
            seen, facts = [held[0], torch.cat(shifts, 1)], [facts[0], torch.cat(facts[1:], 1)]
        hidden = [
            F.silu(read(torch.cat([4 * each.flatten(2) - 1, more], 2)))
            for read, each, more in zip(self.read, seen, facts, strict=True)
        ]
        heard = self.others(torch.cat([each.mean(1, keepdim=True) for each in hidden], 2))
        logits = [
            weigh(each + F.silu(self.own(each) + heard)).unflatten(2, (-1, len(SHARPNESSES)))
            for weigh, each in zip(self.weigh, hidden, strict=True)
        ]
        if self.lattices:
            logits[1:] = [
                torch.cat([own[:, :, :fixed], own[:, :, fixed:].expand_as(each[:, :, fixed:])], 2)
                for own, each in zip(logits[1].split(1, 1), held[1:], strict=True)
            ]
        importance = F.dropout(
            self.importance.exp().expand(len(heard), -1), self.config.dropout, self.training
        )
        return [
            F.softplus(own) * each * weight[..., None, None]
            for own, each, weight in zip(
                logits, held, importance.split([each.shape[1] for each in held], 1), strict=True
            )
        ]

    def forward(self, features: Features, table: Tensor) -> Reasoning:
        scores = torch.stack([credit.sum((2, 3)) for credit, _ in self.credits(features, table)]).sum(0)
        return Reasoning(scores=scores[:, None, :, None])

    @torch.no_grad()
    def reasons(self, features: Features, table: Tensor, option: int, names: Sequence[str]) -> list[Reason]:
        # Marks are shown as present or absent, so the relation that is told must hold for those.
        features = tuple(
            maps.round() if index in self.lattices else maps for index, maps in enumerate(features)
        )
        sequence, numbers = table[0, option, 0], self.numbers(features)[0].T
        marked = "places of the shapes" if names else "learnt marks"
        if self.embed is not None or not names:
            names = [f"learnt number {index + 1}" for index in range(len(numbers))]
        equations = {each.equation: len(each.forms) for each in self.linear}
        subjects = [
            (name, row, [f"{value:.1f}" for value in row[sequence].tolist()], equations)
            for name, row in zip(names, numbers, strict=True)
        ]
        rows = self.matrix.rows
        for index in self.lattices:
            side, marks = features[index].shape[-1], features[index][0].flatten(1)
            places = [
                " ".join(str(cell + 1) for cell in each.nonzero()[:, 0].tolist()) for each in marks[sequence]
            ]
            moves = place_moves(*features[index].shape[-2:], turns=self.config.turns)
            shifts = dict.fromkeys(moves, len(sequence) - rows)
            name = f"{marked} on a {side}×{side} grid"
            subjects.append(
                (name, marks.flatten(), places, equations | dict.fromkeys(self.laws, rows) | shifts)
            )
        leads, missed = [], []
        for credit, misses in self.credits(features, table):
            leads += list(credit[0, option] - credit[0].mean(0))
            missed += list(misses.context[0] + misses.options[0, option])
        return weightiest(
            [Finding(*subject, *rest) for subject, *rest in zip(subjects, leads, missed, strict=True)]
        )
