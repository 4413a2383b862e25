import pytest

from tests.corpora import read, write
from tests.manual import blocks

EXAMPLES = [(block.name, block.text) for block in blocks("docs/formats.md") if block.name]


@pytest.mark.parametrize(("name", "content"), EXAMPLES, ids=[name for name, _ in EXAMPLES])
def test_each_example_reads_as_a_file_and_as_a_folder(tmp_path, name, content):
    source = write(tmp_path, {name: content, "wavs/a.wav": 1, "wavs/b.wav": 1, "wav/SSB9001/SSB90010001.wav": 1})
    texts = ["喝茶"] if name == "content.txt" else ["The kettle is on.", "Tea is ready."]
    for given in (source, tmp_path):
        assert read(given, "text", "reason", locate=True) == [(text, None) for text in texts]
