from .errors import ArtexError as ArtexError

__version__: str
