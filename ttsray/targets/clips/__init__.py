"""What the exports of clips and lists share. A trainer's own part is a ``ClipLayout``."""
