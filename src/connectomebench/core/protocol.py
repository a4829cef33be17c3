"""The two ways to run the benchmark. docs/protocols.md explains each difference."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Protocol:
    name: str
    matched_negatives: bool
    """A wrong option resembles the right one in size and nearness; an edit without such a one is dropped."""
    one_scale: bool
    """All pictures of an edit share a scale, with a scale bar on white. Otherwise each view is zoomed."""
    both_orders: tuple[str, ...]
    """The choice tasks that are asked in both orders."""
    pools_orders: bool
    """The two orders share one vote. Otherwise each has its own, and is worth half the item."""
    drops_neither: tuple[str, ...]
    """The tasks whose "neither" votes are discarded before the count."""
    silence_is_no: bool
    """A binary reply without a readable answer is a "no". Otherwise it is wrong."""
    shares_ties: bool
    """Tied answers share the item equally. Otherwise the one given first wins."""
    clean_folds: bool
    """Training has no neuron, segment or edit that a test item shows, in either colour."""


PAPER = Protocol(
    name="paper",
    matched_negatives=False,
    one_scale=False,
    both_orders=("merge-choice",),
    pools_orders=False,
    drops_neither=("split-choice",),
    silence_is_no=True,
    shares_ties=False,
    clean_folds=False,
)
STRICT = Protocol(
    name="strict",
    matched_negatives=True,
    one_scale=True,
    both_orders=("split-choice", "merge-choice"),
    pools_orders=True,
    drops_neither=(),
    silence_is_no=False,
    shares_ties=True,
    clean_folds=True,
)
PROTOCOLS = {protocol.name: protocol for protocol in (PAPER, STRICT)}
