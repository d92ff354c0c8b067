"""Small Sentinel-1 GRD products, whose tables are formulas that a test can evaluate."""

import shutil

import numpy as np

from artex_scale.geo.georef import Unreferenced
from tests.support.scenes import write

SHAPE = HEIGHT, WIDTH = 120, 200
NAME = "S1C_IW_GRDH_1SDV_20250301T051122_20250301T051147_001234_0021AB_5371"
SWATHS = [(0, 69, 1.0), (70, 139, 1.2), (140, WIDTH - 1, 0.8)]


def gain(rows, cols):
    return 660 - 0.5 * cols + 0.05 * rows


def range_noise(rows, cols):
    return 2000 - 4.0 * cols + rows + 0.01 * rows * cols


def azimuth_noise(rows, cols):
    return np.select([cols <= last for _, last, _ in SWATHS], [g for *_, g in SWATHS]) + rows / 600


def incidence(rows, cols):
    return 30 + 0.08 * cols + 0.001 * rows


def lon_lat(rows, cols):
    return 15 + 1.2e-4 * cols - 2e-5 * rows, 42 - 9e-5 * rows - 1.5e-5 * cols


def sigma0(numbers, *, old=False):
    rows, cols = np.indices(SHAPE)
    noise = range_noise(rows, cols) * (1 if old else azimuth_noise(rows, cols))
    return (numbers.astype(float) ** 2 - noise) / gain(rows, cols) ** 2


def digital_numbers(seed=0):
    return np.random.default_rng(seed).integers(80, 400, (2, *SHAPE)).astype(np.uint16)


def tags(**contents):
    def spelt(value):
        return value if isinstance(value, str) else " ".join(map(str, np.ravel(value)))

    return "".join(f"<{tag}>{spelt(value)}</{tag}>" for tag, value in contents.items())


def _vectors(tag, **tables):
    found = []
    for number, line in enumerate([-10, 30, 80, 130]):
        cols = np.r_[0, np.arange(7 + number, WIDTH - 1, 40), WIDTH - 1]  # as uneven as in EW
        values = {name: table(line, cols) for name, table in tables.items()}
        found.append(tags(**{tag: tags(line=line, pixel=cols, **values)}))
    return tags(**{f"{tag}List": "".join(found)})


def _annotation(mode, denoised):
    points = ""
    for row in (0, 60, HEIGHT - 1):
        for col in (0, 50, 100, 150, WIDTH - 1):
            lon, lat = lon_lat(row, col)
            place = tags(line=row, pixel=col, latitude=lat, longitude=lon, height=12)
            points += tags(geolocationGridPoint=place + tags(incidenceAngle=incidence(row, col)))
    image = tags(numberOfSamples=WIDTH, numberOfLines=HEIGHT)
    return tags(
        adsHeader=tags(mode=mode, startTime="2025-03-01T05:11:22.594441"),
        imageAnnotation=image + tags(thermalNoiseCorrectionPerformed=str(denoised).lower()),
        geolocationGrid=points,
    )


def _noise(processor, mode):
    if processor < 2.9:
        scale = 1 if processor >= 2.5 else 1 / (75088.7 * 474**2)
        return _vectors("noiseVector", noiseLut=lambda *place: range_noise(*place) * scale)
    lines = np.array([0, 50, HEIGHT - 1])
    blocks = [
        tags(firstAzimuthLine=0, lastAzimuthLine=HEIGHT - 1, firstRangeSample=first)
        + tags(lastRangeSample=last, line=lines, noiseAzimuthLut=level + lines / 600)
        for first, last, level in (SWATHS if mode in ("IW", "EW") else [])
    ]
    azimuth = tags(noiseAzimuthVectorList="".join(tags(noiseAzimuthVector=b) for b in blocks))
    return _vectors("noiseRangeVector", noiseRangeLut=range_noise) + azimuth


def write_safe(
    folder, numbers, *, layout="safe", processor=3.9, mode="IW", denoised=False, kind="GRD"
):
    """`layout` is safe, zip, cog or aws. The numbers are VV, then VH."""
    root = folder / {"cog": f"{NAME}_COG.SAFE", "aws": NAME}.get(layout, f"{NAME}.SAFE")
    (root / "annotation/calibration").mkdir(parents=True)
    calibration = _vectors("calibrationVector", sigmaNought=gain, dn=lambda _, c: 474 + 0 * c)
    texts = {
        "annotation/{}.xml": tags(product=_annotation(mode, denoised)),
        "annotation/calibration/calibration-{}.xml": tags(calibration=calibration),
        "annotation/calibration/noise-{}.xml": tags(noise=_noise(processor, mode)),
    }
    listed = []
    for number, (band, plane) in enumerate(zip(["vv", "vh"], numbers, strict=False), 1):
        full = f"s1c-{mode.lower()}-grd-{band}-20250301t051122-001234-0021ab-00{number}"
        full += "-cog" * (layout == "cog")
        name = f"{mode.lower()}-{band}" if layout == "aws" else full
        for form, text in texts.items():
            (root / form.format(name)).write_text(text)
        tiling = {"tiled": True, "compress": "zstd", "nodata": 0} if layout == "cog" else {}
        write(root / f"measurement/{name}.tiff", plane, Unreferenced(), **tiling)
        listed += [form.format(full) for form in (*texts, "measurement/{}.tiff")]
    (root / "manifest.safe").write_text(
        '<XFDU xmlns:s="urn:safe">'
        + '<s:software name="Sentinel-1 COGifier" version="001.00"/>' * (layout == "cog")
        + f'<s:software name="Sentinel-1 IPF" version="{processor:06.2f}"/>'
        + f"<s:productType>{kind}</s:productType>"
        + "".join(f'<fileLocation href="./{name}"/>' for name in listed)
        + "</XFDU>"
    )
    if layout != "zip":
        return root
    shutil.make_archive(folder / NAME, "zip", folder, root.name)
    shutil.rmtree(root)
    return folder / f"{NAME}.zip"


def with_pixels(product, folder, number=300):
    """A copy of a real product, with rasters of one number in place of its TIFFs."""
    copy = shutil.copytree(product, folder / product.name, copy_function=shutil.copyfile)
    for tiff in copy.glob("measurement/*"):
        xml = (copy / "annotation" / tiff.name).with_suffix(".xml").read_text()
        width, height = (
            int(xml.split(f"<numberOf{n}>")[1].split("<")[0]) for n in ("Samples", "Lines")
        )
        tiff.write_text(
            f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">'
            f'<VRTRasterBand dataType="UInt16" band="1"><NoDataValue>{number}</NoDataValue>'
            "<HideNoDataValue>1</HideNoDataValue></VRTRasterBand></VRTDataset>"
        )
    return copy
