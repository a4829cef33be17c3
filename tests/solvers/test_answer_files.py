"""Files of answers, as programs and spreadsheets write them."""

import json

import pytest

from connectomebench.core.errors import BadInputError
from connectomebench.core.geometry import Box
from connectomebench.core.protocol import PROTOCOLS
from connectomebench.core.records import Item, Scene, Task, Vote
from connectomebench.scoring.votes import decide, read_vote
from connectomebench.solvers.answers import Given, read_answers

ONE, TWO = "q0123456789abcde", "qfedcba987654321"
SAID = "In line.\n<answer>\n1\n</answer>"
RECORDS = [{"id": ONE, "reply": SAID}, {"id": TWO, "reply": -1}]
FILES = {
    "array.json": json.dumps(RECORDS, indent=1),
    "one-after-another.json": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "lists.jsonl": "\n".join(json.dumps(record | {"reply": [record["reply"]]}) for record in RECORDS),
    "printed-lists.csv": f'id,reply\n{ONE},"{[SAID]}"\n{TWO},[-1]\n',
    "from-a-chat.json": f"```json\n{json.dumps(RECORDS)}\n```\n",
    "from-a-chat.csv": f'```csv\nid,reply\n{ONE},"{SAID}"\n{TWO},-1\n```\n',
    "from-r.csv": f'"id","reply","probability"\n"{ONE}","{SAID}",NA\n"{TWO}",-1,#N/A\n',
}


def read(folder, name, text):
    (folder / name).write_text(text)
    return read_answers(folder / name)


@pytest.mark.parametrize("name", FILES)
def test_each_form_gives_the_same_replies(tmp_path, name):
    assert read(tmp_path, name, FILES[name]) == {ONE: Given(SAID, None), TWO: Given("-1", None)}


def test_na_is_a_missing_reply_and_none_is_an_answer(tmp_path):
    assert [each.text for each in read(tmp_path, "a.csv", f"id,reply\n{ONE},NA\n{TWO},None").values()] == ["", "None"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", f'id\treply\n{ONE}\t"So 1\n{TWO}\t-1\n', "row 2: reply opens a quotation mark"),
        ("a.csv", f'id,reply\n{ONE},"So 1\n{TWO},as in "-1"\n', "row 2: reply opens a quotation mark"),
        ("a.csv", f'reply,id\n"So 1,{ONE}\n-1,{TWO}\n', "row 2: reply opens a quotation mark"),
        ("a.jsonl", json.dumps({"id": ONE, "reply": ["1", "-1"]}), "keep one reply for each id"),
        ("a.jsonl", json.dumps(RECORDS[0]) + '\n{"id": ', "not JSON.*line 2"),
        ("a.json", '["1"]', "not a JSON object"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, name, text, message):
    with pytest.raises(BadInputError, match=message):
        read(tmp_path, name, text)


@pytest.mark.parametrize("reply", ["1", "-1", "false", "<answer>no</answer>", "hard to say"])
@pytest.mark.parametrize("probability", [0.2, 0.8])
def test_the_probability_of_yes_is_kept_whatever_the_verdict(reply, probability):
    item = Item("e/yes", Task.SPLIT_BINARY, (Scene((), Box((0, 0, 0), (1, 1, 1))),), "1", "e", "n")
    ballot = read_vote(item, Vote(item.id, False, 0, Given(reply, probability).reply(item.task)))
    assert decide(item, [ballot], PROTOCOLS["strict"]).yes_share == pytest.approx(probability)
