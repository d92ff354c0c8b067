from itertools import chain

import numpy as np
import pytest
from numpy.testing import assert_allclose

from artex_scale.read.formats.containers import ProductFile, members_of
from artex_scale.read.sentinel1.annotation import read_geometry, read_swath
from tests.support.terrain import ASCENDING, DESCENDING, Pass, Site, space


def test_real_orbits_meet_their_geolocation_grids(data):
    folders = map(ProductFile.at, map(str, data.glob("products/*/*/annotation/*.xml")))
    zips = (members_of(str(path)).items() for path in data.glob("products/s1-pyrosar/*.zip"))
    members = [*folders, *(member for name, member in chain(*zips) if "annotation/s1" in name)]
    assert len(members) == 9
    for member in members:
        geometry, swath = read_geometry(member), read_swath(member)
        rows, cols, *place = np.array(geometry.georef.points).T
        line, pixel = swath.to_image(*place)
        assert abs(line + 0.5 - rows).max() < 0.01
        # The grid takes the nearest of the conversions that the image has between two of them.
        assert abs(pixel + 0.5 - cols).max() < (1.25 if geometry.time.year == 2015 else 0.6)
        time, slant_range = swath.orbit.closest_approach(space(*place))
        nearest = swath.conversion.times[abs(time[:, None] - swath.conversion.times).argmin(axis=1)]
        above_last_row = rows < rows.max()
        misses = swath.conversion.pixel(nearest, slant_range) + 0.5 - cols
        assert abs(misses[above_last_row]).max() < 0.03


@pytest.mark.parametrize("heading", [ASCENDING, DESCENDING])
@pytest.mark.parametrize("site", [Site(), Site(180, -17), Site(-40, 83)], ids=str)
def test_places_at_any_height_fall_where_the_simulation_has_them(tmp_path, site, heading):
    overpass = Pass(site, heading, (900, 900))
    product = overpass.write(tmp_path, np.ones((1, 2, 2)))
    swath = read_swath(ProductFile.at(str(next(product.glob("annotation/*.xml")))))
    random = np.random.default_rng(0)
    lon, lat = site.lon_lat(*random.uniform(-2000, 2000, (2, 50)))
    height = random.uniform(-400, 2000, 50)
    expected = overpass.see(space(lon, lat, height))[:2]
    assert_allclose(swath.to_image(lon, lat, height), expected, atol=0.01)
    back = swath.orbit.ground(*swath.orbit.closest_approach(space(lon, lat, height)), height)
    assert_allclose(space(*back, height), space(lon, lat, height), atol=0.01, rtol=0)
