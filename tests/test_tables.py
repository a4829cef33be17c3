import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from connectomebench.core.errors import BadInputError
from connectomebench.core.tables import read_table, write_table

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
        f"segment_id,x_nm,note\n{ID},1.5,3 µm\n".encode("cp1252"),
        f'"","segment_id","x_nm"\n"1","{ID}","1.5"',
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == [(int(ID), 1.5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace(ID, "8.64691E+17"), r"row 2: segment_id is 8.64691E\+17: a spreadsheet has rounded"),
        (CLEAN.replace(ID, ID + ".0"), "row 2: segment_id .* has rounded"),
        (CLEAN.replace("1.5", "1 µ").encode("cp1252"), "x_nm is not UTF-8 text; save the table as CSV UTF-8"),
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


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,note\n1,fine\n2,"thin\n3,thick\n', "row 3: note opens a quotation mark"),
        ('id,note\n1,"thin\n2,a "thick" one\n3,fine\n', "row 2: note opens a quotation mark"),
        ('id,"note\n1,thin\n', "row 1: the header opens a quotation mark"),
    ],
)
def test_an_open_quotation_mark_swallows_no_row(tmp_path, content, message):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(BadInputError, match=message):
        read_table(tmp_path / "t.csv", ["id"])


def test_a_quoted_cell_may_span_lines(tmp_path):
    (tmp_path / "t.csv").write_text('id,note\n1,"thin,\nand ""long""" \n2,5" wide\n')
    assert [row.cells["note"] for row in read_table(tmp_path / "t.csv", ["id"])] == ['thin,\nand "long"', '5" wide']


def test_a_workbook_is_read_unless_it_has_rounded_the_ids(tmp_path):
    def saved(segment):
        (book := Workbook()).active.append(["My events"])
        for row in (["Segment ID", "x_nm"], [], [segment, 1.5]):
            book.active.append(row)
        book.save(tmp_path / "t.xlsx")
        return [
            (row.id("segment_id"), row.number("x_nm"))
            for row in read_table(tmp_path / "t.xlsx", ["segment_id", "x_nm"])
        ]

    assert (saved(ID), saved(12)) == ([(int(ID), 1.5)], [(12, 1.5)])
    with pytest.raises(BadInputError, match=r"row 4: segment_id .* has rounded"):
        saved(int(ID))


@given(st.sampled_from(["=", "+", "-", "@", "\t", "\r", " ="]), st.text())
def test_no_text_can_act_as_a_formula(tmp_path_factory, start, rest):
    write_table(path := tmp_path_factory.getbasetemp() / "text.csv", ["a"], [[f"{start}A1{rest}"]])
    assert path.read_bytes().removeprefix(b"a\r\n").lstrip(b'"').startswith(b"'")


def test_numbers_stay_numbers(tmp_path):
    write_table(tmp_path / "t.csv", "abc", [[-0.25, "-1", int(ID)], [float("nan"), 3, None]])
    assert (tmp_path / "t.csv").read_bytes().decode() == f"a,b,c\r\n-0.25,-1,{ID}\r\n,3,\r\n"
