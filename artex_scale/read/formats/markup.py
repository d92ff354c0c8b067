"""Reading XML that may be damaged, within fixed limits of time and memory."""

from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import numpy as np
from numpy.typing import NDArray

LARGEST_XML = 16 << 20
MOST_TAGS = 500_000


class _PlainTreeBuilder(TreeBuilder):
    def doctype(self, *declaration: object) -> None:
        raise ValueError("it declares a document type")  # whose entities can expand without end


def parse(content: bytes) -> Element:
    """Like everything here, this raises ValueError with a cause that can be shown to the user."""
    if len(content) > LARGEST_XML or content.count(b"<") > MOST_TAGS:
        raise ValueError(f"it is over the limit of {LARGEST_XML >> 20} MB or {MOST_TAGS:,} tags")
    parser = XMLParser(target=_PlainTreeBuilder())
    try:
        parser.feed(content)
        return parser.close()
    except (ParseError, LookupError) as error:
        raise ValueError(str(error)) from None


def text(element: Element, path: str) -> str:
    if (found := element.findtext(path)) is None:
        raise ValueError(f"it has no {path.rpartition('/')[2]}")
    return found.strip()


def numbers(element: Element, path: str, *, limit: float = 1e12) -> NDArray[np.float64]:
    """One or more finite numbers, apart by spaces or commas."""
    words = text(element, path).replace(",", " ").split()
    try:
        values = np.array(words, np.float64)
    except ValueError:
        values = np.empty(0)
    if values.size == 0 or not (np.abs(values) <= limit).all():
        raise ValueError(f"its {path.rpartition('/')[2]} does not hold usable numbers")
    return values


def number(element: Element, path: str, *, limit: float = 1e12) -> float:
    return float(numbers(element, path, limit=limit)[0])
