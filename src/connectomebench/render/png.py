"""A PNG encoder on zlib-ng. With Pillow's, encoding would take longer than drawing.

ISA-L is faster still, but gives other bytes from run to run, and replies are keyed by a picture's bytes.
"""

import struct

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

SIGNATURE = b"\x89PNG\r\n\x1a\n"
RGBA, UP_FILTER = 6, 2


def encode_png(rgba: NDArray[np.uint8]) -> bytes:
    height, width, _ = rgba.shape
    rows = rgba.reshape(height, -1)
    filtered = np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0], filtered[0, 1:] = UP_FILTER, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    header = struct.pack(">IIBBBBB", width, height, 8, RGBA, 0, 0, 0)
    data = zlib_ng.compress(filtered.data, 2)
    return SIGNATURE + _chunk(b"IHDR" + header) + _chunk(b"IDAT" + data) + _chunk(b"IEND")


def _chunk(body: bytes) -> bytes:
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib_ng.crc32(body))
