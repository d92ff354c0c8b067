"""Sentinel-1 products of made-up terrain, and DEMs of it. Nothing here uses the correction's code.

The satellite flies a circle, so its zero-Doppler time is an angle. The image is made forwards: the
ground is cut into small facets, and each throws its echo onto the four pixels round its place.
"""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
import pytest
import rasterio
from affine import Affine
from pyproj import Geod, Proj, Transformer
from scipy.optimize import fsolve

from artex_scale.geo.georef import AffineGrid, Unreferenced
from tests.support.http import serve
from tests.support.scenes import write
from tests.support.sentinel1 import tags

BETA_GAIN, NOISE = 2000, 4000  # in digital numbers, and their squares
ORBIT_RADIUS, ORBIT_RATE = 7_070_000, 1.06e-3  # metres, and radians a second
ASCENDING, DESCENDING = -12, 192  # headings

_TO_SPACE = Transformer.from_crs(4979, 4978, always_xy=True)


def space(lon, lat, height):
    return np.stack(_TO_SPACE.transform(*np.broadcast_arrays(lon, lat, height)), axis=-1)


def unit(vector):
    return vector / np.linalg.norm(vector, axis=-1, keepdims=True)


@dataclass(frozen=True)
class Site:
    """A place, with metres east and north of it as coordinates."""

    lon: float = 15.01
    lat: float = 41.993

    @cached_property
    def _projection(self):
        return Proj(proj="stere", lon_0=self.lon, lat_0=self.lat, ellps="WGS84")

    def lon_lat(self, east, north):
        return self._projection(east, north, inverse=True)

    def metres(self, lon, lat):
        return self._projection(lon, lat)

    def pixel_centres(self, grid):
        """The metres east and north of each pixel of a scene or a map."""
        rows, cols = np.indices(grid.shape) + 0.5
        return self.metres(*grid.georef.to_world(cols, rows, "EPSG:4326"))


def level(height):
    return lambda east, north: np.full(np.shape(east), float(height))


def hills(rise=120, wavelength=1800, base=300):
    """Terrain whose steepest slope has a tangent of 2π × rise ÷ wavelength."""
    k = 2 * np.pi / wavelength
    return lambda east, north: base + rise * np.sin(k * east + 1) * np.cos(0.7 * k * north)


@dataclass(frozen=True)
class Pass:
    """An image whose middle shows `site`, if that lies at `height` above the ellipsoid."""

    site: Site = Site()
    heading: float = DESCENDING
    shape: tuple = (160, 200)
    height: float = 300
    mode: str = "IW"
    spacing: float = 10
    #: Metres from the track to the site, which sets the incidence: 39° by default.
    offset: float = 500_000
    start: datetime = datetime(2025, 3, 1, 5, 11, 22)

    @cached_property
    def _axes(self):
        """Towards the satellite at mid-image, and the way that it flies."""
        lon, lat, _ = Geod(ellps="WGS84").fwd(
            self.site.lon, self.site.lat, self.heading - 90, self.offset
        )
        up = unit(space(lon, lat, 0))
        return up, unit(np.cross(up, self._centre))

    @cached_property
    def _centre(self):
        return space(self.site.lon, self.site.lat, self.height)

    @cached_property
    def interval(self):
        return self.spacing / (ORBIT_RATE * self._centre @ self._axes[0])

    def state(self, seconds):
        """Position and velocity, at seconds after the first line."""
        angle = ORBIT_RATE * (np.asarray(seconds)[..., None] - self.shape[0] / 2 * self.interval)
        up, ahead = self._axes
        position = ORBIT_RADIUS * (np.cos(angle) * up + np.sin(angle) * ahead)
        return position, ORBIT_RADIUS * ORBIT_RATE * (np.cos(angle) * ahead - np.sin(angle) * up)

    @cached_property
    def _mid_swath(self):
        """Its slant range, and the metres of ground for each of that."""
        sight = self._centre - ORBIT_RADIUS * self._axes[0]
        return np.linalg.norm(sight), 1 / np.linalg.norm(np.cross(unit(sight), unit(self._centre)))

    def ground_terms(self, seconds):
        """Ground range as a polynomial of the range past mid-swath. It drifts, as real ones do."""
        return [self.shape[1] / 2 * self.spacing + 60 * seconds, self._mid_swath[1], -1.5e-6]

    def see(self, places):
        """The lines and pixels of places in space, and the unit vectors back to the satellite."""
        up, ahead = self._axes
        seconds = np.arctan2(places @ ahead, places @ up) / ORBIT_RATE
        seconds += self.shape[0] / 2 * self.interval
        back = self.state(seconds)[0] - places
        past = np.linalg.norm(back, axis=-1) - self._mid_swath[0]
        a, b, c = self.ground_terms(seconds)
        line = (seconds - past / 299_792_458) / self.interval
        return line, (a + b * past + c * past**2) / self.spacing, unit(back)

    def find(self, line, pixel, terrain):
        """The longitude, latitude and height that a pixel shows."""

        def place(metres):
            return *self.site.lon_lat(*metres), float(terrain(*metres))

        def miss(kilometres):
            return np.subtract(self.see(space(*place((kilometres - 50) * 1000)))[:2], (line, pixel))

        return place((fsolve(miss, [50, 50], full_output=True, xtol=1e-10)[0] - 50) * 1000)

    def incidence(self, lon, lat):
        back = self.see(space(lon, lat, self.height))[2]
        return np.degrees(np.arccos((back * (space(lon, lat, 1) - space(lon, lat, 0))).sum(-1)))

    def image(self, terrain, gamma0, *, facets=3, reach=600):
        """β⁰ as `(bands, lines, pixels)`, of ground whose γ⁰ is `gamma0(east, north)`.

        `reach` is the most metres by which the terrain moves anything.
        """
        step, turn = self.spacing / facets * 0.97, np.radians(self.heading)
        half = np.array(self.shape) * self.spacing / 2 + (8 * self.spacing, reach)
        along, away = np.meshgrid(*(np.arange(-h, h, step) for h in half), indexing="ij")
        east = along * np.sin(turn) + away * np.cos(turn)
        north = along * np.cos(turn) - away * np.sin(turn)
        places = space(*self.site.lon_lat(east, north), terrain(east, north))
        line, pixel, back = self.see(places)
        normals = np.cross(np.gradient(places, axis=1), np.gradient(places, axis=0))
        lit = np.maximum((normals * back).sum(-1), 0)
        steepness = (back * unit(places + back * self._mid_swath[0])).sum(-1)
        lit[steepness > np.minimum.accumulate(steepness, axis=1)] = 0  # behind nearer ground

        height, width = self.shape
        _, b, c = self.ground_terms(0)
        past = (np.arange(width) - width / 2) * self.spacing / b
        echoes = np.reshape(gamma0(east, north) * lit, (-1, lit.size))
        image = np.zeros((len(echoes), height * width))
        for row in (np.floor(line), np.floor(line) + 1):
            for col in (np.floor(pixel), np.floor(pixel) + 1):
                share = ((1 - abs(line - row)) * (1 - abs(pixel - col))).ravel()
                inside = ((row >= 0) & (row < height) & (col >= 0) & (col < width)).ravel()
                index = (row * width + col).ravel()[inside].astype(int)
                for plane, echo in zip(image, echoes, strict=True):
                    plane += np.bincount(index, (echo * share)[inside], height * width)
        return image.reshape(-1, height, width) * (b + 2 * c * past) / self.spacing**2

    def write(self, folder, beta0, terrain=None, *, zipped=False):
        """A SAFE folder or its zip. The control points lie on `terrain`, or else at `height`."""
        name = f"S1C_{self.mode}_GRDH_1SDV_{self.start:%Y%m%dT%H%M%S}_{self.heading % 360:03.0f}"
        root = folder / f"{name}.SAFE"
        (root / "annotation/calibration").mkdir(parents=True)
        texts = {
            "annotation/{}.xml": tags(product=self._annotation(terrain or level(self.height))),
            "annotation/calibration/calibration-{}.xml": tags(calibration=self._calibration()),
            "annotation/calibration/noise-{}.xml": tags(noise=self._noise()),
        }
        for band, plane in zip(["vv", "vh"], beta0, strict=False):
            stem = f"s1c-{self.mode.lower()}-grd-{band}-001"
            for form, text in texts.items():
                (root / form.format(stem)).write_text(text)
            numbers = np.nan_to_num(np.sqrt(plane * BETA_GAIN**2 + NOISE)).round().clip(0, 65535)
            write(root / f"measurement/{stem}.tiff", numbers.astype(np.uint16), Unreferenced())
        (root / "manifest.safe").write_text(
            '<XFDU><software name="Sentinel-1 IPF" version="003.90"/>'
            + tags(productType="GRD", relativeOrbitNumber=round(self.heading % 175) + 1)
            + tags(
                **{"pass": "ASCENDING" if np.cos(np.radians(self.heading)) > 0 else "DESCENDING"}
            )
            + "</XFDU>"
        )
        if not zipped:
            return root
        shutil.make_archive(folder / name, "zip", folder, root.name)
        shutil.rmtree(root)
        return folder / f"{name}.zip"

    def _time(self, seconds):
        return (self.start + timedelta(seconds=float(seconds))).isoformat(timespec="microseconds")

    def _annotation(self, terrain):
        def vector(values):
            return tags(**dict(zip("xyz", values, strict=True)))

        orbit = ""
        for seconds in range(-60, 90, 10):
            position, velocity = map(vector, self.state(seconds))
            orbit += tags(
                orbit=tags(time=self._time(seconds), position=position, velocity=velocity)
            )
        conversions, middle = "", self._mid_swath[0]
        for seconds in np.arange(-0.9, self.shape[0] * self.interval + 1):
            terms = self.ground_terms(seconds)
            past = np.linspace(-1, 1, 99) * (self.shape[1] * self.spacing + 5000)
            ground = np.polynomial.polynomial.polyval(past, terms)
            inverse = np.polynomial.Polynomial.fit(ground, middle + past, 6).convert().coef
            record = tags(azimuthTime=self._time(seconds), sr0=middle, srgrCoefficients=terms)
            conversions += tags(coordinateConversion=record + tags(gr0=0, grsrCoefficients=inverse))
        points = ""
        for line in np.linspace(0, self.shape[0] - 1, 3).round():
            for pixel in np.linspace(0, self.shape[1] - 1, 4).round():
                lon, lat, height = self.find(line, pixel, terrain)
                place = tags(line=line, pixel=pixel, latitude=lat, longitude=lon, height=height)
                angle = tags(incidenceAngle=self.incidence(lon, lat))
                points += tags(geolocationGridPoint=place + angle)
        return tags(
            adsHeader=tags(mode=self.mode, startTime=self._time(0)),
            orbitList=orbit,
            imageInformation=tags(
                productFirstLineUtcTime=self._time(0),
                rangePixelSpacing=self.spacing,
                azimuthTimeInterval=self.interval,
                numberOfSamples=self.shape[1],
                numberOfLines=self.shape[0],
            ),
            geolocationGrid=points,
            coordinateConversionList=conversions,
        )

    def _vectors(self, tag, **tables):
        ends = {name: [value, value] for name, value in tables.items()}
        return tags(**{tag: tags(line=0, pixel=[0, self.shape[1] - 1], **ends)})

    def _calibration(self):
        angle = np.radians(self.incidence(self.site.lon, self.site.lat))
        sigma, gamma = BETA_GAIN / np.sqrt([np.sin(angle), np.tan(angle)])
        return self._vectors(
            "calibrationVector", sigmaNought=sigma, betaNought=BETA_GAIN, gamma=gamma
        )

    def _noise(self):
        return self._vectors("noiseRangeVector", noiseRangeLut=NOISE)


def field_classes(east, north):
    """Slanting fields of 400 by 550 m, in the classes 1 to 3."""
    across, along = np.floor((0.9 * east + 0.4 * north) / 400), np.floor((north - 0.3 * east) / 550)
    return ((across * across + 2 * along + across * along * 5 + across) % 3).astype(int) + 1


def write_fields(folder, overpass, terrain, *, seed, zipped=False, **simulating):
    """A product of fields whose γ⁰ is -14, -10 and -6 dB, with the speckle of 4.4 looks."""
    beta0 = overpass.image(
        terrain, lambda *at: 10 ** (0.4 * field_classes(*at) - 1.8), **simulating
    )
    beta0 *= np.random.default_rng(seed).gamma(4.4, 1 / 4.4, beta0.shape)
    return overpass.write(folder, beta0, terrain, zipped=zipped)


def write_dem(path, terrain, site=Site(), *, reach=3000, seconds=1, crs="EPSG:4979", **profile):
    """`terrain` within `reach` metres of a site, in degrees. By default it is on the ellipsoid."""
    size = seconds / 3600
    rows = int(reach / 111_000 / size) + 1
    cols = int(rows / np.cos(np.radians(site.lat))) + 1
    west, north = (
        (np.round(site.lon / size) - cols) * size,
        (np.round(site.lat / size) + rows) * size,
    )
    transform = Affine(size, 0, west, 0, -size, north)
    return write_heights(path, terrain, site, (2 * rows, 2 * cols), transform, crs, **profile)


def write_heights(path, terrain, site, shape, transform, crs, **profile):
    rows, cols = np.indices(shape) + 0.5
    lon, lat = Transformer.from_crs(crs, 4326, always_xy=True).transform(
        *AffineGrid(transform).to_world(cols, rows)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    profile = {"driver": "GTiff", "dtype": "float32", "crs": crs, "transform": transform} | profile
    with rasterio.open(path, "w", width=shape[1], height=shape[0], count=1, **profile) as raster:
        raster.write(terrain(*site.metres(lon, lat)).astype(profile["dtype"]), 1)
    return path


def write_copernicus_tile(folder, terrain, site, west, south, *, metres=30, shape=(120, 120)):
    """A tile under its public name. Real ones have 3,600 rows, or 1,200 at 90 m."""
    place = (
        f"{'N' if south >= 0 else 'S'}{abs(south):02}_00_{'E' if west >= 0 else 'W'}{abs(west):03}"
    )
    name = f"Copernicus_DSM_COG_{10 if metres == 30 else 30}_{place}_00_DEM"
    down, across = 1 / shape[0], 1 / shape[1]
    transform = Affine(across, 0, west - across / 2, 0, -down, south + 1 + down / 2)
    path = folder / name / f"{name}.tif"
    return write_heights(path, terrain, site, shape, transform, "EPSG:4326", compress="zstd")


@contextmanager
def copernicus(folder):
    """Make `--dem copernicus` fetch from `folder`/tiles into `folder`/cache. Yields the server.

    With no tiles there, everywhere is at sea level.
    """
    (folder / "tiles").mkdir(parents=True, exist_ok=True)
    with serve(folder / "tiles") as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARTEX_COPERNICUS_URL", server.url)
        patch.setenv("ARTEX_DEM_CACHE", str(folder / "cache"))
        yield server
