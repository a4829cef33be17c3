"""What goes into neuroglancer.json."""

from collections import defaultdict

import pandas as pd

from connectomebench.proofread.edits.neurons import Neurons
from connectomebench.scoring.proofreading import Outcome
from connectomebench.volumes.states import Json, Line, neurons_state

MOST_LINES = 1000


def viewer_state(outcome: Outcome, queue: pd.DataFrame, neurons: Neurons) -> Json:
    members = defaultdict(list)
    for segment, neuron in neurons.mapping():
        members[neuron].append(segment)
    lines = [
        Line(
            edit.rank,
            edit.probability,
            edit.pair,
            [(edit.x_a, edit.y_a, edit.z_a), (edit.x_b, edit.y_b, edit.z_b)],
            edit.is_cut,
        )
        for edit in queue[:MOST_LINES].itertuples()
    ]
    return neurons_state(outcome.sources, outcome.voxel_nm, members.values(), lines)
