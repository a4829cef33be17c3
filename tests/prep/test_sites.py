"""Staging knows no label, and the choice of wrong options leaves no cue."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from trimesh.creation import icosphere

from connectomebench.core.geometry import Box, Mesh
from connectomebench.core.workspace import Workspace
from connectomebench.prep.matching import Matcher
from connectomebench.prep.merge_errors import merge_lineup
from connectomebench.prep.scenes import Lineup, Sampler, Staged
from connectomebench.prep.split_errors import split_lineup
from connectomebench.render.drawing import draw_shard
from connectomebench.sites import CELL_NM, Shot, Site, stage
from connectomebench.sites.cues import cues
from connectomebench.sites.piece import PieceShape
from connectomebench.sources import load_study, source_for
from connectomebench.sources.segmentation import Edit, LeftOutError, Omissions
from connectomebench.tasks.prompts import Templates
from connectomebench.tasks.questions import Questions

places = st.tuples(*[st.floats(-3000, 3000)] * 3)


def ball(radius, center=(0, 0, 0)):
    sphere = icosphere(3, radius)
    return Mesh.of(sphere.vertices + center, sphere.faces)


def flipped_join(segmentation, edit, lineup):
    """The same tissue, had the proofreader joined the wrong option and not the right one."""
    (blue, partner), orange = lineup.true.shot.segments, lineup.false[0].shot.segments[1]
    stranger = next(found for found in segmentation.strangers(edit, lineup.true.shot) if found.segment == orange)
    truth = Mock(wraps=segmentation, extent=segmentation.extent)
    truth.strangers.return_value = [replace(stranger, segment=partner, near_nm=edit.near_nm)]
    return truth, replace(edit, id="another", pieces=(blue, orange), near_nm=stranger.near_nm)


def flipped_cut(segmentation, edit, lineup):
    """The same tissue, had the proofreader cut the wrong option and not the right one."""
    wrong = lineup.false[0].shot
    truth = Mock(wraps=segmentation, extent=segmentation.extent)
    truth.error_free.return_value = [(edit.whole, edit.neuron, Box.around(lineup.true.shot.box.center_nm, 1))]
    return truth, replace(
        edit, id="another", whole=wrong.segments[0], pieces=2 * wrong.segments, near_nm=wrong.box.center_nm
    )


@pytest.mark.parametrize(
    ("subject", "line_up", "flip"), [("split", split_lineup, flipped_join), ("merge", merge_lineup, flipped_cut)]
)
def test_flipping_a_sites_label_changes_no_byte_of_its_question(lab, subject, line_up, flip):
    workspace = Workspace(study := load_study(lab / "study.toml"), lab)
    offer = source_for(workspace, study.datasets[0]).offer(subject)
    sampler = Sampler(offer.segmentation, workspace.meshes, workspace.slices, study.rules, study.seed)
    shown = next(item.edit for item in workspace.load_dataset(study.datasets[0]).items if item.task.subject == subject)
    edit = next(edit for edit in offer.candidates if edit.id == shown)
    lineup = line_up(sampler, edit)
    other_truth, other_edit = flip(offer.segmentation, edit, lineup)
    flipped = line_up(replace(sampler, segmentation=other_truth), other_edit)

    def question(item):
        draw_shard(workspace.meshes, workspace.pictures, list(item.scenes))
        text = Templates(study).prompt(item.task, "description").text("mouse", item.scenes[0])
        posed = Questions(workspace).pose(item, text)
        assert len(posed.options[0].slices) == 2
        meshes = [mesh.vertices_nm.tobytes() for mesh in posed.options[0].meshes()]
        return [part if isinstance(part, str) else part.png() for part in posed.parts()], meshes

    yes, no, _ = sampler.items(subject, edit, [lineup.true, lineup.false[0]])
    no_as_yes, yes_as_no, _ = sampler.items(subject, other_edit, [flipped.true, flipped.false[0]])
    assert (yes.answer, yes_as_no.answer, no.answer, no_as_yes.answer) == ("1", "-1", "-1", "1")
    assert question(yes) == question(yes_as_no) != question(no) == question(no_as_yes)


@given(places)
def test_a_pair_is_staged_alike_in_either_order_with_the_larger_piece_blue(offset):
    large, small = ball(500, offset), ball(200, np.add(offset, (700, 0, 0)))
    near_nm = tuple(np.add(offset, (480, 30, 0)))
    shot = stage(Site((1, 2), near_nm), [small, large])
    assert shot == stage(Site((2, 1), near_nm), [large, small]) and shot.segments == (2, 1)
    assert shot.box.center_nm == pytest.approx(np.add(offset, (500, 0, 0)), abs=2)


@given(places)
def test_one_segment_is_centred_on_its_surface_wherever_the_rough_place_lay(near_nm):
    mesh = ball(1500)
    shot = stage(Site((1,), near_nm), [mesh])
    assert mesh.distances_nm(shot.box.center_nm).min() < 1
    assert shot == stage(Site((1,), mesh.nearest_nm(near_nm)), [mesh])
    assert np.abs(np.subtract(shot.box.center_nm, mesh.nearest_nm(near_nm))).max() < CELL_NM


@pytest.mark.parametrize("seed", range(3))
def test_matching_takes_out_a_lean_that_the_nearest_wrong_option_leaves(seed):
    random, matcher, nearest, matched = np.random.default_rng(seed), Matcher(), [], []
    for edit in range(400):
        shots = (Shot((edit, 100 * edit + option), Box.around((0, 0, 0), 1)) for option in range(13))
        cues = random.normal(size=(13, 8))
        cues[0] += 0.4
        true, *false = (Staged(shot, (), tuple(row)) for shot, row in zip(shots, cues, strict=True))
        nearest.append((cues[0], min(cues[1:], key=lambda row: np.linalg.norm(row - cues[0]))))
        with Omissions().excusing():
            matched.append((cues[0], matcher.choose(Lineup(true, tuple(false))).cues))

    def probed(pairs):
        answers, edits = np.tile([1, 0], len(pairs)), np.repeat(range(len(pairs)), 2)
        return cross_val_score(LogisticRegression(), np.vstack(pairs), answers, groups=edits, cv=GroupKFold()).mean()

    assert probed(nearest) > 0.58 and 0.44 < probed(matched) < 0.56 and len(matched) > 300


def test_a_segment_that_has_been_shown_gives_way_to_a_fresh_one():
    def lineup(blue, *oranges):
        true, *false = (Staged(Shot((blue, orange), Box.around((0, 0, 0), 1)), (), (0.0,)) for orange in oranges)
        return Lineup(true, tuple(false))

    matcher = Matcher()
    chosen = [matcher.choose(lineup(blue, blue + 10, 20, 21)).shot.segments for blue in (1, 2)]
    assert chosen == [(1, 20), (2, 21)]


def test_a_pair_of_segments_is_a_wrong_option_once():
    true, false = (Staged(Shot((1, other), Box.around((0, 0, 0), 1)), (), (0.0,)) for other in (2, 3))
    matcher = Matcher()
    assert matcher.choose(Lineup(true, (false,))) == false
    with pytest.raises(LeftOutError):
        matcher.choose(Lineup(true, (false,)))


def alike(*options):
    true, *false = (Staged(Shot(segments, Box.around((at, 0, 0), 1)), (), (0.0,)) for segments, at in options)
    return Lineup(true, tuple(false))


def test_a_wrong_option_is_in_as_many_other_edits_as_the_right_one():
    edits = [Edit(str(pieces), 0, pieces) for pieces in ((1, 2), (2, 7), (2, 8), (4, 9), (4, 10))]
    assert Matcher(edits).choose(alike(((1, 2), 0), ((1, 3), 0), ((1, 4), 0))).shot.segments == (1, 4)


def test_a_lone_segment_comes_again_only_where_it_has_no_rival():
    matcher = Matcher()
    for place in range(2):
        matcher.choose(alike(((place,), 0), ((5,), place), ((6,), place)))
    with pytest.raises(LeftOutError):
        matcher.choose(alike(((2,), 0), ((5,), 2), ((6,), 2)))
    assert matcher.choose(alike(((3,), 0), ((5,), 3))).shot.segments == (5,)


@settings(max_examples=10)
@given(places)
def test_a_pieces_measures_are_those_of_its_shape(offset):
    def shape(mesh):
        return np.exp(PieceShape.within(mesh, Box.around(offset, 1000)).shape()[:4])

    one, two = ball(300, offset), Mesh.joined([ball(300, np.add(offset, (at, 0, 0))) for at in (-400, 400)])
    (calibre_nm, compactness, _, parts), twins = shape(one), shape(two)
    assert (calibre_nm, compactness, parts) == pytest.approx((300 / 3, 1 / (36 * np.pi), 1), rel=0.03)
    assert twins[[0, 1, 3]] == pytest.approx((calibre_nm, compactness / 2, 2), rel=0.01)


def test_a_sketch_has_no_holes_and_shows_orange_through_blue():
    shot = Shot((1, 2), Box.around((0, 0, 0), 900), 1600)
    found = cues(shot, [ball(600), ball(200)], Box.around((0, 0, 0), 9000))
    for blue_nm2, orange_nm2, _, depth_nm, *_ in np.exp(found[-24:-6]).reshape(3, 6):
        assert (blue_nm2, orange_nm2) == pytest.approx(np.pi * np.array([600**2 - 200**2, 200**2]), rel=0.15)
        assert depth_nm == pytest.approx(200, rel=0.15)
