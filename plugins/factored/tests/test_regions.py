import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from avrcore.assembly import assemble
from avrcore.recipe import resolve_recipe
from avrcore_factored.regions import MOST_OBJECTS, Regions, find_objects


def drawing(*shapes):
    """From (x, y, radius, corners) on a sheet of 80 px, uint8 [1, 80, 80]."""
    sheet = Image.new("L", (320, 320), 255)
    for x, y, radius, corners in shapes:
        ImageDraw.Draw(sheet).regular_polygon(
            (4 * x, 4 * y, 4 * radius), corners, fill=200, outline=0, width=5
        )
    return torch.from_numpy(np.array(sheet.reduce(4)))[None]


@given(x=st.integers(14, 26), y=st.integers(14, 66), radius=st.integers(6, 12), corners=st.integers(4, 8))
def test_objects_are_found_where_they_were_drawn(x, y, radius, corners):
    panels = torch.cat(
        [drawing(), drawing((x, y, radius, corners), (60, 40, 18, 6)), drawing((40, 40, 9, 5))]
    )
    found = find_objects(~panels, 80)
    assert found.panel.tolist() == [1, 1, 2]
    assert found.centre.flatten().tolist() == pytest.approx([60, 40, x, y, 40, 40], abs=1)
    assert found.radius.tolist() == pytest.approx([18, radius, 9], abs=1.2)


def test_ink_at_the_edges_does_not_join_two_panels():
    assert find_objects(torch.ones(2, 4, 4), 0).panel.tolist() == [0, 1]


def test_only_the_largest_objects_of_a_panel_are_kept():
    specks = torch.zeros(2, 40, 40)
    specks[:, :30:2, ::2] = specks[:, 36:, 36:] = 1
    found = find_objects(specks, 0)
    assert found.panel.bincount().tolist() == [MOST_OBJECTS] * 2
    assert found.centre[MOST_OBJECTS].tolist() == [38, 38]


def test_a_turn_changes_nothing_and_a_place_moves_the_object_to_its_cell():
    encoder, triangle = Regions(Regions.Config(), 1, 80).eval(), drawing((24, 56, 14, 3))
    turned = triangle.clone()
    turned[:, 36:76, 4:44] = triangle[:, 36:76, 4:44].rot90(1, (1, 2))
    [maps] = encoder(torch.stack([triangle, turned, drawing((24, 56, 14, 5))]))
    assert maps[0].any(0).nonzero().tolist() == [[3, 1]]
    assert (maps[1] - maps[0]).norm() < 0.2 * (maps[2] - maps[0]).norm()


@pytest.mark.parametrize("shapes", [[], [(40, 40, 9, 5)]])
def test_a_nearly_blank_batch_trains_and_leaves_the_statistics_finite(shapes):
    encoder = Regions(Regions.Config(), 1, 80)
    encoder(torch.stack([drawing(), drawing(*shapes)]))[0].sum().backward()
    assert all(tensor.isfinite().all() for tensor in encoder.state_dict().values())


def test_a_model_with_it_is_never_recorded_or_compiled():
    assert assemble(resolve_recipe("recipes/best/iraven_row_prediction.toml").recipe).needs.eager
