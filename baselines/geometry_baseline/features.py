"""The features of a scene. None uses the origin, which is where prep put the box."""

from collections.abc import Sequence

import numpy as np

from connectomebench.public import Mesh, Subject
from geometry_baseline.branching import branching_features
from geometry_baseline.contact import contact_features
from geometry_baseline.somas import whole_segment_features


def features(subject: Subject, meshes: Sequence[Mesh]) -> list[float]:
    with np.errstate(all="ignore"):  # An empty neighbourhood has no shape, and counts as zero.
        if subject == Subject.SPLIT:
            values = list(contact_features(*meshes))
        else:
            values = list((branching_features if subject == Subject.MERGE else whole_segment_features)(meshes[0]))
    return [float(value) for value in np.nan_to_num(values, posinf=0, neginf=0)]
