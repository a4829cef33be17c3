"""inspect eval examples/inspect_task.py -T folder=$PWD/results/tissue/dataset --model openai/gpt-6-luna"""

import base64
from pathlib import Path

import pyarrow.parquet as pq
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser, ContentImage, ContentText
from inspect_ai.scorer import Score, accuracy, grouped, scorer

from connectomebench.public import parse_answer


def sample(row):
    pictures = zip([*row["captions"], *row["slice_captions"]], [*row["images"], *row["slices"]], strict=True)
    content = []
    for caption, image in sorted(pictures, key=lambda pair: pair[0].startswith("Option 2")):
        url = "data:image/png;base64," + base64.b64encode(image["bytes"]).decode()
        content += [ContentText(text=caption), ContentImage(image=url, detail="high")]
    message = ChatMessageUser(content=[*content, ContentText(text=row["prompt_with_slices"])])
    facts = {"allowed": row["allowed"], "table": f"{row['dataset']}, {row['task']}"}
    return Sample([message], target=row["answer"], id=row["id"], metadata=facts)


@scorer(metrics=[grouped(accuracy(), "table")])
def verdict():
    async def score(state, target):
        answer = parse_answer(state.output.completion, state.metadata["allowed"])
        return Score(value=int(answer == target.text), answer=answer)

    return score


@task
def connectomebench(folder, split="test"):
    files = sorted([*Path(folder).glob(f"{split}.parquet"), *Path(folder).glob(f"{split}-*-of-*.parquet")])
    return Task([sample(row) for file in files for row in pq.read_table(file).to_pylist()], scorer=verdict())
