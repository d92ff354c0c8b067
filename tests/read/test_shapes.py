import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import shapely

from artex_scale.core.window import Window
from artex_scale.read.formats.shapes import PlacedShapes, read_shapes


def test_threads_that_burn_shapes_neither_warn_nor_change_the_filters():
    first, interval = np.arange(1), sys.getswitchinterval()
    placed = PlacedShapes(first, shapely.STRtree([shapely.box(0, 0, 5, 5)]))
    with warnings.catch_warnings(action="error"), ThreadPoolExecutor(4) as threads:
        before = list(warnings.filters)
        sys.setswitchinterval(1e-5)
        try:
            burnt = list(threads.map(placed.burn, [first] * 300, [Window(0, 0, 8, 8)] * 300))
        finally:
            sys.setswitchinterval(interval)
        assert warnings.filters == before
    assert all((numbers == 0).sum() == 25 for numbers in burnt)


def test_a_table_may_hold_a_polygon_of_many_corners(tmp_path):
    polygon = shapely.Point(15, 42).buffer(1, quad_segs=2000)
    (tmp_path / "a.csv").write_text(f'class,WKT\nsea,"{polygon.wkt}"\n')
    assert read_shapes(tmp_path / "a.csv").geometries[0].equals_exact(polygon, 1e-9)
