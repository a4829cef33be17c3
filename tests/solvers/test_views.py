"""`views` decides what a solver is shown, told and charged for."""

import pytest
from support import EM, TINY, solver, tiny, write_study

from connectomebench.cli.common import Common
from connectomebench.cli.dispatch import pipeline_of
from connectomebench.core.errors import BadInputError


def jobs(study):
    pipeline = pipeline_of(Common(str(study), study.parent))
    return {(job.cell.spec.label, job.cell.task): job for job in pipeline.jobs(pipeline.datasets())}


def test_a_solver_gets_the_pictures_and_words_of_its_views_alone(lab):
    shapes, em = (solver("constant", name=view, views=[view]) for view in ("shape", "EM"))
    found = jobs(tiny(lab, solver("openai", name="both", model="m"), shapes, em))
    both, shapes, em = (found[name, "split-choice"] for name in ("both", "shape", "EM"))
    assert [job.workload.pictures for job in (both, shapes, em)] == [10, 6, 4]
    both, shapes, em = (job.todo[0].question for job in (both, shapes, em))
    assert [len(question.pictures) for question in (both, shapes, em)] == [10, 6, 4]
    assert both.options[0].pictures == shapes.options[0].pictures and both.options[0].slices == em.options[0].slices
    assert ["microscopy" in question.text for question in (both, shapes, em)] == [True, False, True]
    assert ["3-D" in question.text for question in (both, shapes, em)] == [True, True, False]
    assert em.options[0].meshes() == () and len(shapes.options[0].meshes()) == 2
    assert ("EM", "segment-type") not in found and len(found["both", "merge-binary"].todo[0].question.pictures) == 5


@pytest.mark.parametrize(
    ("study", "cause"),
    [
        (TINY.replace(EM, "") + solver("constant", views=["em"]), "needs a dataset with an image"),
        ('protocol = "paper"\n' + TINY + solver("constant", views=["em"]), "the strict protocol"),
        (TINY + solver("geometry", views=["em"]), "cannot read the view 'em'"),
        (TINY + solver("constant", views=["mesh"]), "'shape' or 'em'"),
    ],
)
def test_views_that_cannot_be_shown_are_refused(tmp_path, study, cause):
    with pytest.raises(BadInputError, match=cause):
        jobs(write_study(tmp_path, study))
