import numpy as np
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS

from artex_scale.core.window import Window
from artex_scale.geo.georef import AffineGrid
from artex_scale.geo.grid import Grid
from artex_scale.geo.resample import resample

UTM = CRS.from_epsg(32633)


@given(st.integers(0, 359), st.sampled_from([0.3, 1, 7]), st.integers(0, 90), st.integers(0, 90))
def test_each_pixel_takes_the_value_under_its_centre(angle, scale, top, left):
    values = np.arange(300 * 200, dtype=np.int32).reshape(300, 200)
    place = Affine.translation(90.013, 140.027) * Affine.rotation(angle) * Affine.scale(scale)
    raster = Grid(values.shape, AffineGrid(Affine.identity(), UTM))
    scene, window = Grid((700, 150), AffineGrid(place, UTM)), Window(top, left, 650, 149)
    found = resample(lambda part: values[part.slices], raster, scene, window, np.int32(-1))

    rows, columns = np.mgrid[window.slices] + 0.5
    x, y = np.floor(np.array(scene.georef.to_world(columns, rows)) + 1e-6).astype(int)
    inside = (x >= 0) & (x < 200) & (y >= 0) & (y < 300)
    np.testing.assert_array_equal(found, np.where(inside, 200 * y + x, -1))
