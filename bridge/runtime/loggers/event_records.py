"""TensorBoard's records, many at a time.

Its own writer builds a message for each scalar and takes its checksum in Python, byte by byte,
which costs more than a small training step. `tests/runtime/test_event_records.py` compares the two.
"""

import functools
import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_CASTAGNOLI = 0x82F63B78
_LONGEST_IN_BLOCK = 512
_LARGEST_FLOAT = 3.4028235677973366e38  # from here on, 32 bits round to infinity
_pack_float, _pack_double = struct.Struct("<f").pack, struct.Struct("<d").pack


def _varint(number: int) -> bytes:
    number &= 2**64 - 1
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    digits.append(number)
    return bytes(digits)


@functools.lru_cache(maxsize=4096)
def _up_to_the_value(name: object, suffix: str) -> bytes:
    """`Event.summary`, `Summary.value`, `Value.tag`, and the key of `Value.simple_value`."""
    tag = f"{name}{suffix}".encode("utf-8", "backslashreplace")
    start = b"\x0a" + _varint(len(tag)) + tag + b"\x15"
    for key in (b"\x0a", b"\x2a"):
        start = key + _varint(len(start) + 4) + start
    return start


def _as_32_bits(value: Any) -> bytes:
    number = float(value)
    return _pack_float(number * math.inf if abs(number) >= _LARGEST_FLOAT else number)


def scalar_events(values: Mapping[Any, Any], suffix: str, step: int, time: float) -> list[bytes]:
    """A serialised `Event` for each value that is not None."""
    when = b"\x09" + _pack_double(time) + (b"\x10" + _varint(step) if step else b"")
    known = ((name, it) for name, it in values.items() if it is not None)
    return [when + _up_to_the_value(name, suffix) + _as_32_bits(it) for name, it in known]


@functools.cache
def _shares() -> np.ndarray:
    """Row k has what each byte adds to the checksum when k more bytes follow it."""
    first = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        first = (first >> 1) ^ (first & 1) * np.uint32(_CASTAGNOLI)
    rows = [first]
    while len(rows) < _LONGEST_IN_BLOCK:
        rows.append((rows[-1] >> 8) ^ first[rows[-1] & 255])
    return np.stack(rows)


def _masked_checksums(messages: Sequence[bytes]) -> list[bytes]:
    """CRC-32C is linear, so it is a table lookup for each byte. Zeros in front add nothing."""
    lengths = np.fromiter(map(len, messages), int, len(messages))
    width = int(lengths.max())
    padded = b"".join([it.rjust(width, b"\0") for it in messages])
    content = np.frombuffer(padded, np.uint8).reshape(-1, width)
    shares = _shares()
    sums = np.bitwise_xor.reduce(shares.take(content + 256 * np.arange(width)[::-1]), axis=1)
    for back in range(1, 5):  # it starts from all ones, which inverts the first four bytes
        sums ^= shares[lengths - back, 255]
    sums = ~sums
    masked = ((sums >> 15) | (sums << 17)) + np.uint32(0xA282EAD8)
    return masked.astype("<u4").view("V4").tolist()


@functools.lru_cache(maxsize=_LONGEST_IN_BLOCK)
def _header(length: int) -> bytes:
    return (size := struct.pack("<Q", length)) + _masked_checksums([size])[0]


def fits_a_block(events: Sequence[bytes]) -> bool:
    return max(map(len, events)) <= _LONGEST_IN_BLOCK


def as_records(events: Sequence[bytes]) -> bytes:
    pairs = zip(events, _masked_checksums(events), strict=True)
    return b"".join([_header(len(event)) + event + checksum for event, checksum in pairs])
