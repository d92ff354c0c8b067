"""Small STAC catalogues, and validation with no network against the schemas in pystac."""

import json
from importlib.resources import files

import pystac
from pystac.validation import JsonSchemaSTACValidator


def validated(path):
    """A catalogue's items by id, once it and they have passed, extensions included."""
    validator = JsonSchemaSTACValidator(allow_list=[])
    for name in ("projection", "classification"):
        schema = json.loads(
            (files("pystac.extensions") / f"json-schema/{name}/v2.0.0.json").read_text()
        )
        validator.schema_cache[schema["$id"].rstrip("#")] = schema
    catalogue = pystac.Catalog.from_file(path)
    items = {item.id: item for item in catalogue.get_items(recursive=True)}
    for each in (catalogue, *items.values()):
        each.validate(validator)
    return items


def item(name, time, bbox, **assets):
    return {
        "type": "Feature",
        "id": name,
        "collection": "sentinel-1-rtc",
        "bbox": bbox,
        "properties": {"datetime": time},
        "assets": {key: {"href": href, "type": "image/tiff"} for key, href in assets.items()},
    }


def write_catalogue(folder, items):
    """`catalog.json` with its items in a child, which links back to it as careless ones do."""
    (folder / "items").mkdir()
    links = [{"rel": "child", "href": "../catalog.json"}]
    for number, each in enumerate(items):
        name = each["id"] if each["id"].isalpha() else number
        (folder / f"items/{name}.json").write_text(json.dumps(each))
        links.append({"rel": "item", "href": f"./{name}.json"})
    (folder / "items/collection.json").write_text(
        json.dumps({"type": "Collection", "links": links})
    )
    child = {"rel": "child", "href": "items/collection.json"}
    (folder / "catalog.json").write_text(json.dumps({"type": "Catalog", "links": [child]}))
    return str(folder / "catalog.json")
