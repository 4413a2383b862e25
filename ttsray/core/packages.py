"""Optional packages, looked for without importing them."""

import importlib.util
from pathlib import Path

from ttsray.core.errors import UsageError


def require(module: str, needed_by: str, install: str) -> Path:
    """The package's folder. ``install`` is what follows ``pip install``."""
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise UsageError(f"{needed_by} needs the package {module}. Install it with: pip install {install}")
    return Path(spec.origin).parent
