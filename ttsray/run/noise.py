"""Keep the output of Ray and of native libraries off the user's screen. Ray's log files are not affected."""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Iterator

_NOISE = re.compile(
    rb"has constructor arguments in the object store|Generated new authentication token|libmpg123"
    rb"|Failed to push error to driver"  # once for each task that a dead raylet took along
)


@contextlib.contextmanager
def no_native_noise() -> Iterator[None]:
    """Ray's native code logs an error about every Ray Data actor pool, and a line when it makes a user's first token.
    The MP3 decoder complains of the frames that it decodes only to reach a span.

    No setting hides those alone, so its standard error is held back during the block, and then passed on without them.
    """
    with tempfile.TemporaryFile() as held, open(os.dup(2), "w", buffering=1, errors="backslashreplace") as screen:
        os.dup2(held.fileno(), 2)
        try:
            with contextlib.redirect_stderr(screen if sys.stderr is sys.__stderr__ else sys.stderr):
                yield
        finally:
            os.dup2(screen.fileno(), 2)
            held.seek(0)
            screen.writelines(line.decode(errors="replace") for line in held if not _NOISE.search(line))
