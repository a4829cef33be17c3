import pytest
from support import proofreading_study, solver

from connectomebench.core.errors import BadInputError
from connectomebench.evaluate.cells import study_cells
from connectomebench.sources import load_study


def test_a_person_cannot_be_asked_for_a_second_opinion(tmp_path):
    keys = 'train_on = ["tissue"]\nsecond_opinion = ["ada"]'
    path = proofreading_study(tmp_path, keys, solvers=solver("human", name="ada"))
    with pytest.raises(BadInputError, match="second_opinion has the solver 'ada', a person"):
        study_cells(load_study(path))
