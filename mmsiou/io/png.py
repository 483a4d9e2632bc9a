"""A PNG encoder that compresses with ISA-L.

`mmsiou prepare` takes less CPU time with it than with the PNG encoders of OpenCV or imagecodecs,
at the same file size.
"""

import struct
from typing import BinaryIO

import numpy as np
from isal import isal_zlib
from numpy import ndarray

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_BIT_DEPTH = 8
_COLOR_TYPE_RGB = 2
_FILTER_UP = 2  # each byte is stored as its difference from the byte in the row above
_STRIP_HEIGHT = 128  # rows; a buffer this small stays in the CPU cache


def write_png(pixels: ndarray, file: BinaryIO) -> None:
    """Write (H, W, 3) uint8 RGB `pixels` to `file` as a PNG."""
    height, width, _ = pixels.shape
    rows = pixels.reshape(height, -1)
    file.write(_SIGNATURE)
    header = struct.pack(">2I5B", width, height, _BIT_DEPTH, _COLOR_TYPE_RGB, 0, 0, 0)
    _write_chunk(file, b"IHDR", header)
    compressor = isal_zlib.compressobj(1)
    # Column 0 keeps its value: each scanline starts with its filter type.
    scanlines = np.full((_STRIP_HEIGHT, 1 + rows.shape[1]), _FILTER_UP, np.uint8)
    for top in range(0, height, _STRIP_HEIGHT):
        strip = rows[top : top + _STRIP_HEIGHT]
        scanlines[0, 1:] = strip[0] - rows[top - 1] if top else strip[0]
        np.subtract(strip[1:], strip[:-1], out=scanlines[1 : len(strip), 1:])
        _write_chunk(file, b"IDAT", compressor.compress(scanlines[: len(strip)].data))
    _write_chunk(file, b"IDAT", compressor.flush())
    _write_chunk(file, b"IEND", b"")


def _write_chunk(file: BinaryIO, chunk_type: bytes, data: bytes) -> None:
    checksum = isal_zlib.crc32(data, isal_zlib.crc32(chunk_type))
    file.write(struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", checksum))
