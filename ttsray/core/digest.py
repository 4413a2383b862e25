"""The short hash that fingerprints are made of. Stored datasets hold its values, so it never changes."""

import hashlib
import json
from typing import Any


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]
