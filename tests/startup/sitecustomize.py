"""Each Python that a test starts runs this. Most live for seconds, and would spend a fifth of them on garbage."""

import gc

gc.set_threshold(50_000)
