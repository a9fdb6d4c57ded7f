"""The frames of a TFRecord file: a length and its checksum, then the record and its checksum."""

import re
import struct

import google_crc32c

HEADER = struct.Struct("<QI")
# The upper half of a length is zero. Twelve zeros are no header, as their checksum would not be.
_POSSIBLE_HEADER = re.compile(rb"(?s)(?=.{4}\0{4}(?!\0{4}))")


def checksum(content: bytes) -> int:
    crc = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def is_record_header(head: bytes) -> bool:
    return len(head) >= HEADER.size and HEADER.unpack_from(head)[1] == checksum(head[:8])


def find_header(window: bytes) -> int | None:
    """Where the first frame starts in some bytes from the middle of a file."""
    starts = (match.start() for match in _POSSIBLE_HEADER.finditer(window))
    return next((at for at in starts if is_record_header(window[at : at + HEADER.size])), None)
