import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from avrcore_factored.rings import Rings
from avrcore_factored.windows import window_centres


def encoder(channels=1, size=96, **config):
    torch.manual_seed(0)
    return Rings(Rings.Config(**config), channels, size).eval()


def polygon(x, y, radius, corners, turn):
    """Black on a sheet of 192 px, uint8 [1, 1, 192, 192]."""
    sheet = Image.new("L", (768, 768), 255)
    ImageDraw.Draw(sheet).regular_polygon((4 * x, 4 * y, 4 * radius), corners, turn, 0)
    return torch.from_numpy(np.array(sheet.reduce(4)))[None, None]


def spectra(picture, centre):
    """[1 + harmonics, rings] in the window at (scale, x, y)."""
    window = (window_centres((2, 4, 6)) - torch.tensor(centre)).norm(dim=1).argmin()
    return encoder(size=192).measure(picture)[0, window].float().view(7, 14)


@given(st.integers(3, 6), st.integers(0, 359))
def test_a_polygons_strongest_wave_counts_its_corners_at_any_angle(corners, turn):
    turned, upright = (spectra(polygon(96, 96, 70, corners, angle), (0, 0, 0)) for angle in (turn, 0))
    assert turned[1:].amax(1).argmax() + 1 == corners
    torch.testing.assert_close(turned, upright, atol=0.03, rtol=0)


def test_a_shape_that_fills_its_window_alike_looks_the_same_at_every_scale():
    whole = spectra(polygon(96, 96, 72, 5, 10), (0, 0, 0))
    top_right = spectra(polygon(144, 48, 36, 5, 10), (1, 0.5, -0.5))
    bottom_left = spectra(polygon(32, 160, 24, 5, 10), (2, -2 / 3, 2 / 3))
    assert whole[0, :6] == pytest.approx([1] * 6, abs=0.01)
    torch.testing.assert_close(top_right, whole, atol=0.04, rtol=0)
    torch.testing.assert_close(bottom_left, whole, atol=0.04, rtol=0)


@pytest.mark.parametrize("steps", [(2, 4, 6), (3, 7)])
def test_the_marks_of_every_window_turn_with_the_picture(steps):
    rings, picture = encoder(steps=steps), torch.randint(0, 256, (1, 1, 12, 12), dtype=torch.uint8)
    picture = picture.repeat_interleave(8, 2).repeat_interleave(8, 3)
    marks, of_turned = (rings(each)[-2] for each in (picture, picture.rot90(1, (2, 3))))
    assert marks.shape[-1] == steps[-1] - 1
    assert (marks - of_turned).abs().max() > 5e-3
    torch.testing.assert_close(marks.rot90(1, (2, 3)), of_turned, atol=5e-4, rtol=0)


@pytest.mark.parametrize(
    "config", [{"steps": (2, 3)}, {"steps": (3, 5, 7, 12)}, {"marks": False}, {"known_groups": False}]
)
def test_its_maps_have_the_declared_shapes(config):
    rings = encoder(channels=3, size=50, **config)
    assert tuple(maps.shape[1:] for maps in rings(torch.zeros(2, 3, 50, 50))) == rings.shapes


@pytest.mark.parametrize("steps", [(6, 4, 2), (2, 2)])
def test_steps_that_do_not_rise_are_refused(steps):
    with pytest.raises(ValueError, match="must rise"):
        Rings.Config(steps=steps)
