"""Hugging Face: finds out quickly whether it answers, and fetches models from it."""

import time
from concurrent.futures import Future
from fnmatch import fnmatch
from functools import cache
from http import HTTPStatus
from pathlib import Path

from connectomebench.core.errors import UnavailableError
from connectomebench.core.retries import in_background
from connectomebench.core.terminal import console, detail

PATIENCE_S = 10
QUOTED_CHARACTERS = 200
MOST_LISTED = 200
# No pickles: weights come as safetensors or not at all.
MODEL_FILES = ["*.json", "*.txt", "*.jinja", "*.model", "*.safetensors"]


def repository_revision(repository: str, kind: str, revision: str | None = None) -> str:
    """The commit that a revision of a model or dataset stands for now."""
    from huggingface_hub.errors import HfHubHTTPError

    answer, deadline = _asking(repository, kind, revision)
    try:
        return answer.result(max(0, deadline - time.monotonic()))
    except HfHubHTTPError as error:
        status = error.response.status_code
        detail(f"  the answer for {repository} was HTTP {status}: {(error.server_message or '')[:QUOTED_CHARACTERS]!r}")
        raise UnavailableError(_refusal(repository, status)) from None
    except Exception as error:
        raise UnavailableError(
            f"no route to Hugging Face for {repository} ({type(error).__name__}): connect, and run again"
        ) from None


def _refusal(repository: str, status: int) -> str:
    """Hugging Face asks for a login where a name is wrong, too."""
    if status == HTTPStatus.UNAUTHORIZED:
        return f"Hugging Face gives {repository} only with a login, or has no such name: check it, and set HF_TOKEN"
    if status == HTTPStatus.FORBIDDEN:
        return f"this machine may not fetch {repository} from Hugging Face: check any proxy, and HF_TOKEN"
    if status == HTTPStatus.NOT_FOUND:
        return f"Hugging Face has no {repository}: check its name, its revision and any proxy"
    return f"Hugging Face cannot serve {repository} now: run again later"


@cache
def _asking(repository: str, kind: str, revision: str | None) -> tuple[Future[str], float]:
    """In a thread, since the client's own time limit covers neither name look-ups nor its retries."""
    from huggingface_hub import HfApi

    answer = in_background(lambda: str(HfApi().repo_info(repository, repo_type=kind, revision=revision).sha))
    return answer, time.monotonic() + PATIENCE_S


def models_beside(model: str) -> list[str]:
    """Those of the same owner, and those with the same name. None if Hugging Face does not say."""
    from huggingface_hub import HfApi

    owner, _, name = model.rpartition("/")
    try:
        listings = (HfApi().list_models(limit=MOST_LISTED, **query) for query in ({"author": owner}, {"search": name}))  # type: ignore[arg-type]
        return [found.id for listing in listings for found in listing]
    except Exception:  # They are only a hint.
        return []


def model_folder(model: str, revision: str | None = None, with_code: bool = False) -> Path:
    """A local folder as it is, or a model's files from the cache, fetched first if Hugging Face answers."""
    from huggingface_hub import hf_hub_download, list_repo_files, snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    if Path(model).is_absolute():
        if not Path(model).is_dir():
            raise UnavailableError(f"the model folder {model} does not exist")
        return Path(model)
    if not console.is_terminal:
        disable_progress_bars()
    patterns = [*MODEL_FILES, "*.py"] if with_code else MODEL_FILES
    try:
        repository_revision(model, "model", revision)
        offline = None
    except UnavailableError as error:
        offline = error
    try:
        # File by file and by the branch's name, as transformers does: a mirror may hold no listing by commit.
        names = [] if offline else list_repo_files(model, revision=revision)
        for name in names:
            if any(fnmatch(name, pattern) for pattern in patterns):
                hf_hub_download(model, name, revision=revision)
        return Path(snapshot_download(model, revision=revision, allow_patterns=patterns, local_files_only=True))
    except Exception as error:
        raise offline or UnavailableError(f"the download of {model} broke off ({error}): run again") from None
