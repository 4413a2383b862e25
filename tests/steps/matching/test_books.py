import random
import textwrap

import pytest

from tests.matching import batch_for, matched, rows_of
from ttsray.steps.matching import match, tracing

BOOK = """\
THE FERRY AT DUNMORE

CHAPTER IV.

The ferry left at 7 o'clock, as it had since 1894. “Is there room for
one more?” asked Mr. Oakes, who carried a well-
worn bag—and nothing else. Nobody answered him.

The river was _very_ high that spring,[3] and the rope groaned in its
iron wheel. (It had been greased in March.) A heron watched them go.

* * *

‘You will want a coat,’ said the ferryman; ‘it blows on the far side.’
Mr. Oakes paid his $2 and sat down among the milk churns.
"""
MISMATCH = "text_mismatch"


@pytest.mark.parametrize(
    ("heard", "written"),
    [
        ("is there room for one more", "“Is there room for one more?”"),
        ("Asked Mister Oaks, who carried a well worn bag", "asked Mr. Oakes, who carried a well-worn bag—"),
        (
            "The fairy left at seven o'clock as it had since eighteen ninety-four.",
            "The ferry left at 7 o'clock, as it had since 1894.",
        ),
        ("Chapter four. The ferry left at 7 o'clock", "CHAPTER IV. The ferry left at 7 o'clock,"),
        ("The river was very high that spring and the rope", "The river was very high that spring, and the rope"),
        ("It had been greased in March.", "(It had been greased in March.)"),
        ("A heron watched them go. You will want a coat.", "A heron watched them go. ‘You will want a coat,’"),
        ("Mr. Oakes paid his two dollars and sat down", "Mr. Oakes paid his $2 and sat down"),
        # Misheard at the edges
        ("Uh, Herron watched them grow.", "A heron watched them go."),
        ("Hugh will want a coat, said the very man.", "‘You will want a coat,’ said the ferryman;"),
        # Skipped, and repeated
        ("Nobody answered him. A heron watched them go.", "Nobody answered him. A heron watched them go."),
        ("Nobody answered him. Nobody answered him.", "Nobody answered him. Nobody answered him."),
        # Not written
        ("This recording is in the public domain.", MISMATCH),
        ("Read by Ann Lee. The ferry left at 7 o'clock, as it had since 1894.", MISMATCH),
        ("Mr. Oakes paid his $2 and sat down among the milk churns. End of chapter.", MISMATCH),
        ("The river was very high that spring, sorry, let me find my place, and the rope groaned in its", MISMATCH),
        ("The river was very high that spring, and the thick old rope groaned in its iron wheel.", MISMATCH),
        ("The river was very high that spring, and the rope groaned in wheel.", MISMATCH),
        ("Thanks. The river was very high that spring, and the rope groaned in its iron wheel.", MISMATCH),
        ("", MISMATCH),
    ],
)
def test_a_clip_gets_the_books_wording(tmp_path, heard, written):
    assert matched(tmp_path / "book.txt", BOOK, heard) == [written]


@pytest.mark.parametrize(
    ("language", "book", "heard", "written"),
    [
        ("fr", "Il a dit : « Viens ici ! » Puis il est parti.", "viens ici", "« Viens ici ! »"),
        ("fr", "Il a dit : « Viens ici ! » Puis il est parti.", "Puis il est parti", "Puis il est parti."),
        ("fr", "Non. Il reste 92 pages à lire.", "Il reste quatre-vingt-douze pages", "Il reste 92 pages"),
        ("es", "Llegó tarde. ¿Quién llama? ¡Nadie!", "quien llama", "¿Quién llama?"),
        ("es", "Para salir, marque el ocho. Gracias.", "Para salir marque el 8", "Para salir, marque el ocho."),
        ("de", "„Komm her“, rief sie. »Gleich, Mutter!« Er kam.", "Gleich Mutter", "»Gleich, Mutter!«"),
        ("de", "Er sagte: „Komm doch her!“ Sie kam nicht.", "Komm doch her", "„Komm doch her!“"),
        ("ru", "Он ушёл. — Ещё чаю? — спросила она.", "еще чаю", "— Ещё чаю?"),
        ("zh", "天黑了。他说：“我们明天\n再来吧。”大家都走了。", "我們明天在來吧", "“我们明天再来吧。”"),
        ("zh", "天黑了。桥上有25个人。大家都走了。", "桥上有二十五个人", "桥上有25个人。"),
        ("ja", "雨だ。「｜今日《きょう》は家にいます」と言った。", "今日は家にいます", "「今日は家にいます」"),
        ("th", "วันนี้อากาศดีมาก เราจะไปตลาดกัน แล้วกลับบ้าน", "เราจะไปตลาดกัน", "เราจะไปตลาดกัน"),
        ("hi", "सुबह हो गई। हम बाज़ार जाएँगे। फिर घर आएँगे।", "हम बाजार जाएंगे", "हम बाज़ार जाएँगे।"),
        (
            "en",
            "# The Mill\nIt was **cold** by [the weir](a.html).",
            "it was cold by the weir",
            "It was cold by the weir.",
        ),
        ("en", "[00:05] We met at noon.\n[00:09] It rained.", "we met at noon it rained", "We met at noon. It rained."),
        (
            "en",
            "The garden slept. A gar-\nden is a sanc-\ntuary.",
            "A garden is a sanctuary",
            "A garden is a sanctuary.",
        ),
        ("en", 'He said--"Come in." And so we did.', "Come in", '"Come in."'),
        ("es", "Ya es tarde. Nadie vino a cenar. 4242. Fin.", "Ya es tarde. Se lo han comido todo.", MISMATCH),
        (
            "en",
            "1 We rose. 2 And we rowed, 3 and sang.",
            "we rose and we road and sang",
            "We rose. And we rowed, and sang.",
        ),
        (
            "en",
            "So the rope\n\n42\n\ngroaned on.7 It held.",
            "So the rope groaned on. It held.",
            "So the rope groaned on. It held.",
        ),
        (
            "en",
            "The wire held.\n(12) It took 15 men.",
            "The wire held. It took fifteen men.",
            "The wire held. It took 15 men.",
        ),
        ("en", "* * *", "Come in", MISMATCH),
    ],
)
def test_scripts_and_typography(tmp_path, language, book, heard, written):
    assert matched(tmp_path / "book.txt", book, heard, language=language) == [written]


def test_what_a_row_holds(tmp_path):
    (path := tmp_path / "book.txt").write_text(BOOK, "cp1252")
    heard = ["Nobody answered them.", "Please subscribe to our channel."]
    batch = batch_for(path, heard, encoding="cp1252")
    found, rejected = rows_of(batch)
    assert found == {"text": "Nobody answered him.", "text_source": "book", "cer": 2 / 17, "cue_speaker": None}
    assert rejected.detail == f'Whisper heard "{heard[1]}", and book.txt has nothing like it'
    (near,) = rows_of(batch_for(path, ["A large grey heron watched them go."], encoding="cp1252"))
    assert "A large grey heron watched them go." in near.detail and "heron watched them go." in near.detail[50:]
    as_heard = [{"text": text, "text_source": "asr", "cer": None, "cue_speaker": None} for text in heard]
    assert rows_of(batch, keep_unmatched=True) == [found, as_heard[1]]
    assert rows_of(batch_for(None, heard)) == as_heard
    assert rows_of(batch_for(None, heard) | {"source_text": [BOOK, None]}) == [found, as_heard[1]]


def test_a_sentence_is_not_taken_as_skipped_where_the_clip_has_time_for_it(tmp_path):
    (path := tmp_path / "book.txt").write_text(BOOK)
    batch = batch_for(path, ["And the rope groaned in its iron wheel. A heron watched them go."] * 2)
    skipped, unheard = rows_of(batch | {"duration_s": [4.5, 7.0]})
    assert skipped["text"] == "and the rope groaned in its iron wheel. A heron watched them go."
    assert unheard.reason == MISMATCH


def test_a_text_that_changes_or_goes_during_the_run_is_tried_again_in_the_next(tmp_path):
    (path := tmp_path / "book.txt").write_text(BOOK)
    batch = batch_for(path, ["Nobody answered him."])
    path.write_text(BOOK + "THE END")
    assert rows_of(batch)[0].reason == "read_error"
    path.unlink()
    assert rows_of(batch)[0].reason == "read_error"


def made_up(sentences, rng):
    """With a few common words and many rare ones."""
    words = ["".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(1 + n % 3)) for n in range(3000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    drawn = iter(rng.choices(words, weights, k=14 * sentences))
    return [" ".join(next(drawn) for _ in range(rng.randint(8, 14))).capitalize() + "." for _ in range(sentences)]


def misheard(text, rng):
    return "".join(rng.choice("aeioubdk") if rng.random() < 0.1 else char for char in text.lower().replace(".", ""))


def test_a_long_book_is_indexed_once_and_a_clip_looks_at_little_of_it(tmp_path, monkeypatch):
    rng, indexes, widths = random.Random(0), [], []
    *sentences, unwritten = made_up(5000, rng)
    (path := tmp_path / "book.txt").write_text(textwrap.fill(" ".join(sentences), 70))
    index, window = match.WordIndex, tracing._window
    monkeypatch.setattr(match, "WordIndex", lambda *args: indexes.append(index(*args)) or indexes[-1])
    monkeypatch.setattr(tracing, "_window", lambda *args: widths.append(window(*args)) or widths[-1])

    read = [f"{sentences[at]} {sentences[at + rng.choice([1, 1, 0, 2, 90])]}" for at in rng.sample(range(4900), 60)]
    heard = [misheard(text, rng) for text in [*read, unwritten]]
    *found, rejected = rows = rows_of(batch_for(path, heard, "sw"))
    assert [row["text"] for row in found] == read and rejected.reason == MISMATCH
    assert len(indexes) == 1 and max(len(each.letters) for each in widths) < 1500
    assert repr(rows_of(batch_for(path, heard[40::-5], "sw"))) == repr(rows[40::-5])


def test_any_text_gives_a_row_or_a_rejection(tmp_path):
    rng = random.Random(0)
    words = "the|tide|uh|I|XIV|7|12|$5.50|99999999999999999999|e\u0301|ﷺ|今|は|ก|𠀀|²|İ"
    marks = '\n|\n\n| | | |\t|\n00:01,000 --> 00:02,000\n|<v A>|%|&|-|—|.|,|“|”|"|(|)|[|]|_|*|#|:|♪'
    pieces = f"{words}|{marks}".split("|")
    for _ in range(100):
        written, other = ("".join(rng.choices(pieces, k=rng.randrange(40))) for _ in range(2))
        heard = other, written[rng.randrange(9) :], written + other
        for text in matched(tmp_path / "a.txt", written, *heard, language=rng.choice(["en", "fr", "ja", "zh", None])):
            assert text and text == " ".join(text.split())
