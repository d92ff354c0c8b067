"""File formats, read as they are stored."""
