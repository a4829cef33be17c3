import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from connectomebench.core.geometry import TIE_NM, Box, Mesh, find_interface

seeds = st.integers(0, 2**32)


def soup(seed, offset=0.0):
    random = np.random.default_rng(seed)
    return Mesh.of(random.uniform(0, 1000, (200, 3)) + offset, random.integers(200, size=(300, 3)))


@given(seeds, st.floats(0, 700))
def test_a_crop_keeps_exactly_the_triangles_wholly_inside(seed, half_nm):
    mesh, box = soup(seed), Box.around((500, 400, 600), half_nm)
    expected = [corners for corners in mesh.vertices_nm[mesh.faces] if box.holds(corners).all()]
    cropped = mesh.crop(box)
    assert np.array_equal(cropped.vertices_nm[cropped.faces], np.reshape(expected, (-1, 3, 3)))


@given(seeds, st.floats(0, 1500))
def test_the_interface_is_the_midpoint_of_the_nearest_vertices(seed, offset):
    one, other = soup(seed), soup(seed + 1, offset)
    distances = cdist(one.vertices_nm, other.vertices_nm)
    found = find_interface(one, other, max_gap_nm=500)
    if distances.min() > 500:
        assert found is None
    else:
        a, b = np.unravel_index(distances.argmin(), distances.shape)
        assert found.gap_nm == pytest.approx(distances.min())
        assume((distances <= distances.min() + TIE_NM).sum() == 1)
        assert found.mean_nm == pytest.approx((one.vertices_nm[a] + other.vertices_nm[b]) / 2, abs=0.01)


def test_two_contacts_have_a_mean_between_them_and_a_contact_on_one():
    one = Mesh.of([(0, 0, 0), (100, 0, 0), (50, -80, 0)], [(0, 1, 2)])
    other = Mesh.of([(0, 10, 0), (100, 10, 0), (50, 80, 0)], [(0, 1, 2)])
    found = find_interface(one, other, 1000)
    assert (found.gap_nm, found.mean_nm) == (10, (50, 5, 0)) and found.contact_nm in [(0, 5, 0), (100, 5, 0)]
    assert one.area_nm2 == 4000
