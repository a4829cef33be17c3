"""What models looked at in a review, and what they decided."""

from collections import defaultdict
from collections.abc import Collection

from connectomebench.agents.log import say_actions
from connectomebench.core.terminal import say
from connectomebench.core.workspace import Workspace
from connectomebench.proofread.decisions.model_log import ModelLog


def replay(workspace: Workspace, models: Collection[str], site: str, limit: int) -> bool:
    """The latest sites, or the one named by its two ids. Returns whether there was any."""
    found = defaultdict(list)
    for action in ModelLog(workspace).all():
        is_chosen = not models or action.reviewer.lower() in models
        if is_chosen and site.strip() in ("", "-".join(action.pair), "-".join(action.pair[::-1])):
            found[action.dataset, action.pair, action.reviewer].append(action)
    for (dataset, pair, model), actions in list(found.items())[-limit:]:
        say(f"\n{dataset}, site {'-'.join(pair)}, reviewed by the model {model}", "bold")
        say_actions(actions, workspace.work, "  ")
    if found:
        more = "; for more, raise LIMIT or --limit" if len(found) > limit else ""
        say(f"\nThe last {min(len(found), limit)} of {len(found)} sites that models have reviewed{more}")
    return bool(found)
