import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from avrcore import hardware
from avrcore.nn import ConvNorm, Dropout


@pytest.mark.parametrize(("side", "stride"), [(1, 2), (1, 4), (2, 3), (3, 4)])
def test_a_stride_past_the_edge_trains_only_the_weights_that_meet_the_map(side, stride):
    torch.manual_seed(0)
    cpu = torch.device("cpu")
    layer, maps = hardware.place(ConvNorm(16, 16, stride=stride), cpu), torch.randn(32, 16, side, side)
    with hardware.autocast(cpu, torch.bfloat16):
        output = layer(maps.to(memory_format=torch.channels_last))
    torch.testing.assert_close(output.float(), F.relu(layer.norm(layer.conv(maps))), atol=0.05, rtol=0)
    (output * torch.randn_like(output)).sum().backward()
    met = range(1, min(side, 2) + 1)
    assert layer.conv.weight.grad.abs().sum((0, 1)).nonzero().tolist() == [[y, x] for y in met for x in met]


@given(st.sampled_from([0.1, 0.5, 0.9]), st.booleans(), st.sampled_from([torch.float32, torch.bfloat16]))
def test_dropout_drops_its_share_and_keeps_the_mean(share, channels_last, dtype):
    layout = torch.channels_last if channels_last else torch.contiguous_format
    ones = torch.ones(31, 33, 11, 9, dtype=dtype).contiguous(memory_format=layout).requires_grad_()
    layer = Dropout(share)
    torch.manual_seed(0)
    dropped = layer(ones)
    assert dropped.stride() == ones.stride()
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - share)], rel=0.005)
    assert (dropped == 0).float().mean((0, 2, 3)).tolist() == pytest.approx([share] * 33, abs=0.04)
    assert torch.equal(torch.autograd.grad(dropped.sum(), ones)[0], dropped)
    torch.manual_seed(0)
    assert torch.equal(layer(ones), dropped)
    assert torch.equal(layer.eval()(ones), ones)
