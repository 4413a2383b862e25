"""The dataset format on disk: shards, commits and the lock."""

from ttsray.core.system import refuse_windows

refuse_windows()
