from .artmap.estimators import GaussianART as GaussianART
from .artmap.estimators import GaussianARTMAP as GaussianARTMAP
from .core.errors import ArtexError as ArtexError
from .label_page.launch import label as label
from .model import Model as Model
from .model import load_model as load_model
from .pipeline.demo import demo as demo
from .pipeline.run import run as run
from .report.plots import plot as plot
from .workflows.changes import changes as changes
from .workflows.classify import classify as classify
from .workflows.discover import discover as discover
from .workflows.evaluate import evaluate as evaluate
from .workflows.features import features as features
from .workflows.info import info as info
from .workflows.ingest import ingest as ingest
from .workflows.polygons import polygons as polygons
from .workflows.sample import sample as sample
from .workflows.suggest import suggest as suggest
from .workflows.summarise import summarise as summarise
from .workflows.train import train as train
from .workflows.zonal import zonal as zonal

__version__: str
