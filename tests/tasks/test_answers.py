import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import shared

from connectomebench.core.records import Task
from connectomebench.tasks.answers import allowed_answers
from connectomebench.tasks.parser import parse_answer

BINARY, CHOICE, LETTERS = (allowed_answers(t, 2) for t in (Task.SPLIT_BINARY, Task.SPLIT_CHOICE, Task.SEGMENT_TYPE))

IN_TAGS = {
    (BINARY, "1"): ["**1**", "1.", "+1", "1.0", "yes", "Yes, 1", "1 (join)", "1 - merge error", "Answer: 1"],
    (BINARY, "-1"): [
        *("negative 1", "minus one", "-**1**", "&minus;1", "\uff0d\uff11", "-\u00a01", "\u2212 1", "\n\u22121\n"),
        *("no", "None", r"$\boxed{-1}$", "-1 (no merge error)", "-1, they should stay apart", "-1 because they cross"),
        *("**-1** (they only cross)", "-1 - they only cross.", "-1\nThe gap is 1.5 um wide", "No, they only cross"),
    ],
    (BINARY, None): [
        *("", "not 1", "1 or -1", "1?", "- 1", "1 (no merge error)", "No, 1", "0", "2", "11", "0.1", "1/2", "~~1~~"),
        *("1 is wrong", "anything but 1", "non-1", "join", "1, since it fits. Actually, they cross", "-(1)"),
        *("1 (though -1 is close)", "1 (or perhaps not)", "1 (they should stay apart)", "1 (do they touch?)"),
    ],
    (CHOICE, "2"): ["Option 2", "option-2", "2.", "[2]", "The answer is 2", "#2", "2 (no gap shows)"],
    (CHOICE, "-1"): ["neither", "none", "None of them", "Option -1", "-1 (neither)"],
    (CHOICE, None): ["Neither, though 2 comes close", "1 or 2", "1, 2", "3", "12", "yes", "No. 2", "both 1 and 2"],
    (allowed_answers(Task.SPLIT_CHOICE, 3), "3"): ["3", "Option 3", "3 (it is in line)"],
    (allowed_answers(Task.SPLIT_CHOICE, 3), "-1"): ["-1", "none of them"],
    (allowed_answers(Task.SPLIT_CHOICE, 3), None): ["4", "2 or 3", "3, or else 1"],
    (LETTERS, "a"): ["a", "A.", "a) one soma with its processes"],
    (LETTERS, "b"): ["(B)", "b) Multiple somas (and processes)", "b) more than one soma, with their processes"],
    (LETTERS, "c"): ["c) processes with no soma: axon, dendrite or synapse", "c (a thin branch)"],
    (LETTERS, "d"): ["d) a nucleus", "This is a **nucleus**", "a nucleus"],
    (LETTERS, "e"): ["e) something that is not a neuron, such as glia or a blood vessel"],
    (LETTERS, None): ["a or b", "a) nucleus", "not a nucleus", "a neuron", "h", "a **glial** thing", "c (perhaps b)"],
}


@pytest.mark.parametrize(("allowed", "expected"), IN_TAGS, ids=str)
def test_what_the_tags_hold(allowed, expected):
    texts = IN_TAGS[allowed, expected]
    assert {text: parse_answer(f"<answer>{text}</answer>", allowed) for text in texts} == dict.fromkeys(texts, expected)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (" -1.", "-1"),
        ('```json\n{"answer": -1}\n```', "-1"),
        ("<analysis>They cross.</analysis>\nFinal answer: -1", "-1"),
        ("<analysis>They are in line. <answer>1</answer>", "1"),
        ("<analysis>They are in line. <answer>1</answer></analysis>", "1"),
        ("They do not touch, so <answer>-1", "-1"),
        ("&lt;answer&gt;1&lt;/answer&gt;", "1"),
        ("<think>Draft: <answer>1</answer>. No, they cross.</think> They stay apart: -1", "-1"),
        ("<answer>1</answer>, I suppose.</think> I cannot tell.", None),
        ("<think>It must be <answer>1</answer>", None),
        ("<analysis>Maybe <answer>1</answer>, but they cross.</analysis>", None),
        ("<answer>1</answer> As asked, it is between `<answer>` and `</answer>`.", "1"),
        ("<answer>1</answer> The two are in line, with no gap.", "1"),
        ("<answer>-1</answer> No, they should not be joined.", "-1"),
        ("<answer>1</answer> Wait, they cross.\n<answer>-1</answer>", "-1"),
        ("They line up as if they were one axon: <answer>1</answer>", "1"),
        ("Unless the top view misleads, <answer>1</answer>, but it is close.", "1"),
        ("<answer>1</answer> Actually, the top view shows it best.", "1"),
        ("<answer>1</answer> <answer>hard to say</answer>", None),
        ("I see 1 blue segment.", None),
        ("No, I cannot see the pictures.", None),
        ("Therefore, my answer would be <answer>1</answer>.", "1"),
        ("It is hard to tell if they touch, so <answer>-1</answer>", "-1"),
        ("At first I thought <answer>1</answer>, but now <answer>-1</answer>", "-1"),
        ("Front: <answer>1</answer>\nTop: <answer>-1</answer>", "-1"),
        ("**Same neuron or not:** <answer>-1</answer>", "-1"),
        ("<answer>-1</answer>\nConfidence: 1.0", "-1"),
        ("My assessment:\n<analysis>In line.\n<answer>1</answer>\n</analysis>", "1"),
        ("Answer\u20141", None),
        ("All things considered, they cross rather than join: <answer>-1</answer>", "-1"),
        ("My answer in the requested format: <answer>1</answer>", "1"),
        ("I do not think they should be joined <answer>-1</answer>", "-1"),
        ("<answer><s>1</s></answer>", None),
    ],
)
def test_whole_replies(reply, expected):
    assert parse_answer(reply, BINARY) == expected


SPELLINGS = {
    "1": ["1", "+1", "\uff11"],
    "2": ["2", "Option 2"],
    "-1": ["-1", "\u22121", "negative 1", "-\u00a01", "none"],
}
DECORATIONS = ["{}", "**{}**", "`{}`", "${}$", r"\boxed{{{}}}", "<b>{}</b>", '"{}"', "({})", " {}.\n", "Answer: {}"]
NEGATIONS = [
    "not {}",
    "{} is wrong",
    "never {}",
    "anything except {}",
    "not really {}",
    "{}? No.",
    "I reject {}",
    "{}: false",
]
DRAFTS = [
    "",
    "<think>{}</think>",
    "<Thinking>So {}. Or is it?</Thinking>",
    "{} looks right.</think>",
    "<analysis>At first {}, but look again.</analysis>",
    "<seed:think>{}</seed:think>",
    "<|START_THINKING|>{}<|END_THINKING|>",
    "<|channel>thought\n{}<channel|>",
]


def spelt(answer):
    return st.builds(str.format, st.sampled_from(DECORATIONS), st.sampled_from(SPELLINGS[answer]))


@settings(max_examples=300)
@given(st.data(), st.permutations(CHOICE), st.sampled_from(DRAFTS), st.sampled_from(NEGATIONS))
def test_no_negation_draft_or_decoration_flips_an_answer(data, answers, draft, negation):
    meant, rejected, _ = answers
    final, other = data.draw(spelt(meant)), data.draw(spelt(rejected))
    before = draft.format(f"<answer>{other}</answer>")
    assert parse_answer(f"{before}<Answer>{final}</ANSWER>", CHOICE) == meant
    assert parse_answer(before + final, CHOICE) in (meant, None)
    assert parse_answer(before, CHOICE) is None
    for negated in (negation.format(other), f"<answer>{negation.format(other)}</answer>"):
        assert parse_answer(negated, CHOICE) is None


@given(st.text())
def test_any_text_gives_an_allowed_answer_or_none(text):
    assert {parse_answer(reply, LETTERS) for reply in (text, f"<answer>{text}</answer>")} <= {None, *LETTERS}


def test_real_replies_are_read_as_their_last_tags_say():
    with gzip.open(shared("data/replies/replies.jsonl.gz"), "rt") as file:
        replies = [json.loads(line) for line in file]
    misread = [each for each in replies if parse_answer(each["reply"], BINARY) != each["verdict"]]
    assert len(replies) == 4730 and not misread
