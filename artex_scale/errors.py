"""The one exception that users are meant to see."""


class ArtexError(Exception):
    """An expected failure, told in a sentence that names the file, the cause and the remedy."""
