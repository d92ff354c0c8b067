"""How good a map is: arithmetic on counts, with no files and no pixels."""
