"""What the checks share: trials over formats, and a small network to try objectives and rules on."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from avrcore.config import Choice, EncoderChoice, ReasonerChoice, structure
from avrcore.errors import Misfit
from avrcore.interfaces.format import ProblemFormat
from avrcore.interfaces.network import Encoder, Features, Reasoner, ReasonerSetup, Reasoning
from avrcore.interfaces.objective import Needs
from avrcore.testing import strategies

Component = str | Mapping[str, Any]
"""A name, or a recipe's table with its ``name``."""

TRIALS = 4
RULE_BITS = 5


def choose[C: Choice](kind: type[C], component: Component) -> C:
    return structure({"name": component} if isinstance(component, str) else component, kind, kind.kind)


def on_formats(trial: Callable[[ProblemFormat, st.DrawFn], None], format: ProblemFormat | None) -> None:
    """Run a trial on one format, or on drawn ones. A component may refuse some of those, but not all."""

    @settings(
        max_examples=TRIALS if format is None else 1,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategies.formats() if format is None else st.just(format), st.data())
    def run(drawn: ProblemFormat, data: Any) -> None:
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                trial(drawn, data.draw)
        except Misfit:
            if format is not None:
                raise
            reject()

    run()


def assert_same(found: Tensor, expected: Tensor, fault: str) -> None:
    """Equal but for rounding, judged against the size of the values."""
    tolerance = 1e-4 * expected.abs().max().item() + 1e-7
    torch.testing.assert_close(found, expected, rtol=0, atol=tolerance, msg=lambda text: f"{fault}\n{text}")


class NoHostReads(TorchFunctionMode):
    """Fails on the calls that wait for a tensor's value, which a CUDA graph cannot record."""

    READS = frozenset({"item", "tolist", "numpy", "nonzero", "__bool__", "__int__", "__float__"})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        assert name not in self.READS, f"it reads a tensor's value with {name}, which breaks CUDA graphs"
        return func(*args, **(kwargs or {}))


class StandInEncoder(Encoder):
    def __init__(self, channels: int, size: int) -> None:
        super().__init__(Encoder.Config(), channels, size)
        self.convolution = nn.Conv2d(channels, 8, 4, stride=4)
        self.shapes = ((8, size // 4, size // 4),)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return (self.convolution(pixels / 255),)


class StandInReasoner(Reasoner):
    outputs = frozenset({"scores", "errors", "feature"})
    feature_size = 8

    def __init__(self, setup: ReasonerSetup) -> None:
        super().__init__(Reasoner.Config(), setup)
        self.linear = nn.Linear(setup.length * setup.shapes[-1][0], self.feature_size)

    def forward(self, features: Features, table: Tensor) -> Reasoning:
        hidden = self.linear(features[-1].mean((3, 4))[:, table].flatten(-2)).tanh()
        return Reasoning(hidden[..., 0], hidden[..., 1:3].square(), hidden.mean(3))


def build_network(
    encoder: Component | None, reasoner: Component | None, format: ProblemFormat, needs: Needs, size: int
) -> tuple[Encoder, Reasoner]:
    """The named halves, or stand-ins, for grey panels."""
    tables = format.tables()
    if missing := needs.tables - tables.keys():
        raise Misfit(f"the format has no {min(missing)!r} table")
    lengths = {tables[name].shape[-1] for name in needs.tables} | ({needs.length} if needs.length else set())
    assert len(lengths) == 1, f"its Needs must settle one length of sequence, not {sorted(lengths)}"
    first = choose(EncoderChoice, encoder).build(1, size) if encoder else StandInEncoder(1, size)
    setup = ReasonerSetup(
        format=format,
        shapes=first.shapes,
        length=lengths.pop(),
        outputs=needs.outputs,
        tables=needs.tables,
        rule_bits=RULE_BITS,
    )
    return first, choose(ReasonerChoice, reasoner).build(setup) if reasoner else StandInReasoner(setup)
