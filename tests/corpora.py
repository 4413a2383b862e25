"""Small corpora on disk, for the tests of the readers."""

import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import soundfile

from ttsray.core.tasks import Tasks
from ttsray.sources import SourceOptions, read_sources


def sound(seconds=0.5, kind="WAV", rate=8000):
    buffer = io.BytesIO()
    soundfile.write(buffer, 0.3 * np.sin(np.arange(round(seconds * rate)) / 5), rate, format=kind)
    return buffer.getvalue()


def write(folder, files):
    """Write text, bytes or, for a number, that many seconds of audio. Returns the first path."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        content = sound(content) if isinstance(content, int | float) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(folder, next(iter(files)))


def located(corpus, tasks, before=None):
    """A table for each block. The corpus has no rows afterwards."""
    locate = corpus.locator(tasks, before)
    tables = list(tasks.map(locate, corpus.blocks))
    locate.release()
    return tables


def table(sources, *, locate=False, need_text=True, **options):
    corpus = read_sources(sources, SourceOptions(**options), need_text=need_text, tasks=(tasks := Tasks()))
    if locate:
        return pa.concat_tables(located(corpus, tasks))
    return corpus.take(range(corpus.count))


def read(sources, *names, **options):
    """The named columns of each row: values for one name, tuples for several, dicts for none."""
    rows = table(sources, **options).to_pylist()
    if not names:
        return rows
    return [row[names[0]] if len(names) == 1 else tuple(row[name] for name in names) for row in rows]


def notes(sources, need_text=True, **options):
    """All that the user is told about how the sources were read, in one string."""
    readings = read_sources(sources, SourceOptions(**options), need_text=need_text).readings
    return "\n".join(note for reading in readings for note in reading.notes)
