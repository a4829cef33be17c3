"""Reads a reply's answer. A wrong reading is worse than none, so it takes only what a reply plainly says."""

import html
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from connectomebench.records import NO, YES
from connectomebench.tasks.answers import TAG

PARSING = 2
"""Raise this when a stored reply would be read differently, so that reports are written again."""

THINK = r"think|thinking|thought|thoughts|scratchpad"
THINKING_STARTS = re.compile(rf"[<\[◁]\s*({THINK})\s*[>\]▷]|<\|begin_of_thought\|>|<\|channel\|>analysis")
THINKING_ENDS = re.compile(rf"[<\[◁]\s*/\s*(?:{THINK})\s*[>\]▷]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>")
ANALYSIS_STARTS, ANALYSIS_ENDS = re.compile(r"<(analysis|reasoning)>"), re.compile(r"</(analysis|reasoning)>")

# What the text around a pair of tags can say about it.
CONTEXT = 200
SENTENCE_END = re.compile(r"[.!?]\s|\n")
ONLY_NAMES_THE_TAGS = re.compile(r"\W*(tags?\W*)?(and|&|to|your answer( here)?|answer|x|n)?\W*")
TAKEN_BACK_BEFORE = re.compile(
    r"(\bnot|n't|\bcannot|\bnever|rather than|instead of|\be\.g\.|for example|\bdraft( answer)?)"
    r"( (be|is|say|write|answer|choose|pick|give))?[ :,*_`\"']*$"
)
TAKEN_BACK_AFTER = re.compile(
    r"^[ *_`\"']*(\?|(is|was|would be) (not|wrong|incorrect))"
    r"|(^\W*|[.!?\n]\W*)(but |no, |oh,? )?(wait|actually|hmm+|correction|on (second thought|reflection)|scratch that)\b"
)
CONDITION = re.compile(r"\b(if|unless|or|otherwise|else|either|would)\b")

# What the answer itself can look like.
DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212\u2796", "-"))
DECORATION = re.compile(
    r"</?[a-z]+\s*/?>|<\|\w+\|>|```\w*\n|\\(boxed|text|textbf|mathbf|mathrm)\b|[*_`$\\{}\"'“”#\u200b\ufeff]"
)
PHRASE_END = re.compile(r"[;:()\[\]\n=]|(?<!\d)[.,]|[.,](?!\d)|!+$|(?<=\w) - (?!\d)")
LEAD_IN = re.compile(
    r"^((so|the|my|final|correct|best) )*(answer|verdict|choice|option|class|letter)\b( is\b)?( option\b)? ?"
)
REASON = re.compile(r"\b(because|since)\b\D*$")
SUBJECT = r"((they|it|this|that|there|(the )?(two )?segments?) )?((is|are|has|should( be)?) )?((an?|the) )?"

NUMBERS = {
    YES: r"\+?1(\.0)?|yes",
    "2": r"2(\.0)?",
    NO: r"(-|negative ?|minus ?)(1(\.0)?|one)|no|(none|neither)( one| option| of (them|these|the options))?",
}
CLASSES = {
    "a": r"(one|single) soma( (with|and) (its )?process(es)?)?",
    "b": r"(more than one|multiple) somas?( (with|and) (their )?process(es)?)?",
    "c": r"process(es)? (with no|without( a)?) soma",
    "d": r"nucleus",
    "e": r"non-?neuronal|something that is not a neuron",
    "f": r"none( of (these|the above))?|neither",
    "g": r"unsure",
}
# These may stand beside an answer, and are none by themselves.
GLOSSES = {
    YES: r"join(ed)?|merged?|(same|one) neuron|merge error( present| detected)?",
    NO: r"(keep|kept|stay) apart|separate|(do )?not (be )?(join|merge)(ed|d)?|no (merge )?error|different neurons",
    "b": r"with their processes",
    "c": r"axon|dendrite( or synapse)?",
    "e": r"(such as )?glia(l cell)?( or a blood vessel)?|blood vessel",
}


@dataclass(frozen=True)
class _Pair:
    """A pair of answer tags, with the text on either side up to the next pair."""

    before: str
    inside: str
    after: str

    @property
    def is_meant(self) -> bool:
        return not ONLY_NAMES_THE_TAGS.fullmatch(self.inside) and not TAKEN_BACK_BEFORE.search(self.before[-CONTEXT:])

    @property
    def is_conditional(self) -> bool:
        return bool(CONDITION.search(f"{SENTENCE_END.split(self.before)[-1]} {SENTENCE_END.split(self.after)[0]}"))


def parse_answer(text: str, allowed: Sequence[str]) -> str | None:
    """The answer in the last answer tags, or in a reply that is nothing else. None unless it is plain and allowed."""
    said = _without_analysis(_without_thinking(_normalised(text)))
    if not (pairs := _pairs(said)):
        return _read(said, allowed)
    if not (meant := [pair for pair in pairs if pair.is_meant]):
        return None
    last = meant[-1]
    answer = _read(last.inside, allowed)
    is_one_of_several = last.is_conditional and any(_read(pair.inside, allowed) != answer for pair in meant)
    return None if is_one_of_several or _is_taken_back(last.after, answer, allowed) else answer


def _normalised(text: str) -> str:
    # A sign stays with its number across a no-break space. A hyphen and a plain space could be a list's bullet.
    text = re.sub(r"[\u2212\uff0d]\s+(?=\d)|[-\u2010-\u2015][\u00a0\u2007\u2009\u202f](?=\d)", "-", html.unescape(text))
    return unicodedata.normalize("NFKC", text).lower().translate(DASHES).replace("\u2019", "'")


def _without_thinking(text: str) -> str:
    """A chat template may have opened the thinking, so an end alone closes all before it."""
    kept = ""
    *closed, rest = THINKING_ENDS.split(text)
    for part in closed:
        start = THINKING_STARTS.search(part)
        kept = kept + part[: start.start()] if start else ""
    start = THINKING_STARTS.search(rest)
    return kept + (rest[: start.start()] if start else rest)


def _without_analysis(text: str) -> str:
    """An answer inside the analysis is a draft, unless it is the reply's last word."""
    start = ANALYSIS_STARTS.search(text)
    if not start or not (end := ANALYSIS_ENDS.search(text, start.end())):
        return text
    inside, outside = text[start.end() : end.start()], f"{text[: start.start()]}\n{text[end.end() :]}"
    return inside if not outside.strip() and inside.rstrip().endswith("</answer>") else outside


def _pairs(text: str) -> list[_Pair]:
    tags = list(TAG.finditer(text))
    spans = [(start, end) for start, end in pairwise(tags) if not start[1] and end[1]]
    starts = [0, *(end.end() for _, end in spans)]
    stops = [*(start.start() for start, _ in spans), len(text)]
    pairs = [
        _Pair(text[starts[n] : stops[n]], text[start.end() : end.start()], text[starts[n + 1] : stops[n + 1]])
        for n, (start, end) in enumerate(spans)
    ]
    if tags and not tags[-1][1] and re.fullmatch(r"\s*-?\w\W*", text[tags[-1].end() :]):  # It stopped before closing.
        pairs.append(_Pair(text[starts[-1] : tags[-1].start()], text[tags[-1].end() :], ""))
    return pairs


def _is_taken_back(after: str, answer: str | None, allowed: Sequence[str]) -> bool:
    if TAKEN_BACK_AFTER.search(after) or (answer != NO and re.match(r"\W*(no|nope)[,.!]", after)):
        return True
    last_words = re.split(r"[.!?]\s|[\n:,]|\b(?:so|is|say|to|mean|meant) ", after.rstrip(" \n.!"))[-1]
    return _read(last_words, allowed) not in (None, answer)


def _read(text: str, allowed: Sequence[str]) -> str | None:
    """Every phrase must say the same, and one must say it outright."""
    if len(text) > 10 * CONTEXT or TAKEN_BACK_AFTER.search(text):
        return None
    plain = re.sub(r"\boption-(?=\d)", "option ", REASON.sub("", DECORATION.sub("", text).strip()))
    phrases = [phrase for part in PHRASE_END.split(plain) if (phrase := LEAD_IN.sub("", " ".join(part.split())))]
    for answer in allowed:
        outright = f"{answer}|{SUBJECT}({CLASSES[answer]})" if answer in CLASSES else NUMBERS[answer]
        if answer == YES and "2" in allowed:
            outright = outright.removesuffix("|yes")  # Yes picks no option.
        agreeing = f"{outright}|{SUBJECT}({GLOSSES[answer]})" if answer in GLOSSES else outright
        if any(re.fullmatch(outright, p) for p in phrases) and all(re.fullmatch(agreeing, p) for p in phrases):
            return answer
    return None
