"""Whatever is done to a header, a scene is read or refused in one sentence."""

import json
import re
import shutil
from contextlib import suppress
from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from artex_scale.core.errors import ArtexError
from artex_scale.read.find import find_scenes
from tests.read.test_placing import with_world_file
from tests.read.test_polarimetry import polsarpro, terms
from tests.read.test_providers import CAPELLA, ICEYE
from tests.read.test_snap import band_info, write_dimap
from tests.support.scenes import opened, speckle, vrt, write

POWER = speckle()
NUMBERS = (POWER[0] * 1e4).astype("u2")
WORDS = [
    b"",
    b"0",
    b"-1",
    b"nan",
    b"inf",
    b"1e11",
    b"1e300",
    b"9" * 400,
    b"x",
    b"\xff",
    b"[{",
    b"<",
]
copies = count()


def dimap(folder):
    rows, cols = np.mgrid[0:71:35, 0:91:30].astype("f4")
    grids = {"latitude": 42 - rows / 1e3, "longitude": 15 + cols / 1e3, "incident_angle": 30 + cols}
    return write_dimap(folder, {"Sigma0_VV": ("intensity", POWER[0])}, grids=grids), "a.dim"


def geocoded_dimap(folder):
    return write_dimap(folder, {"Sigma0_VV": ("intensity", POWER[0])}), "a.dim"


def snap_tiff(folder):
    xml = f"<Dimap_Document>{band_info(0, 'Amplitude_HV', 'amplitude')}</Dimap_Document>"
    Image.fromarray(POWER[0, :4, :4]).save(folder / "a.tif", tiffinfo={65000: xml})
    return folder / "a.tif", "a.tif"


def big_tiff(folder):
    return write(folder / "a.tif", POWER[:, :2, :2], names=["VV", "VH"], bigtiff="yes"), "a.tif"


def iceye(folder):
    text = "<M><polarization>VV</polarization><calibration_factor>1e-8</calibration_factor></M>"
    (folder / f"{ICEYE}.xml").write_text(text)
    return write(folder / f"{ICEYE}.tif", NUMBERS), f"{ICEYE}.xml"


def capella(folder):
    document = {
        "collect": {"image": {"scale_factor": 1e-4}, "radar": {"transmit_polarization": "H"}}
    }
    (folder / f"{CAPELLA}_extended.json").write_text(json.dumps(document))
    return write(folder / f"{CAPELLA}.tif", NUMBERS), f"{CAPELLA}_extended.json"


def config(folder):
    return polsarpro(folder / "T3", terms("T3"), headers=False), "T3/config.txt"


def envi_header(folder):
    return polsarpro(folder / "T3", terms("T3")), "T3/T11.bin.hdr"


def projection(folder):
    with_world_file(folder / "a.tif")
    return folder / "a.tif", "a.prj"


def virtual(folder):
    write(folder / "x_VV.tif", POWER[0])
    return vrt(folder / "a.vrt", ["x_VV.tif"]), "a.vrt"


KINDS = [dimap, geocoded_dimap, snap_tiff, big_tiff, iceye, capella, config, envi_header]


@pytest.fixture(scope="module", params=[*KINDS, projection, virtual])
def sound(request, tmp_path_factory):
    """A folder, the scene in it, and the file to damage."""
    folder = tmp_path_factory.mktemp("sound")
    scene, header = request.param(folder)
    opened(scene)
    return folder, scene.relative_to(folder), header


@st.composite
def damage(draw):
    place, word = draw(st.integers(0, 10**6)), draw(st.sampled_from(WORDS))
    pattern = draw(st.sampled_from([rb"-?\d[\d.e-]*", rb"[A-Za-z_]+", rb"(?s).", rb"(?s).{1,9}"]))
    cut = draw(st.integers(0, 9)) == 0

    def spoil(content):
        matches = list(re.finditer(pattern, content))
        start, end = matches[place % len(matches)].span()
        if content.startswith(b"II"):  # a TIFF's offsets must stay where they are
            return content[:start] + word[: end - start].ljust(end - start, b"\x7f") + content[end:]
        return content[:start] + (b"" if cut else word + content[end:])

    return spoil


@settings(max_examples=40)
@given(damage())
def test_a_damaged_header_gives_a_scene_or_one_sentence(sound, spoil):
    folder, scene, header = sound
    copy = shutil.copytree(folder, folder.with_name(f"damaged-{next(copies)}"))
    (copy / header).write_bytes(spoil((copy / header).read_bytes()))
    with suppress(ArtexError):
        found = opened(*find_scenes(copy / scene))
        assert found.read_date(next(found.area.tiles(64))).ndim == 3
        assert found.grid.pixel_size is None or found.grid.pixel_size > 0
    shutil.rmtree(copy)
