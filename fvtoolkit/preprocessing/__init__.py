"""From a raw capture to an aligned finger and its ROIs."""

import lazy_loader

REVISION = 2  # raise it when results change, so that workspaces are made afresh

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
