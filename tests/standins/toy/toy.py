"""A stand-in SDK. It is whichever release it is asked to be, and imports as TOY_IMPORT says."""

import os

__version__ = os.environ.get("TOY_VERSION") or os.environ.get("REPROGRID_RELEASE", "1.0")
exec(os.environ.get("TOY_IMPORT", ""))
