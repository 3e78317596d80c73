"""Cross-domain few-shot classification: files → pixels → backbone → features → episodes → head → accuracy."""

import lazy_loader

# The public names are in __init__.pyi. Each is imported on first use, since PyTorch takes seconds to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
