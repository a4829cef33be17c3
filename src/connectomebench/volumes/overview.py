"""One slice of each of a dataset's volumes, side by side."""

import io

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from connectomebench.volumes.blocks import Block
from connectomebench.volumes.chunks import HIGHS, LOWS
from connectomebench.volumes.overlap import added_parts
from connectomebench.volumes.survey import Survey
from connectomebench.volumes.volume import Volume

REACH = 384
"""In voxels, from the slice's middle."""
PANEL_PX, GAP_PX, CAPTION_PX = 480, 8, 26


def overview_png(survey: Survey) -> bytes:
    layout, block = survey.layout, _slice(survey)
    size_nm = np.multiply(block.shape, layout.voxel_nm)[:2]
    width, height = (size_nm * PANEL_PX / size_nm.max()).round().clip(1).astype(int).tolist()
    sheet = Image.new("RGB", (len(layout.volumes) * (PANEL_PX + GAP_PX) - GAP_PX, height + CAPTION_PX), "white")
    for number, (role, volume) in enumerate(layout.volumes.items()):
        pixels = _greys(volume, block) if role in layout.greys else _colours(volume, block)
        left = number * (PANEL_PX + GAP_PX)
        sheet.paste(Image.fromarray(pixels).resize((width, height), Image.Resampling.NEAREST), (left, CAPTION_PX))
        place = str(block).rpartition(" to ")[0]
        ImageDraw.Draw(sheet).text((left, 4), f"{role}: {place}", fill="black", font_size=16)
    sheet.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _slice(survey: Survey) -> Block:
    """Through the largest piece that has all the labels there are, so that it is not blank."""
    region, pieces = survey.layout.region, added_parts(survey.table("parts"), ["segment", "body"]).reset_index()
    rank = pieces.assign(has_body=pieces.body > 0, has_segment=pieces.segment > 0)
    piece = rank.sort_values(["has_body", "has_segment", "voxels"], kind="stable")[LOWS + HIGHS].to_numpy()[-1]
    middle = (piece[:3] + piece[3:] - 1) // 2
    low = np.maximum(np.minimum(middle - REACH, np.subtract(region.high, 2 * REACH)), region.low)
    return Block.of((*low[:2], middle[2]), (*(low[:2] + 2 * REACH), middle[2] + 1)) & region


def _colours(volume: Volume, block: Block) -> NDArray[np.uint8]:
    numbers, ids = volume.labels(block)
    palette = 64 + pd.util.hash_array(ids).view(np.uint8).reshape(-1, 8)[:, :3] // 4 * 3
    palette[0] = 0
    return np.asarray(palette[numbers[0]], np.uint8)


def _greys(volume: Volume, block: Block) -> NDArray[np.uint8]:
    values = np.nan_to_num(volume.read(block)[0].astype(float))
    return np.asarray(255 * (values - values.min()) / (np.ptp(values) or 1), np.uint8)
