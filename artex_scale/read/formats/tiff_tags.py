"""Single tags of a TIFF's first directory, for those that GDAL hides or is too slow to show."""

import struct
from typing import IO

GDAL_METADATA = 42112
SNAP_DIMAP = 65000

#: The item of GDAL's metadata in which this program records how it made a file.
RECORD_TAG = "ARTEX_RECORD"
#: The tag that holds the name of the scene that a file is a copy of.
COPY_TAG = "ARTEX_COPY_OF"

_MOST_TAGS = 4096


def text_tag(file: IO[bytes], tag: int, limit: int) -> bytes:
    """The first `limit` bytes of a tag. They are none if it is absent, or the file is no TIFF."""

    def take(form: str) -> tuple[int, ...]:
        return struct.unpack(order + form, file.read(struct.calcsize(order + form)))

    order = "<" if file.read(2) == b"II" else ">"
    try:
        start, count, entry = {42: ("I", "H", "HHII"), 43: ("4xQ", "Q", "HHQQ")}[take("H")[0]]
        file.seek(*take(start))
        for _ in range(min(*take(count), _MOST_TAGS)):
            number, _, size, offset = take(entry)
            if number == tag:
                file.seek(offset)
                return file.read(min(size, limit)).rstrip(b"\0")
    except (struct.error, KeyError, ValueError, OverflowError, OSError) as error:
        if getattr(error, "filename", None):  # it could not be reached
            raise
    return b""
