"""From an item's votes to its verdict."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from connectomebench.core.protocol import Protocol
from connectomebench.core.records import NEITHER, NO, YES, Item, Status, Vote
from connectomebench.tasks.answers import allowed_answers
from connectomebench.tasks.parser import parse_answer
from connectomebench.tasks.questions import swap

NO_ANSWER, TIE = "no answer", "tie"

# Baselines give the same few texts over and over.
_parse = lru_cache(maxsize=256)(parse_answer)


@dataclass(frozen=True, slots=True)
class Ballot:
    """A vote, once read."""

    vote: Vote
    status: Status
    said: str
    """The answer as given, in the order that the solver saw."""

    @property
    def meant(self) -> str:
        """The answer in the item's own order."""
        return swap(self.said) if self.vote.swapped else self.said


@dataclass(frozen=True, slots=True)
class ItemResult:
    item: Item
    shares: dict[str, float]
    """Adds up to 1. More than one answer has a share after a tie, or when two orders disagree."""
    ballots: Sequence[Ballot]

    @property
    def credit(self) -> float:
        return self.shares.get(self.item.answer, 0.0)

    @property
    def answer(self) -> str:
        return next(iter(self.shares)) if len(self.shares) == 1 else TIE

    @property
    def yes_share(self) -> float:
        """For a binary item: the share of yes votes, or the solver's own probability where it gives one."""
        sure = [(ballot.said == YES, ballot.vote.reply.confidence) for ballot in self.ballots]
        return sum(yes if p is None else p if yes else 1 - p for yes, p in sure) / len(sure)


def read_vote(item: Item, vote: Vote) -> Ballot:
    if vote.reply.status is not Status.ANSWERED:
        return Ballot(vote, vote.reply.status, NO_ANSWER)
    said = _parse(vote.reply.text, allowed_answers(item.task, len(item.scenes)))
    if said is None:
        return Ballot(vote, Status.UNPARSED, NO_ANSWER)
    return Ballot(vote, Status.NEITHER if item.task.is_choice and said == NEITHER else Status.ANSWERED, said)


def decide(item: Item, ballots: Sequence[Ballot], protocol: Protocol) -> ItemResult:
    orders = {ballot.vote.swapped for ballot in ballots}
    polls = [ballots] if protocol.pools_orders else [[b for b in ballots if b.vote.swapped == o] for o in orders]
    shares: dict[str, float] = {}
    for poll in polls:
        winners = _winners(item, poll, protocol)
        for answer in winners:
            shares[answer] = shares.get(answer, 0) + 1 / len(winners) / len(polls)
    return ItemResult(item, shares, ballots)


def _winners(item: Item, ballots: Sequence[Ballot], protocol: Protocol) -> list[str]:
    answers = [ballot.meant for ballot in sorted(ballots, key=lambda ballot: ballot.vote.number)]
    if item.task.is_binary and protocol.silence_is_no:
        answers = [NO if answer == NO_ANSWER else answer for answer in answers]
    if item.task in protocol.drops_neither:
        answers = [answer for answer in answers if answer not in (NEITHER, NO_ANSWER)] or answers
    counts = Counter(answers)
    most = max(counts.values())
    tied = [answer for answer, count in counts.items() if count == most]
    return tied if protocol.shares_ties else tied[:1]
