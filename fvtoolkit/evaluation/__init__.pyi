from .metrics import Performance as Performance
from .metrics import evaluate as evaluate
from .protocols import pair_samples as pair_samples
