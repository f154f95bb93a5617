"""Does my conclusion depend on my prior?

Make a model with a factory such as `coin_bias`, compare priors with `sensitivity`, and write the
answer with `report`.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
