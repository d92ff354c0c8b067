"""Files on a disk, at a URL or in a bucket: reaching them, and writing them safely.

fsspec lists, copies and writes, and GDAL reads rasters. Each provider's own library finds the
credentials, and GDAL is handed the same ones.
"""
