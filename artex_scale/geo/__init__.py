"""Places on the Earth: georeferencing, map grids, resampling and areas."""
