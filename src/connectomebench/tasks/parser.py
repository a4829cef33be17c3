"""Reads a reply's answer. A wrong reading is worse than none, so it takes only what a reply plainly says."""

import html
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from connectomebench.core.records import NO, YES
from connectomebench.tasks.answers import TAG

PARSING = 2
"""Raise this when a stored reply would be read differently, so that reports are written again."""

# Each family of models marks its thinking in its own way, mostly with a word like these in brackets.
THINK = r"[\w:|]*(?:think|thought|scratchpad|reflection)[\w|]*\s*[>\]▷]"
THINKING_STARTS = re.compile(rf"[<\[◁]\s*{THINK}(?! tags)|<\|channel\|?>(?:analysis|thought)|<unused94>")
THINKING_ENDS = re.compile(rf"[<\[◁]\s*(?:/\s*|\|?end){THINK}|<\|channel\|>final|<channel\|>|<unused95>|assistantfinal")
ANALYSIS = re.compile(r"<(?:analysis|reasoning)>((?:(?!<(?:analysis|reasoning)>).)*?)</(?:analysis|reasoning)>", re.S)

# What the sentence around a pair of tags can say about it.
CONTEXT = 200
SENTENCE_END = re.compile(r"(?<!e\.g)[.!?]\s|\n")
CONCLUDES = re.compile(r"\b(?:so|therefore|thus|hence|but|now|finally)\b")
CLAUSE_END = re.compile(r"[,;:]|\band\b")
ONLY_NAMES_THE_TAGS = re.compile(r"\W*(tags?\W*)?(and|&|to|your answer( here)?|answer|x|n)?\W*")
ONLY_CONSIDERED = re.compile(
    r"\b(draft|tentative\w*|maybe|at first|initially|i (thought|considered)|tempt\w+|would have been|e\.g\."
    r"|for example|(i'll|will|please) .* format)\W+(\w+\W+){0,4}$|\b(opposed to|rather than|instead of)\W*$"
)
DENIED = re.compile(
    r"(\bnot|n't|\bcannot|\bnever)"
    r"( (think|believe) .*\b(is|be|it's)| (be|is|say|write|answer|choose|pick|give|justify|select))?[ *_`\"']*$"
)
CONDITION = re.compile(r"\b(if|unless)\b")
CONTRAST = re.compile(r"^\W*(but|however|except)\b(?! (with|i am not|i'm not))")
ONE_OF_SEVERAL = re.compile(r"\b(or|otherwise|else|either|would|for|when|(option \d|front|side|top)( view)?\W*:)")

# What the text after the last pair can say about it.
TAKEN_BACK = re.compile(
    r"^[ *_`\"']*(\?|(is|was|would be) (not|wrong|incorrect))"
    r"|(^\W*|[.!?\n]\W*)(but |however, |no, |oh,? )?(wait|actually|hmm+|oops|sorry|correction|scratch that"
    r"|(up)?on (second thought|reflection|closer)|let me (re|correct)\w*)\b"
    r"|\b(i was wrong|(my|made a) mistake|(change|revise|retract) my)\b"
)
RESTATED = re.compile(
    r"\banswer(?: is| should be| must be| to|\W*:)([^,;(\n]{1,20}?)(?=[,;(\n]|\.\s|\.?$| since| because)"
    r"|(?:\b(?:so|say|mean|meant|it is|it's)|\n|[.!?,]\s|(?<!confidence):)(\W*\d)\W*$"
)

# What the answer itself can look like.
DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212\u2796", "-"))
DECORATION = re.compile(
    r"<(?!s>|del>)/?[a-z]+\s*/?>|<\|\w+\|>|```\w*\n|\\(boxed|text|textbf|mathbf|mathrm)\b|[*_`$\\{}\"'“”#\u200b\ufeff]"
)
PHRASE_END = re.compile(r"[;:()\[\]\n=]|(?<!\d)[.,]|[.,](?!\d)|!+$|(?<=\w) - (?!\d)")
LEAD_IN = re.compile(
    r"^((so|the|my|final|correct|best) )*(answer|verdict|choice|option|class|letter)\b( is\b)?( option\b)?( id\b)? ?"
)
LETTER_AND_NAME = re.compile(r"\(?([a-g])[).:] (.+)")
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
    YES: r"join(ed)?|merged?|(same|one) neuron|merge error( present| detected)?|(merge|join) is (correct|right)",
    NO: r"(keep|kept|stay) apart|separate|(do )?not (be )?(join|merge)(ed|d)?|no (merge|join|(merge )?error)"
    r"|different neurons",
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
    def lead(self) -> str:
        """Its sentence up to the pair, from the last word that draws a conclusion."""
        return CONCLUDES.split(SENTENCE_END.split(self.before[-CONTEXT:])[-1])[-1]

    @property
    def tail(self) -> str:
        return SENTENCE_END.split(self.after[:CONTEXT])[0]

    @property
    def is_meant(self) -> bool:
        is_denied = DENIED.search(CLAUSE_END.split(self.lead)[-1])
        return not (ONLY_NAMES_THE_TAGS.fullmatch(self.inside) or ONLY_CONSIDERED.search(self.lead) or is_denied)

    @property
    def is_hedged(self) -> bool:
        return bool(CONDITION.search(self.lead) or CONDITION.match(self.tail.strip()) or CONTRAST.search(self.tail))


def parse_answer(text: str, allowed: Sequence[str]) -> str | None:
    """The answer in the last answer tags, or in a reply that is nothing else. None unless it is plain and allowed."""
    said = _without_analysis(_without_thinking(_normalised(text)))
    if not (pairs := _pairs(said)):
        return _read(said, allowed)
    if not (meant := [pair for pair in pairs if pair.is_meant]):
        return None
    last = meant[-1]
    answer = _read(last.inside, allowed)
    has_rivals = any(_read(pair.inside, allowed) != answer for pair in meant)
    if has_rivals and ONE_OF_SEVERAL.search(f"{last.lead} {last.tail}"):
        return None
    return None if last.is_hedged or _is_taken_back(last.after[: 10 * CONTEXT], answer, allowed) else answer


def _normalised(text: str) -> str:
    # A sign stays with its number across a no-break space. A hyphen and a plain space could be a list's bullet.
    text = re.sub(r"[\u2212\uff0d]\s+(?=\d)|[-\u2010-\u2015][\u00a0\u2007\u2009\u202f](?=\d)", "-", html.unescape(text))
    text = unicodedata.normalize("NFKC", text).lower().translate(DASHES).replace("\u2019", "'")
    return re.sub(r"(\W)\1{3,}", r"\1\1\1", text)  # A model that is stuck repeats one sign without end.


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
    parts = ANALYSIS.split(text)
    outside = "\n".join(parts[::2])
    is_last_word = len(parts) > 1 and parts[-2].rstrip().endswith("</answer>") and not re.search(r"\w", parts[-1])
    return parts[-2] if is_last_word and not TAG.search(outside) else outside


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
    if TAKEN_BACK.search(after) or (answer != NO and re.match(r"\W*(no|nope)[,.!]", after)):
        return True
    return any(_read(words or number, allowed) not in (None, answer) for words, number in RESTATED.findall(after))


def _read(text: str, allowed: Sequence[str]) -> str | None:
    """Every phrase must say the same, and one must say it outright."""
    if len(text) > 10 * CONTEXT or TAKEN_BACK.search(text):
        return None
    plain = re.sub(r"\boption-(?=\d)", "option ", REASON.sub("", DECORATION.sub("", text).strip()))
    if re.search(r"[a-z]-\d", plain):  # A dash, or a minus?
        return None
    if (named := LETTER_AND_NAME.fullmatch(plain)) and named[1] in allowed and _classes_in(named[2]) == [named[1]]:
        return named[1]
    phrases = [phrase for part in PHRASE_END.split(plain) if (phrase := LEAD_IN.sub("", " ".join(part.split())))]
    for answer in allowed:
        outright = f"{answer}|{SUBJECT}({CLASSES[answer]})" if answer in CLASSES else NUMBERS[answer]
        if answer == YES and "2" in allowed:
            outright = outright.removesuffix("|yes")  # Yes picks no option.
        agreeing = f"{outright}|{SUBJECT}({GLOSSES[answer]})" if answer in GLOSSES else outright
        if any(re.fullmatch(outright, p) for p in phrases) and all(re.fullmatch(agreeing, p) for p in phrases):
            return answer
    return None


def _classes_in(text: str) -> list[str]:
    if re.search(r"\bnot\b|\?|\bor [a-g]\b", text):
        return []
    return [letter for letter, name in CLASSES.items() if re.search(name, text)]
