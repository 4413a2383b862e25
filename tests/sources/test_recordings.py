import json
import os
import shlex

import pyarrow as pa
import pytest

from tests.corpora import located, notes, read, write
from tests.tiny_tasks import make_tasks
from ttsray.core import storage
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.core.tasks import Tasks
from ttsray.sources import SourceOptions, read_sources
from ttsray.sources.finding import texts as finding
from ttsray.sources.finding.walk import entries

SRT = "1\n00:00:01,000 --> 00:00:02,000\nTea is ready.\n"
BOOK = "Chapter 1\n\nThe kettle was on, and the cups were out.\nNobody came, so the tea went cold.\n"
WHISPER = json.dumps({"text": "Tea is ready.", "segments": [{"start": 0, "end": 1, "text": "Tea is ready."}]})


def recordings(sources, language=None, tasks=None, **options):
    """The rows by id, and the notes."""
    tasks = tasks or Tasks()
    corpus = read_sources(sources, SourceOptions(**options), recordings=True, language=language, tasks=tasks)
    rows = pa.concat_tables(located(corpus, tasks)).to_pylist()
    return {row["id"]: row for row in rows}, "\n".join(note for each in corpus.readings for note in each.notes)


def lay_out(folder, names):
    content = {"srt": SRT, "vtt": SRT, "json": WHISPER, "mp3": 0.1, "wav": 0.1, "mp4": 0.1}
    write(folder, {name: content.get(name.rpartition(".")[2].lower(), BOOK) for name in names})


def texts(rows, folder):
    return {id: row["text_file"] and os.path.relpath(row["text_file"], folder) for id, row in rows.items()}


@pytest.mark.parametrize(
    ("names", "paired", "note"),
    [
        ("a.mp3 a.srt b.mp3 b.en.vtt c.mp3", {"a": "a.srt", "b": "b.en.vtt", "c": None}, ""),
        ("a.mp3 a.mp3.srt B.MP3 b.SRT", {"a": "a.mp3.srt", "B": "b.SRT"}, ""),
        ("a.wav a.mp4 a.mp4.vtt", {"a": "a.mp4.vtt"}, "passed over 1 file"),
        ("a.mp3 a.txt a.json a.srt a.vtt", {"a": "a.srt"}, ".srt is read in place of its .json, .txt, .vtt"),
        ("a.mp3 a.json b.mp3 b.info.json b.notes.txt", {"a": "a.json", "b": None}, ""),
        ("t.mp3 t.1.mp3 t.1.srt t.2.srt", {"t": None, "t.1": "t.1.srt"}, "t.2.srt is named for no recording"),
        ("a.mp3 a.de.vtt a.en.vtt a.en-orig.vtt", {"a": "a.en.vtt"}, "in place of"),
        ("a.mp3 a.en.forced.srt a.en.srt", {"a": "a.en.srt"}, "in place of its .en.forced.srt"),
        ("a.mp3 a.en.forced.srt a.en.default.srt", {"a": "a.en.default.srt"}, "in place of"),
        ("a.mp3 a.forced.srt", {"a": None}, "lack most of the speech"),
        ("a.mp3 a.English.srt a.eng.sdh.srt a.en.hi.srt", {"a": "a.English.srt"}, "in place of"),
        ("a.mp3 a.cc.vtt a.transcript.vtt", {"a": "a.cc.vtt"}, "in place of"),
        ("a.mp3 a.zu.vtt a.deu.vtt", {"a": None}, "(de, zu), so none is used"),
        ("a.mp3 b.mp3 Subs/a/2_English.srt Subs/b/Forced.srt", {"a": "Subs/a/2_English.srt", "b": None}, "lack most"),
        ("film.mp4 Subs/Forced.eng.srt Subs/English.srt", {"film": "Subs/English.srt"}, "is taken as"),
        ("film.mp4 Subs/German.srt Subs/English.srt", {"film": None}, "(de, en), so none is used"),
        ("a.mp3 a.pdf b.mp3 b.srt b.sub", {"a": None, "b": "b.srt"}, "a.pdf is not read"),
        ("a.mp3 a.srt Emma.txt", {"a": "a.srt"}, "Emma.txt is named for no recording"),
        ("1.mp3 2.mp3 Emma.txt emma-illustrated.epub", {"1": "Emma.txt", "2": "Emma.txt"}, ".epub is not used"),
        ("a.mp3 a.de.vtt a.en.vtt", {"a": None}, "(de, en), so none is used. Give --language"),
        ("audio/a.mp3 Subs/a.srt b.mp3 Subs/b.srt", {"a": "Subs/a.srt", "b": "Subs/b.srt"}, ""),
        ("1.mp3 2.mp3 Emma.txt README.txt LICENSE.md notes.txt", {"1": "Emma.txt", "2": "Emma.txt"}, "is taken as"),
        ("1.mp3 2.mp3 transcript.txt", {"1": "transcript.txt", "2": "transcript.txt"}, "is taken as"),
        ("Chapter 1.mp3|book.txt", {"Chapter 1": "book.txt"}, "is taken as"),
        ("CD1/1.mp3 CD2/1.mp3 book.txt", {"CD1/1": "book.txt", "CD2/1": "book.txt"}, "is taken as"),
        ("1.mp3 read_me.txt show-notes.txt", {"1": None}, "read_me.txt is not taken for a text"),
        ("ch1.mp3 ch1.txt ch2.mp3 ch3.txt", {"ch1": "ch1.txt", "ch2": None}, "ch3.txt is named for no recording"),
        ("1.mp3 2.mp3 one.txt two.txt", {"1": None, "2": None}, "one.txt cannot be paired"),
        ("film.mp4 English.srt", {"film": "English.srt"}, "is taken as"),
        ("a.mp3 b.mp3 English.srt", {"a": None, "b": None}, "cannot be paired"),
        ("1.mp3 README.txt Emma.pdf", {"1": None}, "Emma.pdf is not read"),
    ],
)
def test_texts_are_paired_as_users_lay_them_out(tmp_path, names, paired, note):
    lay_out(tmp_path / "in", names.split("|" if "|" in names else " "))
    for source in (tmp_path / "in", *([f"{tmp_path}/in/*"] if "/" not in names else [])):
        rows, said = recordings(source)
        assert texts(rows, tmp_path / "in") == paired
        assert note in said and (note or not said)
        assert {(row["text"], row["speaker"], row["reason"]) for row in rows.values()} == {(None, None, None)}


def test_a_file_finds_its_text_and_a_language_chooses(tmp_path):
    lay_out(tmp_path, ["v/a.mp3", "v/a.de.vtt", "v/a.en-GB.vtt", "w/b.mp3", "far/Emma.txt"])
    assert texts(recordings(tmp_path / "v/a.mp3", "en")[0], tmp_path) == {"a": "v/a.en-GB.vtt"}
    assert texts(recordings([tmp_path / "v/a.mp3", tmp_path / "v/a.de.vtt"])[0], tmp_path) == {"a": "v/a.de.vtt"}
    assert texts(recordings([tmp_path / "w", tmp_path / "far/Emma.txt"])[0], tmp_path) == {"b": "far/Emma.txt"}
    assert "Emma.txt serves only recordings" in recordings([tmp_path / "v", tmp_path / "far/Emma.txt"], "de")[1]
    assert texts(recordings(tmp_path / "w")[0], tmp_path) == {"b": None}


@pytest.mark.parametrize(
    ("names", "language", "chosen"),
    [
        ("a.eng.srt a.deu.srt", "en", "a.eng.srt"),
        ("a.English.srt a.German.srt", "de-AT", "a.German.srt"),
        ("a.en.vtt a.de.vtt", "English", "a.en.vtt"),
        ("a.en-US.vtt a.en-GB.vtt", "en-US", "a.en-US.vtt"),
        ("a.de-orig.vtt a.cc.vtt", "en", "a.cc.vtt"),
        ("Subs/3_Spanish.srt Subs/2_English.srt", "es", "Subs/3_Spanish.srt"),
        ("a.de.vtt", "en", None),
    ],
)
def test_any_name_of_the_language_chooses(tmp_path, names, language, chosen):
    lay_out(tmp_path, ["a.mp3", *names.split()])
    rows, said = recordings(tmp_path, language)
    assert texts(rows, tmp_path) == {"a": chosen}
    assert chosen or "texts in de for a recording in en" in said


def test_of_numbered_tracks_in_one_language_the_fullest_is_read(tmp_path):
    write(tmp_path, {"a.mp4": 0.1, "Subs/a/2_English.srt": SRT, "Subs/a/3_English.srt": SRT * 9})
    assert texts(recordings(tmp_path)[0], tmp_path) == {"a": "Subs/a/3_English.srt"}


def test_the_work_of_finding_texts_grows_as_the_folders_do(tmp_path, monkeypatch):
    """Each folder of recordings has all the others as siblings, and shares a folder of texts with them."""
    looked_at = []

    class Name(str):
        def lower(self):
            looked_at.append(self)
            return super().lower()

    monkeypatch.setattr(finding, "entries", lambda folder: [list(map(Name, names)) for names in entries(folder)])

    def looks(count):
        names = [name for n in range(count) for name in (f"e{n}/t{n}.mp3", f"e{n}/bare.mp3", f"subs/t{n}.srt")]
        write(root := tmp_path / str(count), dict.fromkeys(names, ""))
        looked_at.clear()
        finder = finding.Texts(str(root))
        for n in range(count):
            assert finder.of(f"{root}/e{n}/t{n}.mp3").text == f"{root}/subs/t{n}.srt"
            assert finder.of(f"{root}/e{n}/bare.mp3").text is None
        return len(looked_at)

    assert looks(100) < 2.2 * looks(50)


@pytest.mark.parametrize("name", ["a.srt", "a.json", "a.txt", "book.epub", "a.mp3"])
def test_a_pipe_among_recordings_is_named_and_not_waited_for(tmp_path, name):
    lay_out(tmp_path, {"a.mp3", "b.mp3", "b.srt"} - {name})
    os.mkfifo(tmp_path / name)
    rows = recordings(tmp_path)[0]
    assert str(tmp_path / name) in rows["a"]["detail"] and rows["b"]["reason"] is None


def test_a_pipe_among_clips_is_named_and_not_waited_for(tmp_path):
    write(tmp_path, {"a.wav": 0.1, "b.wav": 0.1, "b.txt": "Tea."})
    os.mkfifo(tmp_path / "a.txt")
    assert read(tmp_path, "reason") == ["empty_text", None]
    os.mkfifo(tmp_path / "metadata.csv")
    with pytest.raises(TtsrayError, match=r"metadata\.csv is a pipe"):
        read(tmp_path)


def test_a_manifest_keeps_its_text_and_speakers_and_may_name_files(tmp_path):
    listed = "audio,speaker,text,text_file\na.wav,anna,Tea.,\nb.wav,,,t/x.srt\nc.wav,,t/y.txt,\nd.wav,,,\ne.wav,,,z.txt"
    write(tmp_path, {"list.csv": listed})
    lay_out(tmp_path, [*(f"{name}.wav" for name in "abcde"), "t/x.srt", "t/y.txt", "d.vtt", "a.srt"])
    rows, _ = recordings(tmp_path / "list.csv")
    assert texts(rows, tmp_path) == {"a": None, "b": "t/x.srt", "c": "t/y.txt", "d": "d.vtt", "e": "z.txt"}
    assert [(row["text"], row["speaker"]) for row in rows.values()] == [("Tea.", "anna"), *[(None, None)] * 4]
    assert rows["e"]["detail"] == f"no text file at {tmp_path}/z.txt"


def test_a_rows_language_chooses_and_what_a_manifest_passes_over_is_named(tmp_path):
    write(tmp_path, {"list.csv": "audio,language\na.wav,de\nb.wav,\nc.wav,\ngone/d.wav,"})
    lay_out(tmp_path, ["a.wav", "a.de.vtt", "a.en.vtt", "b.wav", "b.es.vtt", "b.fr.vtt", "c.wav", "c.pdf", "Emma.txt"])
    rows, said = recordings(tmp_path / "list.csv")
    assert texts(rows, tmp_path) == {"a": "a.de.vtt", "b": None, "c": None, "gone/d": None}
    for remark in ("(es, fr), so none is used", "c.pdf is not read", "Emma.txt is named for no recording"):
        assert remark in said


def test_a_subfolder_is_a_speaker_only_on_request(tmp_path):
    lay_out(tmp_path, ["anna/a.mp3"])
    assert [recordings(tmp_path)[0]["anna/a"][name] for name in ("speaker", "folder")] == [None, "anna"]
    assert recordings(tmp_path, columns="speaker=folder")[0]["anna/a"]["speaker"] == "anna"


def test_the_stamp_follows_the_content_and_the_encoding(tmp_path):
    def stamp(content, **options):
        write(tmp_path, {"a.mp3": 0.1, "a.txt": content})
        return recordings(tmp_path, **options)[0]["a"]["text_file_stamp"]

    assert stamp("One.") == stamp("One.") != stamp("Two.") != stamp("Two.", encoding="cp1252")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("book.txt", "Café, thé.".encode("cp1252"), "--encoding cp1252"),
        ("a.txt", BOOK.encode("utf-16-le"), "--encoding utf-16le"),
        ("a.json", WHISPER[:-5], "not valid JSON"),
        ("a.srt", BOOK, "no line of times"),
        ("a.txt", b"a " * (5 << 20), "limit of 8 MB"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_text_is_named_before_any_recognition(tmp_path, name, content, cause):
    write(tmp_path, {"a.mp3": 0.1, name: content})
    row = recordings(tmp_path)[0]["a"]
    assert row["reason"] == "text_unreadable" and str(tmp_path / name) in row["detail"] and cause in row["detail"]


def test_tasks_and_s3_pair_alike(tmp_path, s3_bucket):
    names = [f"b{book}/{name}" for book in range(9) for name in ("1.mp3", "2.mp3", "2.srt", "book.txt")]
    lay_out(tmp_path / "in", names)
    whole = recordings(tmp_path / "in")
    assert recordings(tmp_path / "in", tasks=make_tasks("pickled", tmp_path / "scratch")) == whole
    for name in names[:4]:
        storage.write_bytes(f"{s3_bucket}/paired/{name}", (tmp_path / "in" / name).read_bytes())
    remote, _ = recordings(f"{s3_bucket}/paired")
    for column in ("text_file_stamp", "recording_stamp"):
        assert [row[column] for row in remote.values()] == [whole[0][id][column] for id in ("b0/1", "b0/2")]


@pytest.mark.parametrize(
    ("names", "found"),
    [("a.mp3 a.en.vtt", "a.en.vtt holds subtitles"), ("1.mp3 2.mp3 Emma.txt", "a book's"), ("1.mp3", "no transcript")],
)
def test_recordings_given_as_clips_get_the_command(tmp_path, monkeypatch, names, found):
    monkeypatch.chdir(tmp_path)
    lay_out(tmp_path / "my book", names.split())
    with pytest.raises(UsageError, match=found) as caught:
        read("my book", encoding="cp1252")
    command = shlex.split(str(caught.value).partition("SOURCE: ")[2].partition("\n")[0])
    assert command == ["ttsray", "transcribe", "my book", "--encoding", "cp1252", "--out", "my-book-clips"]
    said = notes(f"my book/{names.split()[0]}")
    assert found in said and "ttsray transcribe 'my book/" in said


def test_subtitles_among_clips_get_a_note(tmp_path):
    lay_out(tmp_path, ["a.mp3", "a.txt", "b.mp3", "b.srt"])
    assert "b.srt holds subtitles" in notes(tmp_path)
    with pytest.raises(UsageError, match="holds subtitles, and names no audio"):
        read(tmp_path / "b.srt")


def test_a_transcript_too_long_to_copy_into_each_clip_is_refused(tmp_path):
    lines = [json.dumps({"audio": f"{count}.wav", "text": "a" * count}) for count in (20_000, 20_001)]
    write(tmp_path, {"list.jsonl": "\n".join(lines), "20000.wav": 0.1, "20001.wav": 0.1})
    fits, long = recordings(tmp_path / "list.jsonl")[0].values()
    assert (fits["reason"], fits["detail"], long["reason"]) == (None, None, "text_unreadable")
    assert "text_file" in long["detail"]
