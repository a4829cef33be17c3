"""Two segments, by their ids as text, the lower first."""

Pair = tuple[str, str]


def pair_of(one: object, other: object) -> Pair:
    first, second = sorted((str(one), str(other)), key=int)
    return first, second
