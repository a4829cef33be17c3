"""Lays a dataset's volumes over each other, from what their files and the study say. Contradictions are refused."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest
from connectomebench.core.geometry import Box, Point, as_point
from connectomebench.volumes.blocks import Block, Voxel, as_voxel
from connectomebench.volumes.formats.stored import Stored
from connectomebench.volumes.references import Format, Reference
from connectomebench.volumes.spec import VolumesSpec
from connectomebench.volumes.volume import Volume

MAX_VOXELS, MAX_SIDE = 10**12, 2**21 - 1
SAME_SIZE = 0.01
"""Voxel sizes are often rounded."""
GREYS = ("image", "boundary")
OVERRIDE = "If the file is wrong, add override = true"


@dataclass(frozen=True)
class Layout:
    region: Block
    """Where the label volumes overlap, within the study's box. Nothing outside it is read."""
    voxel_nm: Point
    automatic: Volume
    proofread: Volume | None = None
    image: Volume | None = None
    boundary: Volume | None = None
    supervoxels: Volume | None = None

    @property
    def by_supervoxels(self) -> "Layout":
        """With the supervoxels, if there are any, in the place of the automatic volume."""
        return replace(self, automatic=self.supervoxels or self.automatic, supervoxels=None)

    @property
    def volumes(self) -> dict[str, Volume]:
        return {role: volume for role, volume in vars(self).items() if isinstance(volume, Volume)}

    @property
    def greys(self) -> dict[str, Volume]:
        return {role: volume for role, volume in self.volumes.items() if role in GREYS}

    @property
    def extent(self) -> Box:
        return self.region.in_nm(self.voxel_nm)


@dataclass(frozen=True)
class Opened:
    reference: Reference
    content: str
    scales: list[Stored]


@dataclass(frozen=True)
class _Scale:
    """One resolution of one file, in x, y, z order."""

    volume: Volume
    voxel_nm: Point | None
    offset: Voxel | None
    has_unclear_offset: bool


def lay_out(spec: VolumesSpec, files: Mapping[str, Opened], where: str) -> Layout:
    scales = {
        role: [_scale(spec, file, mip, role in GREYS) for mip in range(len(file.scales))]
        for role, file in files.items()
    }
    _check_axes(spec, files)
    voxel_nm, chosen = _at_one_resolution(spec, scales, where)
    volumes = _placed(spec, chosen)
    if spec.unlabelled:
        labelled = volumes[spec.labelled_role]
        content = digest(labelled.content, sorted(spec.unlabelled))
        volumes[spec.labelled_role] = replace(labelled, unlabelled=spec.unlabelled, content=content)
    if (parts := volumes.get("supervoxels")) and files["supervoxels"].scales[0].fragments:
        volumes["supervoxels"] = replace(parts, is_fragments=True, content=digest(parts.content, "fragments"))
    layout = Layout(_region(spec, volumes, where), voxel_nm, **volumes)
    for other in filter(None, (*layout.greys.values(), layout.supervoxels)):
        if other.block & layout.region != layout.region:
            raise other.reference.error(f"covers {other.block}, and the labels {layout.region}; set a box within both")
    return layout


def laid_over(spec: VolumesSpec, layout: Layout, file: Opened) -> list[Volume]:
    """The one volume of a file, or each of its stack. It lies where the label volume of its shape does."""
    layers, scales = zip(*map(_unstacked, file.scales), strict=True)
    own = [_scale(spec, replace(file, scales=list(scales)), mip, is_grey=False) for mip in range(len(scales))]
    blocks = [volume.block for volume in (layout.automatic, layout.proofread) if volume]
    for scale, block in product(own, blocks):
        if scale.volume.block.shape == block.shape:
            if any(scale.offset or ()) and scale.offset != block.low and not spec.override:
                raise file.reference.error(f"starts at {scale.offset}, and the labels at {block.low}. {OVERRIDE}")
            return [replace(scale.volume, block=block, layer=layer) for layer in range(layers[0])]
    raise file.reference.error(
        f"has {sized(own[0].volume.block.shape)} voxels, and the automatic volume {sized(blocks[0].shape)}; "
        "give the same voxels. In a stack, the first axis counts the people"
    )


def _unstacked(stored: Stored) -> tuple[int, Stored]:
    """How many volumes it holds, and what is known of each."""
    if len(stored.spatial) != 4:
        return 1, stored
    along = next(n for n in stored.spatial if not stored.axes or stored.axes[n] not in ("x", "y", "z"))
    shape = tuple(1 if n == along else length for n, length in enumerate(stored.shape))
    return stored.shape[along], replace(stored, shape=shape, voxel_nm=(), offset=())


def _scale(spec: VolumesSpec, file: Opened, mip: int, is_grey: bool) -> _Scale:
    reference, stored = file.reference, file.scales[mip]
    if len(stored.spatial) != 3 or (mip == 0 and min(stored.shape[n] for n in stored.spatial) < 2):
        raise reference.error(f"has the shape {stored.shape}; give a 3-D volume with one channel")
    if stored.dtype.kind not in "iufb":
        raise reference.error(f"holds {stored.dtype} values; save it as numbers")
    if stored.own_labels and not is_grey and (stored.dtype.kind == "f" or stored.dtype.itemsize <= 2):
        listed = " or ".join(f"{reference.location}{name}" for name in stored.own_labels)
        raise reference.error(f"is a picture, and has its labels within it; name {listed}")
    if not (axes := (spec.override and spec.axes) or _own_axes(stored) or spec.axes or stored.usual_axes):
        raise reference.error(f'has the shape {stored.shape}, and does not name its axes; add axes, as in axes = "zyx"')
    if reference.format == Format.N5 and stored.voxel_nm and not stored.axes:
        stored = _in_n5_order(spec, reference, stored, is_asked=mip == 0 and not spec.axes)
    xyz = [axes.index(axis) for axis in "xyz"]
    dimensions = [stored.spatial[n] for n in xyz]
    block = Block.of((0, 0, 0), [stored.shape[n] for n in dimensions])
    return _Scale(
        Volume(reference, f"{file.content}-{mip}-{axes}", mip, tuple(reversed(dimensions)), block, is_grey=is_grey),
        as_point(np.take(stored.voxel_nm, xyz)) if stored.voxel_nm else None,
        as_voxel(np.take(stored.offset, xyz)) if stored.offset else None,
        stored.has_unclear_offset,
    )


def _in_n5_order(spec: VolumesSpec, reference: Reference, stored: Stored, is_asked: bool) -> Stored:
    """Python shows an N5 array as z, y, x, and scripts often write its attributes so."""
    sizes, turned = as_point(stored.voxel_nm), as_point(stored.voxel_nm[::-1])
    if not spec.voxel_nm and is_asked and sizes[0] >= 2 * max(sizes[1:]):
        raise reference.error(
            f"has voxels of {sized(sizes)} nm, which N5 means as x, y, z, though it looks like z, y, x; "
            f"add the true size, as in voxel_nm = {{ x = {turned[0]:g}, y = {turned[1]:g}, z = {turned[2]:g} }}"
        )
    told = spec.voxel_nm and as_point([getattr(spec.voxel_nm, axis) for axis in spec.axes or "xyz"])
    if told and _is_same(turned, told) and not _is_same(sizes, told):
        return replace(stored, voxel_nm=turned, offset=stored.offset[::-1])
    return stored


def _own_axes(stored: Stored) -> str:
    return "".join(stored.axes[n] for n in stored.spatial) if stored.axes else ""


def _check_axes(spec: VolumesSpec, files: Mapping[str, Opened]) -> None:
    """`axes` is for the files that do not name their own. If there is none such, it must fit one of the others."""
    own = [_own_axes(file.scales[0]) for file in files.values()]
    if spec.axes and all(own) and spec.axes not in own and not spec.override:
        raise files["automatic"].reference.error(
            f"has the axes {own[0]}, and the study says {spec.axes}; delete axes. {OVERRIDE}"
        )


def _at_one_resolution(
    spec: VolumesSpec, scales: Mapping[str, list[_Scale]], where: str
) -> tuple[Point, dict[str, _Scale]]:
    """`mip` counts in the first file that has several scales. Each other file gives its scale of that voxel size."""
    mip, leader = spec.mip or 0, next((found for found in scales.values() if len(found) > 1), scales["automatic"])
    if mip >= len(leader):
        raise leader[0].volume.reference.error(f"has no mip {mip}; its last is {len(leader) - 1}")
    finest = [found[0] for found in scales.values()]
    first = finest if spec.mip is None else [leader[mip], *finest]
    own_nm = next((scale.voxel_nm for scale in first if scale.voxel_nm), None)
    if not (voxel_nm := own_nm or (spec.voxel_nm and spec.voxel_nm.xyz)):
        raise BadInputError(f"{where}: no file states its voxel size; add voxel_nm, as in {{ x = 4, y = 4, z = 40 }}")
    if spec.voxel_nm and not _is_same(voxel_nm, spec.voxel_nm.xyz) and not spec.override:
        owner = next(scale for scale in first if scale.voxel_nm)
        raise owner.volume.reference.error(
            f"has voxels of {sized(voxel_nm)} nm, and voxel_nm says {sized(spec.voxel_nm.xyz)}; "
            f"delete voxel_nm, or choose another mip. {OVERRIDE}"
        )
    chosen, true_nm = {}, spec.voxel_nm.xyz if spec.override and spec.voxel_nm else voxel_nm
    for role, found in scales.items():
        sized_ones = [(scale, scale.voxel_nm) for scale in found if scale.voxel_nm]
        fitting = [scale for wanted in (voxel_nm, true_nm) for scale, nm in sized_ones if _is_same(nm, wanted)]
        if not fitting and found[0].voxel_nm and not spec.override:
            sizes = " or ".join(sized(scale.voxel_nm) for scale in found if scale.voxel_nm)
            raise found[0].volume.reference.error(
                f"has voxels of {sizes} nm, and the dataset is read at {sized(voxel_nm)}; "
                f"set a mip that all files have. {OVERRIDE}"
            )
        chosen[role] = fitting[0] if fitting else replace(found[min(mip, len(found) - 1)], voxel_nm=None)
    return true_nm, chosen


def _placed(spec: VolumesSpec, scales: Mapping[str, _Scale]) -> dict[str, Volume]:
    """A file that states no offset lies where another of its shape does. The automatic volume otherwise lies at 0."""
    offsets = {role: scale.offset for role, scale in scales.items()}
    keys = [(role, getattr(spec, f"{role}_offset")) for role in ("automatic", *GREYS) if role in scales]
    for role, key in (*keys, (spec.labelled_role, spec.offset)):
        if key and any(own := offsets[role] or ()) and key.xyz != own and not spec.override:
            raise scales[role].volume.reference.error(
                f"starts at {own}, and the study says {key.xyz}; delete that key. {OVERRIDE}"
            )
        offsets[role] = key.xyz if key else offsets[role]
    for role in (role for role, key in keys if role in GREYS and not key):
        _require_known_place(spec, role, scales, offsets)
    volumes = {}
    for role, scale in scales.items():
        volume, shape = scale.volume, scale.volume.block.shape
        alike = (offsets[other] for other in scales if scales[other].volume.block.shape == shape)
        low = offsets[role] or next(filter(None, alike), None)
        if scale.has_unclear_offset and not offsets[role]:
            raise volume.reference.error(
                "states an offset but no voxel size, so that could be in voxels or in nm; "
                "give it a resolution attribute, or give the study an offset in voxels"
            )
        if not low and role == "proofread" and shape != (outer := scales["automatic"].volume.block.shape):
            x, y, z = offsets["automatic"] or (0, 0, 0)
            raise volume.reference.error(
                f"has {sized(shape)} voxels, and the automatic volume {sized(outer)}. If it is a part of that, "
                f"say where it starts. At that volume's corner, it would be offset = {{ x = {x}, y = {y}, z = {z} }}"
            )
        offsets[role] = low = low or (0, 0, 0)
        volumes[role] = replace(volume, block=Block.of(low, np.add(low, shape)))
    return volumes


def _require_known_place(
    spec: VolumesSpec, role: str, scales: Mapping[str, _Scale], offsets: Mapping[str, Voxel | None]
) -> None:
    """EM of another shape than the labels may be finer than they are, or have a margin."""
    grey, labels = scales[role], [scale for other, scale in scales.items() if other not in GREYS]
    if (shape := grey.volume.block.shape) in (scale.volume.block.shape for scale in labels):
        return
    are_labels_sized = spec.voxel_nm or any(scale.voxel_nm for scale in labels)
    # Chunked formats start at 0 unless they say otherwise. For the rest, 0 is a place only if the labels have one.
    has_origin = grey.volume.reference.format in (Format.ZARR, Format.N5) or offsets["automatic"]
    if not (grey.voxel_nm and are_labels_sized and (offsets[role] or has_origin)):
        raise grey.volume.reference.error(
            f"has {sized(shape)} voxels, and the labels {sized(labels[0].volume.block.shape)}, and no file says how "
            "the two lie. If it is finer or coarser, save it in voxels of the labels' size. If it has those, "
            f"say where it starts, as in {role}_offset = {{ x = 0, y = 0, z = 0 }}"
        )


def _region(spec: VolumesSpec, volumes: Mapping[str, Volume], where: str) -> Block:
    automatic, proofread = volumes["automatic"], volumes.get("proofread", volumes["automatic"])
    if not (region := automatic.block & proofread.block).voxels:
        raise proofread.reference.error(
            f"covers {proofread.block}, and the automatic volume {automatic.block}: they do not overlap; check offset"
        )
    if spec.box:
        asked = (spec.box.x, spec.box.y, spec.box.z)
        spans = [span or whole for span, *whole in zip(asked, region.low, region.high, strict=True)]
        if not (boxed := region & Block.of(*np.transpose(spans))).voxels:
            raise BadInputError(f"{where}: box lies outside the labels, which cover {region}, in voxels of this mip")
        region = boxed
    if region.voxels > MAX_VOXELS or max(region.shape) > MAX_SIDE:
        raise BadInputError(
            f"{where}: has {sized(region.shape)} voxels, over the limit of {MAX_VOXELS:.0e}, or {MAX_SIDE:,} a side; "
            "set a box, or a coarser mip"
        )
    return region


def _is_same(one_nm: Point, other_nm: Point) -> bool:
    return bool(np.allclose(one_nm, other_nm, rtol=SAME_SIZE))


def sized(lengths: tuple[float, ...]) -> str:
    return " x ".join(f"{length:.10g}" for length in lengths)
