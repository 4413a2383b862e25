"""Parse, call, print. Heavy imports happen inside each command, so that help answers at once."""

from ttsray.core.system import refuse_windows

refuse_windows(SystemExit)
