"""Templates to HTML, and a report as one file. All that they are given is escaped."""

from datetime import UTC, datetime
from functools import cache

import jinja2

from artex_scale import __version__
from artex_scale.core.locations import Location, file_name, redact
from artex_scale.report import wording
from artex_scale.storage.publish import Purpose, publishing

#: Every report has begun with these.
REPORT = Purpose.marked(
    "a report", b"content=\"default-src 'none'; img-src data:;", b'href="data:,"'
)


@cache
def _templates(package: str) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(each) for each in (package, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    words = (wording.percent, wording.score, wording.area, wording.count, wording.class_name)
    helpers = {each.__name__: each for each in (*words, wording.interval, file_name, redact)}
    templates.filters |= helpers
    templates.globals |= helpers | {"headlines": wording.headlines, "version": __version__}
    return templates


def render(package: str, template: str, /, **content: object) -> str:
    """One of a package's templates, which may use those of this one."""
    return _templates(package).get_template(template).render(content)


def write_page(path: Location, **content: object) -> None:
    """A whole page, with a section for each part of `page.html` that `content` gives."""
    page = render(__package__, "page.html", made=datetime.now(UTC), **content)
    with publishing(path, REPORT) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
