"""List features for TensorFlow Transform: left-aligned, checked and fast."""

import lazy_loader

__version__ = "0.2.0"

# Importing TensorFlow takes seconds, so the names in __init__.pyi load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
