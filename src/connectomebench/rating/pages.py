"""Where a person's answers are kept. Each function gives all the pages, and the answered ones with the latest last."""

from functools import partial

from connectomebench.core.files import digest
from connectomebench.core.records import Reply, Task
from connectomebench.core.study import DatasetSpec
from connectomebench.core.workspace import Workspace
from connectomebench.rating.sitting import RatingPage
from connectomebench.tasks.answers import TAG
from connectomebench.tasks.prompts import DESCRIPTION, Templates
from connectomebench.tasks.questions import Question, Questions

Pages = list[RatingPage]


def rating_pages(workspace: Workspace, rater: str, questions: dict[str, Question]) -> tuple[Pages, Pages]:
    """The questions come under the keys of their replies."""

    def stored(*keys: str) -> dict[str, str]:
        return {key: TAG.sub("", reply.text) for key, reply in workspace.replies.find(keys).items()}

    def stored_one(key: str) -> str | None:
        return stored(key).get(key)

    def save(key: str, answer: str | None) -> None:
        if answer is None:
            workspace.replies.remove(key)
        else:
            workspace.people.add_rater(rater)
            workspace.replies.put([(key, Reply.answering(answer))])

    answers = stored(*questions)
    pages = {
        key: RatingPage(key, question, partial(stored_one, key), partial(save, key), answers.get(key))
        for key, question in questions.items()
    }
    in_order = sorted(pages.values(), key=lambda page: list(Task).index(page.question.task))
    return in_order, [pages[key] for key in answers]


def label_pages(workspace: Workspace, person: str, specs: list[DatasetSpec]) -> tuple[Pages, Pages]:
    """Segments that nobody has labelled come first."""
    questions, people = Questions(workspace), workspace.people
    prompt, pages, history = Templates(workspace.study).prompt(Task.SEGMENT_TYPE, DESCRIPTION), [], []

    def stored(dataset: str, segment: str) -> str | None:
        return people.labels_of(person, dataset).get(segment)

    for dataset in filter(None, map(workspace.load_dataset, specs)):
        own, opinions, found = people.labels_of(person, dataset.name), people.opinions(dataset.name), {}
        for item in dataset.items:
            if prompt and not item.answer:
                question, segment = questions.pose(item, prompt.text(dataset.species, item.scenes[0])), item.segments[0]
                place = (dataset.name, segment)
                save = partial(people.set_label, person, *place)
                found[segment] = RatingPage(digest(place), question, partial(stored, *place), save, own.get(segment))
        pages += [found[segment] for segment in sorted(found, key=lambda segment: len(opinions.get(segment, ())))]
        history += [found[segment] for segment in own if segment in found]
    return pages, history
