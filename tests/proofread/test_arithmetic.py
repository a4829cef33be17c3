"""The quick ways give what the plain ones do."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from connectomebench.proofread.graph import common_neighbours
from connectomebench.proofread.graph.shapes import TIE_BREAKER, Shape, monomials
from connectomebench.proofread.learn import forest
from connectomebench.proofread.learn.trees import fitted
from connectomebench.volumes.chunks import growth

SEEDS = st.integers(0, 10**6)


@pytest.mark.parametrize("taught", [2, 60, 3000])
def test_a_forest_scores_as_lightgbm_does_to_the_last_bit(monkeypatch, taught):
    """With trees of one leaf, a few and all; NaN that training saw and did not; and values on the thresholds."""
    rng = np.random.default_rng(taught)
    rows = rng.normal(size=(3000, 6)).astype(np.float32)
    rows[:, 1], is_join = rows[:, 1].round(), rows.sum(axis=1) + rng.normal(size=3000) > 0
    rows[rng.random(3000) < 0.2, 2] = np.nan
    trees = fitted(rows[:taught], is_join[:taught], None, 0, rounds=70)
    parsed = forest.Forest.parse(trees.model_to_string())
    for feature, tests in parsed.tests.groupby("feature"):
        rows[:500, feature] = rng.choice(tests.threshold.clip(-9, 9), 500)
    odd = rng.random(rows.shape) < 0.05
    rows[odd] = rng.choice([np.nan, np.inf, -np.inf, 0], odd.sum())
    monkeypatch.setattr(forest, "ROWS_AT_ONCE", 1100)
    assert (parsed(rows) == trees.predict(rows, raw_score=True, num_threads=1)).all()


@settings(max_examples=30, deadline=None)
@given(SEEDS)
def test_a_clouds_axes_are_numpys(seed):
    rng = np.random.default_rng(seed)
    clouds = [rng.integers(0, rng.integers(1, 40, 3), (count, 3)).astype(float) for count in (1, 2, 3, 4, 50)]
    shape = Shape.of(np.array([monomials(cloud).sum(axis=0) for cloud in clouds]))
    for cloud, spreads, axes in zip(clouds, shape.spreads, shape.axes, strict=True):
        covariance = np.cov(cloud.T, bias=True)
        variances, vectors = np.linalg.eigh(covariance + np.diag(TIE_BREAKER) * (1 + covariance.trace()))
        assert spreads == pytest.approx(np.sqrt(variances), abs=1e-8)
        assert np.abs(axes.T @ vectors) == pytest.approx(np.eye(3), abs=1e-5)


@settings(max_examples=30, deadline=None)
@given(SEEDS, st.integers(0, 3))
def test_a_grown_voxel_knows_the_nearest_voxel_that_it_came_from(seed, voxels):
    rng = np.random.default_rng(seed)
    labels = np.int32(rng.integers(1, 9, (3, 4, 5)) * (rng.random((3, 4, 5)) < 0.1))
    grown, shifts = growth(labels, voxels)
    places = np.argwhere(labels >= 0)
    steps = np.abs(places[:, None] - places).sum(axis=-1)
    nearest, origins = steps[:, labels.ravel() > 0].min(axis=1, initial=99), np.arange(60) + shifts.ravel()
    assert (grown.ravel() == labels.take(origins)).all() and ((grown.ravel() > 0) == (nearest <= voxels)).all()
    assert (steps[range(60), origins] == nearest * (nearest <= voxels)).all()


@pytest.mark.parametrize("table_bytes", [1, 100, 10**4])
def test_common_neighbours_do_not_depend_on_the_size_of_the_table(monkeypatch, table_bytes):
    monkeypatch.setattr(common_neighbours, "TABLE_BYTES", table_bytes)
    areas = np.triu(np.random.default_rng(0).integers(-9, 9, (30, 30)).clip(0), 1).astype(float)
    one, other = np.nonzero(areas := areas + areas.T)
    counts, shared = common_neighbours.in_common(csr_array(areas), np.column_stack([one, other]))
    assert (counts == (np.sign(areas) @ np.sign(areas))[one, other]).all()
    assert (shared == (areas @ np.sign(areas))[one, other]).all()
