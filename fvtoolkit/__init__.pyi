from .api import compare as compare
from .api import extract as extract
from .api import score_matrix as score_matrix
from .errors import CaptureError as CaptureError
from .errors import Failure as Failure
from .errors import FingerVeinError as FingerVeinError
from .errors import InputError as InputError
from .errors import StorageError as StorageError
from .evaluation.metrics import Performance as Performance
from .evaluation.metrics import evaluate as evaluate
from .method import Method as Method
from .preprocessing.finger import preprocess as preprocess
from .records import Finger as Finger
from .records import Quality as Quality
from .template import Template as Template
from .workspace import Workspace as Workspace

__version__: str
