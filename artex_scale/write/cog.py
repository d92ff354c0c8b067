"""Cloud-Optimised GeoTIFFs, written from blocks that are compressed already.

GDAL's own writer would decode and compress everything again, on one thread, at more cost than
classifying it. Here GDAL only encodes the georeferencing and the other metadata.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.errors import RasterioIOError
from rasterio.io import DatasetWriter
from rasterio.session import DummySession

from artex_scale.core.stage import Output
from artex_scale.geo.georef import Georef
from artex_scale.geo.grid import Grid
from artex_scale.read.formats.handles import QuietReader
from artex_scale.read.formats.rasters import legend_tags
from artex_scale.read.formats.tiff_tags import RECORD_TAG
from artex_scale.storage.gdal_access import gdal_env
from artex_scale.write import tiff
from artex_scale.write.blocks import BLOCK, Block, level_shapes
from artex_scale.write.layout import ScenePlanes
from artex_scale.write.record import Record

#: Files that would be larger than this without compression are BigTIFFs. Deflate can add a little.
CLASSIC_LIMIT = 4_000_000_000

_LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
_PREAMBLE = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%s" % (len(_LAYOUT), _LAYOUT)
_GEOREFERENCING, _METADATA = {33550, 33922, 34264, 34735, 34736, 34737}, 42112
#: rasterio warns of a file with no place, so a picture's map has this one until it is written.
_NO_PLACE = {"transform": Affine.scale(2, -2)}


def write_cog(
    path: Path,
    blocks: Iterable[tuple[Block, bytes]],
    output: Output,
    grid: Grid,
    record: Record,
) -> None:
    """`blocks` are those of every level, in the order that `blocks.join` gives them."""
    shapes = level_shapes(grid.shape, overviews=not output.is_working)
    grids = [(len(output.bands), -(-rows // BLOCK), -(-cols // BLOCK)) for rows, cols in shapes]
    offsets, sizes = ([np.zeros(each, np.int64) for each in grids] for _ in range(2))
    uncompressed = sum(level.size for level in sizes) * BLOCK**2 * output.dtype.itemsize
    flavour = tiff.BIG if uncompressed > CLASSIC_LIMIT else tiff.CLASSIC
    main = _metadata(output, grid.georef, record)
    overview = {tag: main[tag] for tag in main.keys() - {*_GEOREFERENCING, _METADATA}}
    overview[tiff.SUBFILE_TYPE] = tiff.longs(1)

    def header() -> bytes:
        directories = [
            {
                **(overview if level else main),
                tiff.HEIGHT: tiff.longs(rows),
                tiff.WIDTH: tiff.longs(columns),
                tiff.TILE_OFFSETS: flavour.offsets(offsets[level].ravel().tolist()),
                tiff.TILE_BYTE_COUNTS: tiff.longs(*sizes[level].ravel().tolist()),
            }
            for level, (rows, columns) in enumerate(shapes)
        ]
        return flavour.header(_PREAMBLE, directories)

    with path.open("wb", buffering=1 << 20) as file:
        position = file.write(header())
        for block, content in blocks:
            place = block.band, block.row, block.column
            offsets[block.level][place], sizes[block.level][place] = position + 4, len(content)
            file.writelines([len(content).to_bytes(4, "little"), content, content[-4:]])
            position += len(content) + 8
        file.seek(0)
        file.write(header())


def _metadata(output: Output, georef: Georef, record: Record) -> tiff.Directory:
    """The fields that GDAL gives a file like this one, but of a single pixel."""
    count = len(output.bands)
    with rasterio.Env(DummySession()), rasterio.MemoryFile() as file:
        with file.open(
            driver="GTiff",
            width=1,
            height=1,
            count=count,
            dtype=output.dtype,
            nodata=output.nodata,
            tiled=True,
            blockxsize=BLOCK,
            blockysize=BLOCK,
            compress="deflate",
            interleave="band",
            photometric="palette" if _has_palette(output) else "minisblack",
            endianness="little",
            sparse_ok=True,
            **(georef.profile() or _NO_PLACE),
        ) as dataset:
            dataset.descriptions = output.bands
            dataset.update_tags(**{RECORD_TAG: json.dumps(record)})
            if output.scale != 1:
                dataset.scales = [output.scale] * count
            if isinstance(output, ScenePlanes):
                _describe_scene(dataset, output)
            if legend := output.legend:
                dataset.update_tags(1, **legend_tags(legend))
                if _has_palette(output):
                    dataset.write_colormap(1, dict(zip(legend.codes, legend.colours, strict=True)))
        fields = tiff.first_directory(file.read())
    return fields if georef.profile() else {t: fields[t] for t in fields.keys() - _GEOREFERENCING}


def _describe_scene(dataset: DatasetWriter, planes: ScenePlanes) -> None:
    dataset.update_tags(**dict(planes.tags))
    bands = dataset.count - len(planes.layer_units)
    dataset.units = (planes.units,) * bands + planes.layer_units
    for layer in dataset.indexes[bands:]:
        dataset.update_tags(layer, ARTEX_LAYER=1)


def _has_palette(output: Output) -> bool:
    return output.legend is not None and output.dtype.itemsize <= 2  # TIFF has none for more


@contextmanager
def _header_of(location: str) -> Iterator[rasterio.DatasetReader]:
    with (
        gdal_env(location, GDAL_PAM_ENABLED="NO", GDAL_GEOREF_SOURCES="NONE") as access,
        QuietReader(access.path, driver="GTiff", sharing=False) as dataset,
    ):
        yield dataset


def read_record(location: str, size: int | None) -> Record:
    """How a file was made; empty unless artex wrote it and, given its `size`, it is whole."""
    try:
        with _header_of(location) as dataset:
            rows, columns = dataset.block_shapes[0]
            last = f"{(dataset.width - 1) // columns}_{(dataset.height - 1) // rows}"
            end = sum(
                int(dataset.get_tag_item(f"BLOCK_{item}_{last}", "TIFF", dataset.count) or 0)
                for item in ("OFFSET", "SIZE")
            )
            return json.loads(dataset.tags()[RECORD_TAG]) if 0 < end <= (size or end) else {}
    except (RasterioIOError, KeyError, ValueError):
        return {}
