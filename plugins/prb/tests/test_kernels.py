"""The kernels against the plain modules: in bfloat16 on a Hopper GPU, or else in Triton's interpreter."""

import copy
import os
import subprocess
import sys

import pytest
import torch
from torch import nn

from avrcore.nn import ConvNorm, accelerate
from avrcore_prb.blocks import PredictiveBlock
from avrcore_prb.encoder import ResBlock, ResNet4B
from avrcore_prb.kernels import dispatch

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
ON_GPU = not INTERPRETED and dispatch.is_supported(
    torch.device("cuda" if torch.cuda.is_available() else "cpu")
)
DEVICE = "cuda" if ON_GPU else "cpu"
needs_kernels = pytest.mark.skipif(
    not (INTERPRETED or ON_GPU), reason="run by test_kernels_in_the_interpreter"
)


class Measured(PredictiveBlock):
    def forward(self, sequences):
        refined, size = super().forward(sequences, True)
        return refined + size[:, None, None, None]


# Each block with the shape of its input, whose batch grows on a GPU.
CASES = {
    "grey": (lambda: ResBlock(1, 32, 2, 3, 0), (3, 1, 6, 8)),
    "colour, odd": (lambda: ResBlock(3, 16, 2, 2, 0), (2, 3, 5, 7)),
    "narrow, odd": (lambda: ResBlock(32, 64, 2, 2, 0), (2, 32, 5, 3)),
    "wide": (lambda: ResBlock(64, 96, 2, 2, 0), (3, 64, 4, 6)),
    "unstrided": (lambda: ResBlock(48, 16, 1, 2, 0), (2, 48, 2, 35)),
    "PRB": (lambda: Measured(32, 3, 0, "error", refines=True), (2, 32, 3, 4)),
    "last PRB": (lambda: Measured(48, 4, 0, "error", refines=False), (6, 48, 4, 25)),
}


@pytest.fixture(autouse=True)
def kernels(monkeypatch):
    torch.manual_seed(0)
    if INTERPRETED:
        from triton.runtime.interpreter import InterpreterBuilder, TensorHandle, tl

        from avrcore_prb.kernels import launches

        def splat(builder, kind, scalar, usual=InterpreterBuilder.create_splat):
            # The interpreter takes a comparison of two scalars for an integer, which no mask may be.
            return usual(
                builder, kind, TensorHandle(scalar.data, tl.int1) if scalar.data.dtype == bool else scalar
            )

        monkeypatch.setattr(InterpreterBuilder, "create_splat", splat)
        monkeypatch.setattr(dispatch, "kernel_dtype", lambda device: torch.float32)
        # So that programs take several tiles and images each, as they do at full size.
        monkeypatch.setattr(launches, "PROCESSORS", 1)


def build(make, shape):
    block = make().to(DEVICE)
    for norm in block.modules():
        if isinstance(norm, nn.BatchNorm2d):
            for tensor in (norm.weight, norm.bias, norm.running_mean):
                nn.init.normal_(tensor)
            nn.init.uniform_(norm.running_var, 0.5, 2)
    return block, torch.randn(shape[0] * (101 if ON_GPU else 1), *shape[1:], device=DEVICE)


def outcome(block, inputs, *, fused, exact=False):
    """A copy's output, buffers and, in training, gradients."""
    block = copy.deepcopy(block).to(torch.float64 if exact else torch.float32)
    accelerate(block, fused)
    for layer in block.modules():
        if fused and isinstance(layer, ConvNorm):
            layer.register_forward_pre_hook(lambda *_: pytest.fail("the plain modules ran"))
    inputs = (inputs.double() if exact else inputs.clone()).requires_grad_(inputs.shape[1] > 3)
    with torch.set_grad_enabled(block.training), torch.autocast(DEVICE, torch.bfloat16, ON_GPU and not exact):
        output = block(inputs)
    results = {"output": output.detach(), **dict(block.named_buffers())}
    if block.training:
        weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output)
        output.backward(weights)
        results |= {name: parameter.grad for name, parameter in block.named_parameters()}
        results |= {"input": inputs.grad} if inputs.requires_grad else {}
    return results


def assert_as_accurate(results, plain, exact):
    assert results.keys() == exact.keys()
    for name, value in exact.items():
        error, usual = ((found[name].double() - value).norm() for found in (results, plain))
        assert error <= 2 * usual + (4e-3 if ON_GPU else 1e-4) * (1 + value.double().norm()), name


@needs_kernels
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_kernels_compute_what_the_plain_modules_do(case, training):
    block, inputs = build(*CASES[case])
    block.train(training)
    assert_as_accurate(
        outcome(block, inputs, fused=True),
        outcome(block, inputs, fused=False),
        outcome(block, inputs, fused=False, exact=True),
    )


class FixedDropout(nn.Module):
    def __init__(self, factors):
        super().__init__()
        self.factors = factors

    def forward(self, maps):
        return maps * self.factors.to(maps.dtype)


def dropout_factors(block, inputs):
    """What dropout multiplies by, from a copy whose branch gives ones and whose shortcut gives zeros."""
    probe = copy.deepcopy(block)
    for layer, bias in ((probe.branch[-1], 1), (probe.shortcut, 0)):
        nn.init.zeros_(layer.norm.weight)
        nn.init.constant_(layer.norm.bias, bias)
    accelerate(probe, True)
    with torch.no_grad(), torch.autocast(DEVICE, torch.bfloat16, ON_GPU):
        return probe(inputs).float()


@needs_kernels
def test_gradients_use_the_dropout_mask_of_the_output():
    block, inputs = build(lambda: ResBlock(16, 32, 2, 2, 0.5), (3, 16, 4, 6))
    plain = copy.deepcopy(block)
    torch.manual_seed(2)
    plain.dropout = FixedDropout(dropout_factors(block, inputs))
    torch.manual_seed(2)
    assert_as_accurate(
        outcome(block, inputs, fused=True),
        outcome(plain, inputs, fused=False),
        outcome(plain, inputs, fused=False, exact=True),
    )


@needs_kernels
def test_dropout_is_independent_across_pixels_channels_and_calls():
    block, inputs = build(lambda: ResBlock(1, 32, 2, 2, 0.2), (8, 1, 8, 16))
    first, second = (dropout_factors(block, inputs) for _ in range(2))
    assert first.unique().tolist() == [0, 1.25]
    noise = 4 / first.numel() ** 0.5
    assert (first == 0).float().mean().item() == pytest.approx(0.2, abs=0.4 * noise)
    for other in (second, *(first.roll(1, axis) for axis in range(4))):
        assert torch.corrcoef(torch.stack([first.flatten(), other.flatten()]))[0, 1].abs() < noise


@needs_kernels
@pytest.mark.parametrize(
    "block",
    [
        ResBlock(16, 24, 2, 2, 0),
        ResBlock(16, 16, 3, 2, 0),
        ResBlock(16, 16, 2, 1, 0),
        ResBlock(16, 16, 2, 2, 0).eval(),
    ],
    ids=["width", "stride", "depth", "frozen"],
)
def test_other_blocks_are_left_to_the_plain_modules(block):
    accelerate(block.to(DEVICE), True)
    with torch.autocast(DEVICE, torch.bfloat16, ON_GPU):
        assert block.fused(torch.randn(2, 16, 6, 6, device=DEVICE)) is None


@pytest.mark.parametrize("pixels", ["centred", "ink"])
def test_pixels_are_scaled_alike_for_the_kernels(pixels, monkeypatch):
    monkeypatch.setattr("avrcore_prb.encoder.kernel_dtype", lambda device: torch.float32)
    encoder = ResNet4B(ResNet4B.Config(pixels=pixels), 1, 16)
    encoder.blocks = nn.Sequential()
    picture = torch.arange(256, dtype=torch.uint8).view(1, 1, 16, 16)
    plain = encoder(picture)
    accelerate(encoder, True)
    torch.testing.assert_close(encoder(picture), plain)


@pytest.mark.skipif(INTERPRETED or ON_GPU, reason="the tests above ran directly")
def test_kernels_in_the_interpreter():
    pytest.importorskip("triton")
    # Triton reads the switch when it is first imported, which another test may have done.
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    result = subprocess.run(
        command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout
