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
        Line(join.rank, join.probability, join.pair, [(join.x_a, join.y_a, join.z_a), (join.x_b, join.y_b, join.z_b)])
        for join in queue[:MOST_LINES].itertuples()
    ]
    return neurons_state(outcome.sources, outcome.voxel_nm, members.values(), lines)
