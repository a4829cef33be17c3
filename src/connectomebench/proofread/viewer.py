"""Shows a review in Neuroglancer, on loopback. Only a crop around each join is read."""

from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import Any

import neuroglancer
import numpy as np
from numpy.typing import NDArray

from connectomebench.core.errors import BenchError
from connectomebench.proofread.decisions import Verdict
from connectomebench.proofread.review import Review
from connectomebench.sites import PAIR_HALF_NM
from connectomebench.sources.volumes.blocks import Block
from connectomebench.sources.volumes.layout import Layout

MOST_REACH = 128
"""In voxels, from the contact."""
KEYS = {"keyy": Verdict.YES, "keyn": Verdict.NO, "keyd": Verdict.UNSURE, "keyu": None}
HELP = "Are blue and orange one neuron?   Y: yes   N: no   D: don't know   U: undo"
COLOURS = ("#1f77b4", "#ff7f0e")
VOXELS_PER_PIXEL = 0.35


class Viewer:
    def __init__(self, review: Review, layout: Layout, port: int, on_change: Callable[[], None]) -> None:
        self._review, self._layout, self._on_change, self._lock = review, layout, on_change, Lock()
        self._shown = 0
        neuroglancer.set_server_bind_address("127.0.0.1", port)
        try:
            self._viewer = neuroglancer.Viewer()
        except OSError as error:
            raise BenchError(
                f"cannot listen on port {port} ({error.strerror}); choose another with PORT or --port"
            ) from None
        with self._viewer.config_state.txn() as config:
            for key in KEYS:
                config.input_event_bindings.viewer[key] = config.input_event_bindings.data_view[key] = key
        for key, verdict in KEYS.items():
            self._viewer.actions.add(key, partial(self._take, verdict))
        with self._viewer.txn() as state:
            state.layout, state.show_slices, state.show_axis_lines = "4panel", False, False
        self._show()

    @property
    def url(self) -> str:
        return str(self._viewer.get_viewer_url())

    def close(self) -> None:
        neuroglancer.stop()

    def _take(self, verdict: Verdict | None, action: Any) -> None:
        with self._lock:
            if verdict and action.viewer_state.title != self._title:  # Pressed again before the next join was shown.
                return
            try:
                if verdict:
                    self._review.decide(verdict)
                else:
                    self._review.undo()
            except Exception as error:  # The reviewer looks at the page, and not at the terminal.
                self._tell(f"NOT SAVED: {error}")
                return
            self._on_change()
            self._show()

    @property
    def _title(self) -> str:
        return f"Review, step {self._shown}"

    def _show(self) -> None:
        review, join = self._review, self._review.join
        self._shown += 1
        with self._viewer.txn(overwrite=True) as state:
            state.title = self._title
            state.layers.clear()
            if join:
                self._stage(state, join)
        if join:
            fate = "accepted" if join.accepted else "not accepted"
            self._tell(
                f"Rank {join.rank}: {join.segment_a} and {join.segment_b}, probability {join.probability:.2f}, {fate}"
            )
        else:
            self._tell(f"Nothing is left to review. The result is in {review.handover.folder}")

    def _tell(self, text: str) -> None:
        review = self._review
        with self._viewer.config_state.txn() as config:
            config.status_messages["help"] = HELP
            config.status_messages["join"] = f"{text}. {review.progress}; you are {review.reviewer}."

    def _stage(self, state: Any, join: Any) -> None:
        layout, ends = self._layout, np.array([(join.x_a, join.y_a, join.z_a), (join.x_b, join.y_b, join.z_b)])
        reach = np.minimum(np.ceil(np.divide(PAIR_HALF_NM, layout.voxel_nm)), MOST_REACH)
        block = Block.of(ends[0], ends[0] + 1).grown(reach) & layout.region
        space = neuroglancer.CoordinateSpace(names=list("xyz"), units="nm", scales=layout.voxel_nm)

        def served(voxels: NDArray[Any], kind: str) -> Any:
            return neuroglancer.LocalVolume(voxels.T, space, kind, block.low, downsampling=None)

        for role, grey in list(layout.greys.items())[::-1]:
            layer = neuroglancer.ImageLayer(source=served(_stretched(grey.read(block)), "image"), opacity=1)
            state.layers.append(name=role, layer=layer, visible=role == next(iter(layout.greys)))
        numbers, ids = layout.automatic.labels(block)
        others = neuroglancer.SegmentationLayer(
            source=served(ids[numbers], "segmentation"), selected_alpha=0.15, pick=False
        )
        state.layers.append(name="segments", layer=others, visible=not layout.greys)
        named, sides = [int(join.segment_a), int(join.segment_b)], np.zeros_like(ids)
        for name, members in zip(named, self._review.pieces, strict=True):
            sides[np.isin(ids, np.array(list(members), np.uint64))] = name
        voxels = sides[numbers]
        named.sort(key=lambda name: -np.count_nonzero(voxels == np.uint64(name)))
        state.layers["pieces"] = neuroglancer.SegmentationLayer(
            source=served(voxels, "segmentation"),
            segments=named,
            segment_colors=dict(zip(named, COLOURS, strict=True)),
            selected_alpha=0.2 if layout.greys else 0.9,
        )
        contact = neuroglancer.PointAnnotation(id="contact", point=ends.mean(axis=0) + 0.5)
        state.layers["contact"] = neuroglancer.LocalAnnotationLayer(dimensions=space, annotations=[contact])
        state.dimensions, state.position = space, ends[0] + 0.5
        state.cross_section_scale, state.projection_scale = VOXELS_PER_PIXEL, 2.5 * reach.max()


def _stretched(values: NDArray[Any]) -> NDArray[np.uint8]:
    values = np.nan_to_num(values.astype(np.float32))
    low, high = np.quantile(values[::2, ::4, ::4], (0.002, 0.998))
    return np.asarray((255 * (values - low) / ((high - low) or 1)).clip(0, 255), np.uint8)
