from hypothesis import given
from hypothesis import strategies as st
from support import cli, items, scores, solver, tiny

from connectomebench.core.geometry import Box
from connectomebench.core.records import Item, Scene, Task
from connectomebench.public import Learner, Reply, Split
from connectomebench.tasks.splits import Separation, dominant_neurons


def edit(number, neuron, stranger, segment, x_nm=0):
    """A join within `neuron`, and a false one with a piece of `stranger`."""
    scenes, name = (Scene((), Box.around((x_nm, 0, 0), 1)),), f"edit {number}"
    return [
        Item(f"{name}/yes", Task.SPLIT_BINARY, scenes, "1", name, neuron, (f"{neuron}.{segment}",), "", (neuron,)),
        Item(f"{name}/no", Task.SPLIT_BINARY, scenes, "-1", name, neuron, (f"{stranger}.0",), "", (neuron, stranger)),
    ]


def shown(side, ignoring=()):
    return {name for item in side for name in (item.edit, *item.segments, *item.neurons)} - set(ignoring)


neurons = st.integers(0, 30).map(str)


@given(st.lists(st.tuples(neurons, neurons, st.integers(0, 3)), min_size=1, max_size=60))
def test_nothing_of_a_test_item_is_in_training_in_either_colour(drawn):
    pool = [item for number, fields in enumerate(drawn) for item in edit(number, *fields)]
    splits = [(split.train, split.test) for split in Separation(pool).splits(seed=1)]
    assert sorted(item.id for _, test in splits for item in test) == sorted(item.id for item in pool)
    assert all(shown(train).isdisjoint(shown(test, dominant_neurons(pool))) for train, test in splits)


def test_a_neuron_that_holds_most_edits_is_split_by_place():
    pool = [item for n in range(50) for item in edit(n, "giant", f"other {n}", n, x_nm=n)]
    assert dominant_neurons(pool) == {"giant"}
    for split in Separation(pool).splits(seed=1):
        tested_nm = [item.scenes[0].box.center_nm[0] for item in split.test]
        assert len(split.train) == 80 and max(tested_nm) - min(tested_nm) == 9


def test_a_learner_with_careless_splits_of_its_own_is_still_taught_nothing_of_a_test_item(lab, monkeypatch):
    study, lessons = tiny(lab, solver("constant", tasks=["split-binary"])), []
    by_place = {item.scenes[0].box.center_nm: item for item in items(study, lab, "split-binary")}

    class Careless(Learner):
        def splits(self, items, protocol, seed):
            return [Split(list(items), [item]) for item in items]

        def predict(self, training, questions, context):
            taught = [example.question for example in training.examples]
            lessons.append([[by_place[one.options[0].center_nm] for one in side] for side in (taught, questions)])
            return [Reply.answering("1")]

    monkeypatch.setattr("connectomebench.evaluate.cells.make_solver", lambda study, spec: Careless())
    cli("reproduce", study, "--out", lab)
    assert [row["n"] for row in scores(lab).values()] == ["16"]
    assert all(shown(train).isdisjoint(shown(test)) for train, test in lessons)
    assert not all([item.answer for item in train[::2]] == [train[0].answer] * len(train[::2]) for train, _ in lessons)
