"""What every other package shares: errors, windows, legends, stages, options and paths."""
