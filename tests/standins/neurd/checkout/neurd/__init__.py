"""A fake NEURD with the real one's calls and traps. replay.json, beside it, says what each segment yields.

A segment's entry is a list with a `filtering_info` for each piece, or one of "crash", "hang" and "greed".
"""

import json
from pathlib import Path

STAND_IN = "a fake NEURD that replays recorded output"


def script(segment):
    replay = json.loads((Path(__file__).parents[1] / "replay.json").read_text())
    return replay.get(str(segment), replay["default"])
