"""What models looked at in a review, and what they decided."""

from collections import defaultdict
from collections.abc import Collection
from textwrap import indent

from connectomebench.core.terminal import say, with_note
from connectomebench.core.workspace import Workspace
from connectomebench.proofread.decisions.model_log import LOOK, ModelLog


def replay(workspace: Workspace, models: Collection[str], site: str, limit: int) -> bool:
    """The latest sites, or the one named by its two ids. Returns whether there was any."""
    found = defaultdict(list)
    for action in ModelLog(workspace).all():
        is_chosen = not models or action.reviewer.lower() in models
        if is_chosen and site.strip() in ("", "-".join(action.pair), "-".join(action.pair[::-1])):
            found[action.dataset, action.pair, action.reviewer].append(action)
    for (dataset, pair, model), actions in list(found.items())[-limit:]:
        say(f"\n{dataset}, site {'-'.join(pair)}, reviewed by the model {model}", "bold")
        for action in actions:
            what = "Looked" if action.verdict == LOOK else f"Decided {action.verdict}"
            say(f"  {action.time} {with_note(what, 'undone' if action.undone else '')}:")
            paths = (f"[{workspace.work / path}]" for path in action.pictures.splitlines())
            say(indent("\n".join([action.text, *paths]), " " * 4))
    if found:
        more = "; for more, raise LIMIT or --limit" if len(found) > limit else ""
        say(f"\nThe last {min(len(found), limit)} of {len(found)} sites that models have reviewed{more}")
    return bool(found)
