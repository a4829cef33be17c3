"""What all pages share."""

import math

from jinja2 import Environment, PackageLoader, StrictUndefined

from connectomebench.report.waiting import for_others


def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"fixed": _fixed, "for_others": for_others}
    return environment


def _fixed(value: float | None, places: int = 3) -> str:
    return "" if value is None or math.isnan(value) else f"{value:.{places}f}"
