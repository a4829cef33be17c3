"""The small network learns from EM, and an interrupted training ends where an unbroken one does."""

import numpy as np
import pytest
from support import cli, scores, solver, tiny

pytestmark = pytest.mark.slow


def membranes(count):
    """Two pieces side by side, with a dark line between them in every other option."""
    panels = np.random.default_rng(0).integers(120, 220, (count, 3, 4, 48, 48), np.uint8)
    panels[:, :, 1:] = 0
    panels[:, :, 2, :, :24] = panels[:, :, 3, :, 24:] = 255
    panels[1::2, :, 0, :, 23:25] = 20
    return panels, [0, 1] * (count // 2)


def test_it_learns_a_membrane_and_resumes_to_the_same_network(tmp_path, monkeypatch):
    from cnn_baseline import training

    (panels, labels), varied = membranes(40), training._varied
    monkeypatch.setattr(training, "STEPS_A_CHECKPOINT", 20)
    unbroken = training.chances(training.trained(panels[:30], labels[:30], 55, 8, 0, tmp_path / "saved"), panels[30:])
    assert unbroken.argmax(axis=1).tolist() == labels[30:]
    steps = []
    monkeypatch.setattr(training, "_varied", lambda *given: steps.append(1) or varied(*given))
    resumed = training.trained(panels[:30], labels[:30], 55, 8, 0, tmp_path / "saved")
    assert len(steps) == 15 and training.chances(resumed, panels[30:]) == pytest.approx(unbroken, abs=1e-5)


def test_it_answers_each_kind_of_task_from_the_views_that_it_is_given(lab):
    both = solver("cnn", steps=2, tasks=["segment-type", "split-choice"])
    cli(
        "reproduce",
        tiny(lab, both, solver("cnn", name="em", steps=2, tasks=["merge-binary"], views=["em"])),
        "--out",
        lab,
    )
    assert {key[1:3] for key, row in scores(lab).items() if row["value"]} == {
        ("segment-type", "cnn"),
        ("split-choice", "cnn"),
        ("merge-binary", "em"),
    }
