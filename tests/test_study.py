import re

import pytest
from support import ROOT, TINY, cli, solver, write_study

from connectomebench.core.errors import BadInputError
from connectomebench.core.study import SHIPPED
from connectomebench.evaluate.cells import study_cells
from connectomebench.sources import SOURCES, load_study


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sead = 1\n" + TINY, "sead is not a known key; did you mean 'seed'"),
        (TINY.replace("voxel_nm", "voxel_mm"), r"datasets\[1\].voxel_mm .* did you mean 'voxel_nm'"),
        (TINY.replace("x = 32", "x = 0"), r"voxel_nm.x is 0"),
        (TINY.replace('"tiny"', '"../up"'), "name: it names a folder"),
        (TINY.replace('"tiny"', "“tiny”"), "straight"),
        ('tasks = "split-binary"\n' + TINY, "tasks must be a list"),
        ('name = "empty"', "datasets is missing"),
        (TINY + solver("size_only"), "did you mean 'size-only'"),
        (TINY + solver("openai", model="m", vote=3), "did you mean 'votes'"),
        (TINY + solver("openai", model="m", votes=10**6), "votes is 1000000"),
        (TINY + solver("openai", model="m", prompts=["descripton"]), "did you mean 'description'"),
        (TINY + solver("constant") * 2, "two solvers are both"),
        ("#" * 2_000_000, "larger than the limit"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named_with_its_file_and_mend(tmp_path, text, message):
    with pytest.raises(BadInputError, match=f"study.toml: .*{message}"):
        study_cells(load_study(write_study(tmp_path, text)))


def test_a_password_in_an_address_is_refused_and_not_repeated(tmp_path):
    study = write_study(tmp_path, TINY + solver("openai", model="m", base_url="https://me:hunter2@host/v1"))
    with pytest.raises(BadInputError, match="api_key_env") as caught:
        study_cells(load_study(study))
    assert "hunter2" not in str(caught.value)


def test_windows_line_ends_and_letter_case_change_nothing(tmp_path):
    clean = load_study(write_study(tmp_path, 'tasks = ["segment-type", "split-binary"]\n' + TINY))
    text = '\ufefftasks = ["Segment-Type", "SPLIT-BINARY"]\nprotocol = "Strict"\n' + TINY.replace("zyx", "ZYX")
    saved = load_study(write_study(tmp_path, text.replace('"volumes"', '"Volumes"').replace("\n", "\r\n")))
    assert saved == clean


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_studies_load(path):
    assert study_cells(load_study(path.stem))


def test_init_writes_a_study_that_loads_with_its_examples_and_never_overwrites(tmp_path):
    cli("init", path := tmp_path / "mine.toml")
    text = re.sub(r"^# (\[|\w+ = )", r"\1", path.read_text(), flags=re.MULTILINE)
    assert (
        len(study_cells(load_study(write_study(tmp_path, text.replace("tasks = [", 'tasks = ["segment-type", '))))) > 20
    )
    with pytest.raises(BadInputError, match="exists already"):
        cli("init", path)


def test_the_docs_name_every_key():
    from connectomebench.core.study import SolverSpec, Study
    from connectomebench.neurd.settings import Neurd
    from connectomebench.solvers.registry import _kinds

    docs = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    kinds = [Study, SolverSpec, Neurd, *SOURCES, *(entry.load() for entry in _kinds().values())]
    assert [key for kind in kinds for key in kind.model_fields if f"`{key}`" not in docs] == ["path", "rater"]
