"""What the data card and the table of results share."""

import re


def plain(text: str) -> str:
    """On one line, and with nothing that Markdown would read as markup."""
    return re.sub(r"[\\|*`<>\[\]]", r"\\\g<0>", " ".join(text.split()))
