from .normalisation import fit_normalisation as fit_normalisation
from .scores import fuse_scores as fuse_scores
from .vote import majority_vote as majority_vote
from .vote import patch_mask as patch_mask
