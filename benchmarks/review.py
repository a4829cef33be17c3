"""Review on real tissue, through the real queue. The reviewer is simulated, and follows the truth."""

from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import tissues
from support import command, shared
from tissues import halves, variation

from connectomebench.core.workspace import Workspace
from connectomebench.proofread.decisions.effort import AHEAD, forecast
from connectomebench.proofread.decisions.votes import Verdict
from connectomebench.proofread.edits.neurons import Neurons
from connectomebench.proofread.edits.pairs import pairs_of
from connectomebench.proofread.export.handover import handovers
from connectomebench.proofread.job import ProofreadJob, volumes_of
from connectomebench.proofread.review.queue import Review
from connectomebench.scoring.proofreading import WHOLE_SHARE
from connectomebench.sources import load_study

LARGEST = 10
HALVES = ("first", "second")


@dataclass
class PerfectReviewer:
    """It says yes if the blue piece and the orange lie mostly in one true body."""

    workspace: Workspace
    target: tissues.Tissue

    @classmethod
    def after_ranking(cls, out, study, target, **environment):
        command("step", study, "--out", out, "--name", "proofread", **environment)
        return cls(Workspace(load_study(study), out), target)

    @cached_property
    def voxels(self):
        """What each segment has in each body."""
        both = pd.DataFrame({"segment": self.target["auto"].ravel(), "body": self.target["truth"].ravel()})
        return both.query("segment > 0 and body > 0").value_counts().rename("voxels").reset_index()

    def start(self, segment=""):
        """With no decision."""
        self.workspace.decisions.unlink(missing_ok=True)
        (handover,) = handovers(self.workspace, ProofreadJob(self.workspace).finished())
        region = volumes_of(self.workspace, "target").layout.region
        return closing(Review(handover, "the truth", ["target"], region, segment))

    def bodies(self, piece):
        return self.voxels[self.voxels.segment.isin(list(map(int, piece)))].groupby("body").voxels.sum()

    def decide(self, queue, count=1):
        for _ in range(count):
            if not queue.edit:
                return
            one, other = map(self.bodies, queue.pieces)
            if one.empty or other.empty:
                queue.decide(Verdict.UNSURE)
            else:
                queue.decide(Verdict.YES if one.idxmax() == other.idxmax() else Verdict.NO)
            queue.move_on()

    def finish_check(self, queue):
        while queue.status[0].startswith("Check"):
            self.decide(queue)

    def vi(self, queue):
        mapping = {int(one): int(neuron) for one, neuron in queue.handover.result().mapping}
        rows = self.voxels.loc[self.voxels.index.repeat(self.voxels.voxels)]
        neurons = self.voxels.segment.map(lambda one: mapping.get(one, one)).repeat(self.voxels.voxels)
        return variation(rows.body.to_numpy(), neurons.to_numpy()).sum()


def _decided(queue):
    return len(queue.handover.result().decisions)


def _ranked(folder, train, target):
    """Runs with one training set share a folder, and so their scorer."""
    out = folder / f"review-{train.key}"
    return PerfectReviewer.after_ranking(out, tissues.write_lab(out, train, target, "image"), target)


def _snemi3d(folder):
    parts = halves(tissues.snemi3d(), "y")
    for n, name in enumerate(HALVES):
        yield f"SNEMI3D, {name} half trains", _ranked(folder, parts[n], parts[1 - n])


def effort(folder):
    for name, reviewer in _snemi3d(folder):
        with reviewer.start() as queue:
            states = {0: reviewer.vi(queue)}
            reviewer.finish_check(queue)
            states[checked := _decided(queue)] = before = reviewer.vi(queue)
            for end in (checked + AHEAD, checked + 2 * AHEAD):
                ahead = forecast(queue.handover.result(), queue.reviewer)
                for count in [200] * (_decided(queue) < 200 < end) + [end]:
                    reviewer.decide(queue, count - _decided(queue))
                    states[count] = reviewer.vi(queue)
                gains = f"forecast {ahead.bits:.3f}, gained {before - states[end]:.3f}"
                yield f"{name}, decisions up to {end}", f"{gains}; told to stop after {ahead.worthwhile} more"
                before = states[end]
        yield name, "; ".join(f"VI {vi:.3f} after {count}" for count, vi in states.items())


def dojo(folder):
    """It is proofread at SNEMI3D's voxel size, and scored at its own, as in the study of its 28 people."""
    reviewer = _ranked(folder, halves(tissues.snemi3d(), "y")[1], tissues.dojo())
    arrays = np.load(shared("data/dojo/dojo.npz"))
    scoring = PerfectReviewer(reviewer.workspace, tissues.Tissue(dict(arrays), (6, 6, 30)))
    with reviewer.start() as queue:
        alone, size = scoring.vi(queue), queue.handover.result().check.size
        reviewer.decide(queue, 80)
        before = variation(arrays["truth"], arrays["auto"]).sum()
        yield "Dojo", f"VI {before:.3f}; {alone:.3f} alone; {scoring.vi(queue):.3f} after 80, with a check of {size}"


def neurons(folder):
    """Each from its largest segment, with no other decision."""
    for name, reviewer in _snemi3d(folder):
        for body in reviewer.voxels.groupby("body").voxels.sum().nlargest(LARGEST).index:
            yield f"{name}, body {body}", _followed(reviewer, body)


def _followed(reviewer, body):
    voxels = reviewer.voxels[reviewer.voxels.body == body]
    own = voxels[voxels.segment.map(reviewer.target.bodies) == body]

    def shares(neurons):
        found = reviewer.bodies(neurons.parents(first))
        return found.get(body, 0) / voxels.voxels.sum(), found.get(body, 0) / found.sum()

    with reviewer.start(first := str(own.segment[own.voxels.idxmax()])) as queue:
        states, touching = [shares(queue.handover.result().neurons)], queue.handover.result().ranked.identity.touching
        while queue.edit:
            reviewer.decide(queue)
            states.append(shares(queue.handover.result().neurons))
    oracle = shares(Neurons(pairs_of(touching[np.isin(touching, own.segment).all(axis=1)]), {}))
    reached = next((count for count, state in enumerate(states) if min(state) >= WHOLE_SHARE), None)
    before, after, best = (f"{a:.1%} complete, {b:.1%} pure" for a, b in (states[0], states[-1], oracle))
    when = "never whole" if reached is None else f"whole after {reached}"
    return f"{before} to {after} in {len(states) - 1} decisions, {when}; by every right join {best}"


def starter(folder):
    """With no training data. No target lies in the public volume that its scorer learns from."""
    fly = {"gala": tissues.gala("test"), "NeuroProof's supervoxels": tissues.neuroproof("supervoxels")}
    for name, target in fly.items():
        out = folder / "starter"
        study = tissues.write_untrained_lab(out, target, "fly", "image")
        reviewer = PerfectReviewer.after_ranking(out, study, target, CONNECTOMEBENCH_MIRROR=shared("data"))
        with reviewer.start() as queue:
            before = reviewer.vi(queue)
            reviewer.finish_check(queue)
            yield name, f"VI {before:.3f} to {reviewer.vi(queue):.3f}; {queue.handover.result().check}"
