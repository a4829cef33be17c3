import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectomebench.errors import BadInputError
from connectomebench.tables import csv_lines, read_table

ID = "864691135510518224"
CLEAN = f"segment_id,x_nm\n{ID},1.5\n"


def read(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return [
        (row.id("segment_id"), row.number("x_nm")) for row in read_table(tmp_path / "t.csv", ["segment_id", "x_nm"])
    ]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        f"sep=;\nSegment ID;X_NM\n{ID};1,5\n;\n",
        f"My events\n\nx_nm\t segment_id \tnote\n\n1.5\t'{ID}\tfine\n",
        f'"","segment_id","x_nm"\n"1","{ID}","1.5"',
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == [(int(ID), 1.5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace(ID, "8.64691E+17"), r"row 2: segment_id is 8.64691E\+17: a spreadsheet has rounded"),
        (CLEAN.replace(ID, ID + ".0"), "row 2: segment_id"),
        (CLEAN.replace("1.5", "1,5"), "row 2: has more cells"),
        (CLEAN.replace("1.5", '"1,500"'), "thousands"),
        (CLEAN.replace(",", ";").replace("1.5", "372.182"), "thousands"),
        (CLEAN.replace("1.5", "nan"), "plain number"),
        (CLEAN.replace("x_nm", "x"), "no column x_nm"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, content, message):
    with pytest.raises(BadInputError, match=message):
        read(tmp_path, content)


@given(st.sampled_from(["=", "+", "-", "@", "\t", "\r", " ="]), st.text())
def test_no_text_can_act_as_a_formula(start, rest):
    assert csv_lines([[f"{start}A1{rest}"]]).lstrip('"').startswith("'")


def test_numbers_stay_numbers():
    assert csv_lines([[-0.25, "-1", ID]]) == f"-0.25,-1,{ID}\r\n"
