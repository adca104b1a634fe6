"""Planning and learning with a model that is wrong in unknown places."""

import lazy_loader

__version__ = "0.3.0"

# The names in __init__.pyi load on first use, so that importing the package loads no numerical library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
