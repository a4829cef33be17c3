"""The cuts that a reviewer is offered in a piece that they have flagged as merged."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import pandas as pd

from connectomebench.proofread.decisions.result import Result
from connectomebench.proofread.decisions.votes import MERGED, Decision, Verdict

MOST_OFFERED = 8


def open_flag(own: Sequence[Decision]) -> Decision | None:
    """A reviewer's last flag, until they have cut, or have looked at MOST_OFFERED places."""
    latest = islice(reversed(own), MOST_OFFERED)
    last = next((made for made in latest if made.verdict in (MERGED, Verdict.NO)), None)
    return last if last and last.verdict == MERGED else None


def likeliest_cuts(result: Result, flag: Decision | None) -> pd.DataFrame:
    """The links and the scorer's joins that hold the piece together. A merge that one can see has two large sides."""
    if not flag:
        return result.edits[:0]
    piece = np.array(list(result.neurons.piece(flag.segment_a, without=flag.segment_b)), np.uint64)
    edits = result.edits[result.edits.is_cut != result.edits.accepted]
    edits = edits[edits.segment_a.isin(piece) & edits.segment_b.isin(piece)]
    edits = edits[~edits.pair.map(result.known.are_one).astype(bool)]
    priority = edits.probability.where(edits.is_cut, 1 - edits.probability) * np.sqrt(edits.smaller_nm3)
    return edits.loc[priority.sort_values(ascending=False, kind="stable").index]
