"""Templates to HTML. Everything that they are given is escaped, so names stay text."""

from functools import cache

import jinja2

from artex_scale import __version__
from artex_scale.display import wording
from artex_scale.remote.locations import file_name, redact


@cache
def _templates(package: str) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(each) for each in (package, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "percent": wording.percent,
        "score": wording.score,
        "area": wording.area,
        "count": wording.count,
        "class_name": wording.class_name,
        "file_name": file_name,
        "redact": redact,
    }
    templates.globals |= {"headlines": wording.headlines, "version": __version__}
    return templates


def render(package: str, template: str, /, **content: object) -> str:
    """One of a package's templates, which may use those of this one."""
    return _templates(package).get_template(template).render(content)
