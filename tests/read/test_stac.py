import json
from urllib.parse import parse_qsl, urlsplit

import pystac
import pytest
from pystac_client import ItemSearch
from pystac_client.stac_api_io import StacApiIO

from artex_scale.core.errors import ArtexError
from artex_scale.read import Stack, open_scene
from artex_scale.read.find import find_scenes
from artex_scale.read.stac import Search
from artex_scale.simulate import simulate
from tests.support.http import serve
from tests.support.stac import item, write_catalogue

ITEMS = [
    item("june", "2024-06-30T23:00:00Z", [10, 40, 11, 41], vh="../june/a.tif", vv="../june/b.tif"),
    item("may", "2024-05-02T05:00:00Z", [179, 0, -179, 1], vv="../may.tif", thumbnail="../x.png"),
    item("july", "2024-07-01T05:00:00Z", [10, 40, 11, 41], data="../july.tif", mask="../m.tif"),
]


@pytest.fixture
def api(tmp_path):
    """Gives all items, one a page, whatever is asked: the client must not rely on its filters."""
    with serve(tmp_path, query="key=secret") as server:
        pages = ["search", "second", "third"]
        for number, page in enumerate(pages):
            links = [
                {"rel": "next", "href": f"{server.url}/{to}"} for to in pages[number + 1 :][:1]
            ]
            (tmp_path / page).write_text(json.dumps({"features": [ITEMS[number]], "links": links}))
        yield server


def names(spec):
    return [scene.name for scene in find_scenes(spec)]


def test_a_catalogue_gives_each_items_polarisations_in_order_of_time(tmp_path):
    assert find_scenes(write_catalogue(tmp_path, ITEMS)) == [
        Stack("may", (f"{tmp_path}/may.tif",), ("VV",), "2024-05-02T05:00:00Z"),
        Stack(
            "june",
            (f"{tmp_path}/june/b.tif", f"{tmp_path}/june/a.tif"),
            ("VV", "VH"),
            "2024-06-30T23:00:00Z",
        ),
        Stack("july", (f"{tmp_path}/july.tif",), (), "2024-07-01T05:00:00Z"),
    ]
    assert names(f"{tmp_path}/items/ju*.json") == ["july", "june"]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"datetime": "2024-05/2024-06"}, ["may", "june"]),
        ({"datetime": "2024-06-30"}, ["june"]),
        ({"datetime": "2024-07-01T00:30:00+02:00/2024-07-01T03:00:00+02:00"}, ["june"]),
        ({"datetime": "2024-06-01/.."}, ["june", "july"]),
        ({"bbox": [-179.5, 0, -170, 5]}, ["may"]),
        ({"bbox": [0, 0, 20, 50], "limit": 1}, ["june"]),
        ({"properties": {"datetime": "2024-07-01T05:00:00Z"}}, ["july"]),
    ],
)
def test_a_static_catalogue_is_searched_like_an_api(tmp_path, filters, expected):
    assert names(Search(write_catalogue(tmp_path, ITEMS), **filters)) == expected


def test_an_api_is_asked_for_the_area_and_dates_page_by_page(api):
    url = f"{api.url}/search?bbox=0,0,20,50&key=secret&datetime=2024-06/2024-07"
    assert names(url) == ["june", "july"]
    asked = dict(parse_qsl(urlsplit(api.requests[0]).query))
    assert asked["bbox"] == "0.0,0.0,20.0,50.0"
    assert asked["datetime"] == "2024-06-01T00:00:00Z/2024-07-31T23:59:59Z"


def test_a_search_by_id_needs_no_area(api):
    assert names(f"{api.url}/search?ids=may,july&key=secret") == ["may", "july"]


def test_an_items_time_may_have_any_offset(tmp_path):
    late = item("late", "2024-07-01T01:00:00+02:00", [0, 0, 1, 1], vv="a.tif")
    (found,) = find_scenes(Search(write_catalogue(tmp_path, [late]), datetime="2024-06"))
    assert found.time == "2024-06-30T23:00:00Z"
    with pytest.raises(ArtexError, match="datetime is 'June'"):
        find_scenes(Search(f"{tmp_path}/catalog.json", datetime="June"))


def test_pystacs_objects_are_scenes(tmp_path):
    core = {"stac_version": "1.1.0", "geometry": None, "links": []}
    items = [pystac.Item.from_dict(each | core) for each in ITEMS]
    for each in items:
        each.set_self_href(f"{tmp_path}/items/{each.id}.json")
    expected = find_scenes(write_catalogue(tmp_path, ITEMS))
    assert find_scenes(pystac.ItemCollection(items)) == expected
    assert find_scenes([items[1], items[0].to_dict(), items[2]]) == expected


def test_a_search_of_pystac_clients_is_run(api):
    io = StacApiIO(parameters={"key": "secret"})
    assert len(find_scenes(ItemSearch(f"{api.url}/search", method="GET", stac_io=io))) == 3
    with pytest.raises(ArtexError, match="403"):
        find_scenes(ItemSearch(f"{api.url}/search", method="GET", stac_io=StacApiIO()))


def test_links_and_locations_may_be_urls_of_files(tmp_path):
    (folder := tmp_path / "site #1").mkdir()
    escaped = item("x", "2024-05-02T05:00:00Z", [0, 0, 1, 1], vv="../a%20b%23.tif")
    write_catalogue(folder, [escaped])
    (found,) = find_scenes((folder / "catalog.json").as_uri())
    assert found.files == (f"{folder}/a b#.tif",)
    assert find_scenes((folder / "a b#.tif").as_uri()) == [f"{folder}/a b#.tif"]


def test_a_refused_search_does_not_show_its_key(api):
    with pytest.raises(ArtexError, match="403") as error:
        find_scenes(Search(f"{api.url}?key=mistyped", limit=5))
    assert "mistyped" not in str(error.value)


def test_files_on_a_signed_server_win_over_their_item(tmp_path):
    simulation = simulate((64, 80), seed=0)
    simulation.write_scene(tmp_path / "x_HH.tif")
    wrong = item("../x", "2024-05-02T05:00:00Z", [0, 0, 1, 1], vv="../x_HH.tif")
    wrong["properties"] |= {"proj:epsg": 4326, "proj:shape": [9, 9], "sar:polarizations": ["VV"]}
    write_catalogue(tmp_path, [wrong])

    with serve(tmp_path, query="sig=se%2Bcr+et") as server:
        (source,) = find_scenes(f"{server.url}/catalog.json?sig=se%2Bcr+et")
        scene = open_scene(source)
    assert (scene.shape, scene.georef) == ((64, 80), simulation.georef)
    assert (source.name, source.bands) == ("_._x", ("HH",))
    assert "sig" not in scene.source


@pytest.mark.parametrize("start", ["//", " //", "/\t/"])
def test_a_signature_goes_to_no_other_server(tmp_path, start):
    elsewhere = item("x", "2024-05-02T05:00:00Z", [0, 0, 1, 1], vv=f"{start}127.0.0.1:9/x.tif")
    (tmp_path / "x.json").write_text(json.dumps(elsewhere))
    with serve(tmp_path, query="sig=secret") as server:
        (source,) = find_scenes(f"{server.url}/x.json?sig=secret")
    assert source.files == ("http://127.0.0.1:9/x.tif",)


def test_a_choice_of_assets_is_put_to_the_user(tmp_path):
    both = item("x", "2024-05-02T05:00:00Z", [0, 0, 1, 1], gamma0_vv="g.tif", sigma0_vv="s.tif")
    catalogue = write_catalogue(tmp_path, [both])
    with pytest.raises(ArtexError, match="gamma0_vv, sigma0_vv"):
        find_scenes(catalogue)
    assert find_scenes(Search(catalogue, assets=["sigma0_vv"]))[0].files[0].endswith("s.tif")


@pytest.mark.parametrize("content", ["{", "[]", "{}", json.dumps({"type": "Feature"})])
def test_json_that_is_no_stac_is_refused(tmp_path, content):
    (tmp_path / "x.json").write_text(content)
    with pytest.raises(ArtexError, match=r"x\.json is not"):
        find_scenes(tmp_path / "x.json")


def test_real_items_lead_to_the_manifest_or_to_gamma0(data):
    scenes = find_scenes(f"{data}/products/s1-stac-items/**/*.json")
    assert [[file.rpartition("/")[2] for file in scene.files] for scene in scenes] == [
        *[["manifest.safe"]] * 2,
        *[["Gamma0_VV.tif", "Gamma0_VH.tif"]] * 2,
    ]


def test_a_next_link_that_holds_the_search_is_followed_as_it_is_until_it_repeats(tmp_path, caplog):
    with serve(tmp_path) as server:
        links = [{"rel": "next", "href": f"{server.url}/search?intersects=x&limit=5&token=a"}]
        (tmp_path / "search").write_text(json.dumps({"features": ITEMS, "links": links}))
        found = names(f"{server.url}/search?collections=ALIAS.v1&intersects=x&limit=5")
        assert [request.count("intersects") for request in server.requests] == [1, 1]
    assert found == ["may", "june", "july"]
    assert "repeats a page" in caplog.text


def test_an_item_with_a_range_is_of_all_of_it(tmp_path):
    mosaic = item("year", "2020-01-01T00:00:00Z", [10, 40, 11, 41], hh="a.tif")
    mosaic["properties"] |= {"start_datetime": "2020-01-01", "end_datetime": "2020-12-31"}
    assert names(Search(write_catalogue(tmp_path, [mosaic]), datetime="2020-06")) == ["year"]


def test_a_providers_side_files_are_no_choice():
    files = {kind: f"https://x.example/ICEYE_X11_SLF_{kind}.tif" for kind in ("SLC", "GRD", "CSI")}
    (scene,) = find_scenes(item("a", "2024-06-12T17:43:39Z", None, **files))
    assert scene.files == (files["GRD"],)
