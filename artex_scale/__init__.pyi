from .artmap.estimators import GaussianART as GaussianART
from .artmap.estimators import GaussianARTMAP as GaussianARTMAP
from .errors import ArtexError as ArtexError

__version__: str
