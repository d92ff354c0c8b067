"""Damaged annotation gives usable numbers or the product's own error, in bounded memory."""

import re
import shutil
import tracemalloc
import zipfile
from contextlib import contextmanager, suppress
from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from artex_scale.core.errors import ArtexError
from artex_scale.core.window import Window
from tests.support.scenes import opened, read
from tests.support.sentinel1 import digital_numbers, write_safe
from tests.support.terrain import Pass, hills, write_dem

NUMBERS = digital_numbers()[:1]
FILES = ["manifest.safe", "annotation/*.xml", "*/*/calibration-*", "*/*/noise-*"]
WORDS = [b"", b"0", b"-1", b"nan", b"inf", b"1e11", b"1e300", b"9" * 400, b"x", b"\xff", b"1 2"]

places = st.integers(0, 10**6)
copies = count()


def edit_match(pattern, replace):
    def edit(place, word):
        def apply(content):
            matches = list(re.finditer(pattern, content)) or [re.match(b"", content)]
            match = matches[place % len(matches)]
            return content[: match.start()] + replace(match[0], word) + content[match.end() :]

        return apply

    return st.builds(edit, places, st.sampled_from(WORDS))


edits = st.one_of(
    edit_match(rb"-?[\d.]+", lambda _, word: word),
    edit_match(rb"(?<=>)[^<]+", lambda _, word: word),
    edit_match(rb"<(\w+)>[^<]*</\1>", lambda *_: b""),
    edit_match(rb"<(\w+(?:Vector|Point))>.*?</\1>", lambda element, word: element * len(word)),
    edit_match(rb"(?s).", lambda _, word: word),
    places.map(lambda place: lambda content: content[: place % (len(content) + 1)]),
)


@contextmanager
def memory_under(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes << 20
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module", params=[3.9, 2.36])
def product(request, tmp_path_factory):
    path = write_safe(tmp_path_factory.mktemp("sound"), NUMBERS, processor=request.param)
    read(path)  # so that loading the kernels is not counted
    return path


@pytest.mark.parametrize("files", FILES)
@settings(max_examples=60)
@given(damage=st.lists(edits, min_size=1, max_size=3))
def test_seeded_damage(product, files, damage):
    copy = shutil.copytree(product, product.with_name(f"{next(copies)}.SAFE"))
    file = next(copy.glob(files))
    for edit in damage:
        file.write_bytes(edit(file.read_bytes()))
    with memory_under(20), suppress(ArtexError):
        scene = opened(copy, layers="incidence")
        planes = scene.read_date(scene.area)
        assert not np.isinf(planes).any()
        assert not (planes[0] < 0).any()
        scene.georef.pixel_size(scene.shape)
    shutil.rmtree(copy)


@pytest.fixture(scope="module")
def with_orbit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orbit")
    path = Pass(shape=(40, 50)).write(folder, np.full((1, 40, 50), 0.1), hills())
    read(path, dem=write_dem(folder / "dem.tif", hills()), layers="slope")
    return path


@pytest.mark.parametrize(
    "part", ["orbitList", "imageInformation", "geolocationGrid", "coordinateConversionList"]
)
@settings(max_examples=40)
@given(damage=st.lists(edits, min_size=1, max_size=2))
def test_seeded_damage_to_the_geometry(with_orbit, part, damage):
    copy = shutil.copytree(with_orbit, with_orbit.with_name(f"{next(copies)}.SAFE"))
    file = next(copy.glob("annotation/*.xml"))
    before, inside, after = re.split(rf"(<{part}>.*</{part}>)".encode(), file.read_bytes())
    for edit in damage:
        inside = edit(inside)
    file.write_bytes(before + inside + after)
    for dem in (None, with_orbit.with_name("dem.tif")):
        with memory_under(100), suppress(ArtexError):
            scene = opened(copy, dem=dem)
            planes = scene.read_date(scene.area.intersection(Window(0, 0, 400, 400)))
            assert not np.isinf(planes).any()
            assert not (planes < 0).any()
    shutil.rmtree(copy)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'<!DOCTYPE a [<!ENTITY b "c">]><noise>&b;</noise>', "document type"),
        (b"<a>" * 600_000, "500,000 tags"),
        (b"<noise>" + b"<noiseRangeVector/>" * 2001 + b"</noise>", "1 to 2,000"),
        (b"<noise>" + b"<a>" * 200_000 + b"</a>" * 200_000 + b"</noise>", "1 to 2,000"),
    ],
    ids=["entities", "tags", "vectors", "depth"],
)
def test_limits(tmp_path, content, cause):
    path = write_safe(tmp_path, NUMBERS)
    next(path.glob("*/*/noise-*")).write_bytes(content)
    with memory_under(100), pytest.raises(ArtexError, match=f"noise-.* is damaged.*{cause}"):
        opened(path)


def test_a_manifest_that_inflates_without_end_is_not_read_to_its_end(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("a.SAFE/manifest.safe", "w") as file,
    ):
        for _ in range(200):
            file.write(b" " * (1 << 20))
    with memory_under(60), pytest.raises(ArtexError, match="over the limit of 16 MB"):
        opened(tmp_path / "a.zip")


@settings(max_examples=60)
@given(place=places, value=st.integers(1, 255))
def test_seeded_damage_to_a_zip(product, place, value):
    path = product.with_name(f"{next(copies)}.zip")
    shutil.make_archive(path.with_suffix(""), "zip", product.parent, product.name)
    content = bytearray(path.read_bytes())
    content[-1 - place % 6000] ^= value  # in and before the table of contents
    path.write_bytes(content)
    with memory_under(20), suppress(ArtexError):
        assert np.array_equal(read(path), read(product))
    path.unlink()
