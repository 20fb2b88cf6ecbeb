"""Iterative self-training in high-dimensional linear regression."""

import lazy_loader

__version__ = "0.3.0"

# Each name of __init__.pyi is imported on first use, so that nobody waits for a library that they
# do not need.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
