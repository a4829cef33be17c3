"""Reads segment types, however they are spelt."""

import re

from connectomebench.core.records import NON_CLASSES, SEGMENT_CLASSES

ALL_LABELS = SEGMENT_CLASSES | NON_CLASSES

# Each pattern covers our name for a class and the one in the paper's dataset.
SPELLINGS = {
    "a": r"(a )?single somas?( and process(es| es)?)?",
    "b": r"multiple somas?( and process(es)?)?",
    "c": r"(neuronal )?process(es)? without (a )?soma( these can be .*)?",
    "d": r"nucle(us|i)",
    "e": r"non ?neuronal( types?( these can be .*)?)?",
    "f": r"none( of (these|the above))?",
    "g": r"unsure",
}


def label_letter(label: str) -> str | None:
    words = " ".join(re.findall(r"[^\W_]+", label.lower()))
    return next((letter for letter, name in SPELLINGS.items() if re.fullmatch(f"{letter}|{name}", words)), None)
