from .curvcode import curvature_code as curvature_code
from .emc import enhanced_maximum_curvature as enhanced_maximum_curvature
from .kumar import gabor_veins as gabor_veins
from .lmc import maximum_curvature as maximum_curvature
from .matchers import hamming_scores as hamming_scores
from .matchers import miura_match as miura_match
from .matchers import miura_scores as miura_scores
from .wld import wide_line as wide_line
