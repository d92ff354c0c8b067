"""The style file that makes QGIS show a map with its class names and colours."""

from xml.etree import ElementTree

from artex_scale.core.legend import Legend, from_hex, to_hex
from artex_scale.storage.files import read_bytes
from artex_scale.storage.publish import Purpose

_LARGEST = 1 << 20


def style(legend: Legend) -> bytes:
    """The content of `x.qml`, which QGIS loads with `x.tif`."""
    root = ElementTree.Element("qgis", version="3.22", styleCategories="Symbology")
    pipe = ElementTree.SubElement(root, "pipe")
    renderer = ElementTree.SubElement(
        pipe, "rasterrenderer", type="paletted", band="1", opacity="1"
    )
    palette = ElementTree.SubElement(renderer, "colorPalette")
    for code, name, colour in zip(legend.codes, legend.names, legend.colours, strict=True):
        ElementTree.SubElement(
            palette, "paletteEntry", value=str(code), label=name, color=to_hex(colour), alpha="255"
        )
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)


def _is_unedited(location: str) -> bool:
    """Whether a file is exactly the style of the classes that it lists. QGIS saves far more."""
    content = read_bytes(location, _LARGEST)
    try:
        entries = [each.attrib for each in ElementTree.fromstring(content).iter("paletteEntry")]
        names = {int(entry["value"]): entry["label"] for entry in entries}
        colours = {int(entry["value"]): from_hex(entry["color"]) for entry in entries}
    except (ElementTree.ParseError, LookupError, ValueError):
        return False
    return content == style(Legend.of(names, colours))


STYLE = Purpose("a style", _is_unedited)
