"""Home of the public ``ttsray.text.stored``."""
