import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from avrcore_factored.objects import HOLDS, INSIDE, Objects
from avrcore_factored.outlines import find_shapes


def drawing(*shapes):
    """From (x, y, radius, corners, turn, grey) on a sheet of 160 px, uint8 [1, 160, 160]."""
    sheet = Image.new("L", (160, 160), 255)
    for x, y, radius, corners, turn, grey in shapes:
        ImageDraw.Draw(sheet).regular_polygon((x, y, radius), corners, turn, grey, 0, 2)
    return torch.from_numpy(np.array(sheet))[None]


def numbers(*shapes):
    encoder = Objects(Objects.Config(), 1, 160)
    values = encoder(drawing(*shapes)[None])[-1].flatten().tolist()
    return dict(zip(encoder.channel_names, values, strict=True))


@given(st.integers(35, 125), st.integers(18, 30), st.integers(3, 6), st.integers(0, 359), st.integers(0, 255))
def test_a_shape_is_measured_as_it_was_drawn(x, radius, corners, turn, grey):
    picture = drawing((x, 60, radius, corners, turn, grey))
    [(found_x, found_y, found_radius, _, ink, *harmonics)] = find_shapes(~picture[0].numpy(), 127)
    assert [found_x, found_y, found_radius] == pytest.approx([x, 60, radius], abs=1.6)
    assert ink == 255 - grey
    assert np.argmax(harmonics) + 2 == corners


@pytest.mark.parametrize(("split", "count"), [(True, 2), (False, 1)])
def test_a_shape_that_touches_an_outline_from_within_is_parted_from_it(split, count):
    picture = drawing((80, 80, 70, 4, 0, 255), (117, 80, 17, 4, 0, 0))
    assert len(find_shapes(~picture[0].numpy(), 127, split=split)) == count


def test_nesting_is_found():
    shapes = Objects(Objects.Config(), 1, 160).measure(
        drawing((80, 80, 70, 6, 0, 255), (80, 80, 20, 3, 0, 9))[None]
    )
    assert shapes[0, :3, [INSIDE, HOLDS]].tolist() == [[0, 1], [1, 0], [0, 0]]


def test_the_numbers_start_as_their_names_say():
    found = numbers((40, 40, 20, 3, 0, 0), (40, 120, 20, 5, 0, 0), (120, 40, 30, 4, 0, 255))
    expected = {
        "count of all shapes": 3,
        "count of the shapes on the left": 2,
        "count of the inner shapes": 0,
        "corners of the shapes at the bottom": 5,
        "corners of the shapes at the top": 3.5,
        "ink of the shapes on the left": 9,
        "size of the shapes on the right": 15,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.4)


def test_places_are_marked_on_the_lattice_that_they_fit():
    halves, thirds, _ = Objects(Objects.Config(), 1, 160)(drawing((80, 133, 15, 4, 0, 0))[None])
    assert not halves.any() and thirds[0, 0].nonzero().tolist() == [[2, 1]]


@pytest.mark.parametrize(
    ("name", "change"),
    [("mirror", lambda x: x.flip(-1)), ("flip", lambda x: x.flip(-2)), ("transpose", lambda x: x.mT)],
)
def test_reflected_measurements_are_those_of_the_reflected_picture(name, change):
    encoder, picture = (
        Objects(Objects.Config(), 1, 160),
        drawing((40, 110, 20, 5, 9, 99), (120, 30, 25, 3, 0, 0))[None],
    )
    expected = encoder.measure(change(picture).contiguous())
    torch.testing.assert_close(encoder.reflect(encoder.measure(picture), name), expected, atol=2e-3, rtol=0)
