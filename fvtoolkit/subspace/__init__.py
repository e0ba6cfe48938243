"""Methods that learn a subspace: sparse representation, and histograms of learnt binary codes."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
