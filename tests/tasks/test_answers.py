import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectomebench.records import Task
from connectomebench.tasks.answers import allowed_answers, parse_answer

CHOICE, LETTERS = allowed_answers(Task.SPLIT_CHOICE, 2), allowed_answers(Task.SEGMENT_TYPE, 1)


@pytest.mark.parametrize(
    ("inside", "allowed", "expected"),
    [
        ("**1**", CHOICE, "1"),
        ("1.", CHOICE, "1"),
        ("Option 2", CHOICE, "2"),
        ("\n\u22121\n", CHOICE, "-1"),
        ("1 or 2", CHOICE, None),
        ("not 1", CHOICE, None),
        ("3", CHOICE, None),
        ("12", CHOICE, None),
        ("", CHOICE, None),
        ("(B)", LETTERS, "b"),
        ("d) a nucleus", LETTERS, "d"),
        ("a) one soma with its processes", LETTERS, "a"),
        ("a or b", LETTERS, None),
        ("a nucleus", LETTERS, None),
    ],
)
def test_what_the_tags_hold(inside, allowed, expected):
    assert parse_answer(f"<answer>{inside}</answer>", allowed) == expected


@given(st.text(), st.sampled_from(CHOICE), st.text(st.characters(exclude_characters="<")))
def test_the_last_answer_counts_whatever_surrounds_it(before, answer, after):
    assert parse_answer(f"<answer>2</answer>{before}<Answer> {answer} </ANSWER>{after}", CHOICE) == answer


@given(st.text())
def test_any_text_gives_an_allowed_answer_or_none(text):
    assert parse_answer(f"<answer>{text}</answer>", LETTERS) in (None, *LETTERS)
    assert parse_answer(text.replace("<", ""), CHOICE) is None
