"""Dask graphs over scenes, and the threads or cluster that run them.

A stage is mapped over a scene in one way, by `tiles.add_tiles`. Its results then go to the caller
(`tiles.map_tiles`), into lazy arrays (`lazy.lazy_arrays`) or into files (`files.write_files`).
"""
