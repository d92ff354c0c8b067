"""A report as a file: one page that needs no other, and no network."""

from datetime import UTC, datetime

from artex_scale.display.html import render
from artex_scale.publish import Purpose, publishing
from artex_scale.remote.locations import Location

#: Every report has begun with these.
REPORT = Purpose.marked(
    "a report", b"content=\"default-src 'none'; img-src data:;", b'href="data:,"'
)


def write_page(path: Location, **content: object) -> None:
    """A whole page, with a section for each part of `page.html` that `content` gives."""
    page = render(__package__, "page.html", made=datetime.now(UTC), **content)
    with publishing(path, REPORT) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
