"""Each task in plain words, for people. Models get the templates."""

from dataclasses import dataclass

from connectomebench.core.records import NEITHER, NO, YES, Task

_PIECES = "A computer traced brain cells, and sometimes broke one cell into pieces."
_MERGES = "A computer traced brain cells, and sometimes glued two cells together."
_GOOD_JOIN = "Pieces of one cell make one smooth form: one carries on where the other stops, or fills a hollow in it."
_GAP = "A gap between flat faces is missing tissue. Look at whether the pieces line up across it."
_BAD_JOIN = "Pieces of two cells only touch: they cross, or lie side by side."
_GLUED = "Glued cells look like two cables that cross or run side by side, or a branch that doubles back."
_WHOLE = "One cell may bend, swell and fork like a tree."

SLICES_HINT = (
    "The grey pictures (EM) are slices from the electron microscope, in which a thin dark line encloses each cell. "
    "Look at the coloured place in the plain row: a line right through it, slice after slice, means two cells."
)


@dataclass(frozen=True)
class Wording:
    question: str
    background: str
    hints: tuple[str, ...]
    answers: dict[str, str]


WORDING = {
    Task.SEGMENT_TYPE: Wording(
        "What kind of object is this?",
        "A computer traced this object in a piece of brain. A nerve cell has one round body, its soma, and long "
        "branches, its processes.",
        (
            "A nucleus is a ball from which nothing grows.",
            "Other cells are ragged masses, and vessels are thick tubes.",
        ),
        {
            "a": "One cell body, with branches",
            "b": "Two or more cell bodies",
            "c": "Branches only",
            "d": "A nucleus",
            "e": "Another cell, or a vessel",
            "f": "None of these",
            "g": "Unsure",
        },
    ),
    Task.SPLIT_BINARY: Wording(
        "Are blue and orange parts of the same cell?",
        _PIECES,
        (_GOOD_JOIN, _BAD_JOIN, _GAP),
        {YES: "Yes, the same cell", NO: "No, two cells"},
    ),
    Task.SPLIT_CHOICE: Wording(
        "In which option are blue and orange parts of the same cell?",
        _PIECES,
        (_GOOD_JOIN, _BAD_JOIN, _GAP),
        {"1": "Option 1 is one cell", "2": "Option 2 is one cell", NEITHER: "Neither"},
    ),
    Task.MERGE_BINARY: Wording(
        "Is this shape two cells glued together?",
        _MERGES,
        (_GLUED, _WHOLE),
        {YES: "Yes, two cells glued", NO: "No, one cell"},
    ),
    Task.MERGE_CHOICE: Wording(
        "Which option is two cells glued together?",
        _MERGES,
        (_GLUED, _WHOLE),
        {"1": "Option 1 is glued", "2": "Option 2 is glued", NEITHER: "Neither"},
    ),
}
