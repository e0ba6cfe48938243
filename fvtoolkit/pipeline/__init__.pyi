from .extraction import extract_templates as extract_templates
from .matching import match as match
from .parallel import Runner as Runner
from .preparation import preprocess_folder as preprocess_folder
from .reporting import report as report
from .training import train as train
