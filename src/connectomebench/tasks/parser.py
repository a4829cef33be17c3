"""Reads a reply's answer: what its last answer tags plainly say. The sentences around them are not read."""

import html
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

from connectomebench.core.records import NO, YES
from connectomebench.tasks.answers import TAG

PARSING = 3
"""Raise this when a stored reply would be read differently, so that reports are written again."""

# Each family of models marks its thinking in its own way, mostly with a word like these in brackets.
THINK = r"[\w:|]*(?:think|thought|scratchpad|reflection)[\w|]*\s*[>\]▷]"
THINKING_STARTS = re.compile(rf"[<\[◁]\s*{THINK}(?! tags)|<\|channel\|?>(?:analysis|thought)|<unused94>")
THINKING_ENDS = re.compile(rf"[<\[◁]\s*(?:/\s*|\|?end){THINK}|<\|channel\|>final|<channel\|>|<unused95>|assistantfinal")
ANALYSIS = re.compile(r"<(?:analysis|reasoning)>((?:(?!<(?:analysis|reasoning)>).)*?)</(?:analysis|reasoning)>", re.S)

ONLY_NAMES_THE_TAGS = re.compile(r"\W*(tags?\W*)?(and|&|to|your answer( here)?|answer|x|n)?\W*")
LONGEST_ANSWER = 2000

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
REASON = re.compile(r"\b(because|since)\b[^\d.?]*\.?$")
REMARK = re.compile(r"(.+?)(?: ?[(\[]|[,;:.]\s| - |\n)\s*(?!or\b)(\w\S* (?:[^.?\n]|\.\d)+)[.)\]\s]*")
"""An answer, and then one sentence about it."""
MENTION = re.compile(r"(?<![\w.'])(-?\d+(?![\w%]|\.\d)|[b-g](?![\w.]\w|\w)|a(?!\w| \w))")
SUBJECT = r"((they|it|this|that|there|(the )?(two )?segments?) )?((is|are|has|should( be)?) )?((an?|the) )?"

MINUS_ONE = r"(-|negative ?|minus ?)(1(\.0)?|one)|no|(none|neither)( one| option| of (them|these|the options))?"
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


def parse_answer(text: str, allowed: Sequence[str]) -> str | None:
    """The answer in the last answer tags, or in a reply that is nothing else. None unless it is plain and allowed."""
    said = _without_analysis(_without_thinking(_normalised(text)))
    tagged = _in_tags(said)
    if len(last := tagged[-1] if tagged else said) > LONGEST_ANSWER:
        return None
    plain = re.sub(r"\boption-(?=\d)", "option ", REASON.sub("", DECORATION.sub("", last).strip()))
    # Without tags, "No, I cannot see the pictures" is no answer with a remark.
    return _read(plain, allowed) or (_read_before_remark(plain, allowed) if tagged else None)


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


def _in_tags(text: str) -> list[str]:
    tags = list(TAG.finditer(text))
    found = [text[start.end() : end.start()] for start, end in pairwise(tags) if not start[1] and end[1]]
    if tags and not tags[-1][1] and re.fullmatch(r"\s*-?\w\W*", rest := text[tags[-1].end() :]):
        found.append(rest)  # It stopped before closing.
    return [inside for inside in found if not ONLY_NAMES_THE_TAGS.fullmatch(inside)]


def _read(plain: str, allowed: Sequence[str]) -> str | None:
    """Every phrase must say the same, and one must say it outright."""
    if re.search(r"[a-z]-\d", plain):  # A dash, or a minus?
        return None
    if (named := LETTER_AND_NAME.fullmatch(plain)) and named[1] in allowed and _classes_in(named[2]) == [named[1]]:
        return named[1]
    phrases = _phrases(plain)
    for answer in allowed:
        is_outright = any(re.fullmatch(_spellings(answer, allowed), phrase) for phrase in phrases)
        if is_outright and all(_agrees(phrase, answer, allowed) for phrase in phrases):
            return answer
    return None


def _read_before_remark(plain: str, allowed: Sequence[str]) -> str | None:
    """As in "-1 (they only cross)". The remark must name no other answer."""
    if not (parts := REMARK.fullmatch(plain)) or not (answer := _read(parts[1], allowed)):
        return None
    remark = parts[2]
    named = {*MENTION.findall(remark), *_classes_in(remark)}
    named |= {other for other in allowed for phrase in _phrases(remark) if _agrees(phrase, other, allowed)}
    return answer if named & set(allowed) <= {answer} else None


def _phrases(text: str) -> list[str]:
    return [phrase for part in PHRASE_END.split(text) if (phrase := LEAD_IN.sub("", " ".join(part.split())))]


def _spellings(answer: str, allowed: Sequence[str]) -> str:
    if answer in CLASSES:
        return f"{answer}|{SUBJECT}({CLASSES[answer]})"
    if answer == NO:
        return MINUS_ONE
    is_yes = answer == YES and "2" not in allowed  # Yes picks no option.
    return rf"\+?{re.escape(answer)}(\.0)?" + "|yes" * is_yes


def _agrees(phrase: str, answer: str, allowed: Sequence[str]) -> bool:
    gloss = f"|{SUBJECT}({GLOSSES[answer]})" if answer in GLOSSES else ""
    return bool(re.fullmatch(_spellings(answer, allowed) + gloss, phrase))


def _classes_in(text: str) -> list[str]:
    if re.search(r"\bnot\b|\?|\bor [a-g]\b", text):
        return []
    return [letter for letter, name in CLASSES.items() if re.search(name, text)]
