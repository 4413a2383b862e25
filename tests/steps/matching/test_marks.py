"""What a text's marks are is decided by what was heard."""

import random

import pytest

from tests.matching import matched

BEFORE, AFTER = "The lamps were lit at six.", "Nobody came down to the quay."
SAID = "The old ferry crossed the river, and the rope groaned in its wheel."
MISMATCH = "text_mismatch"
LONG_NOTE = "[Footnote 4: It was built in 1894 [or so] by a firm of\nwheelwrights.\n\nThey have long since closed.]"
MARKS = (
    "[B]|[12]|[iv]|[*]|†|‡|*|¹²|^|3:15|(12)|[00:00:30]|00:12:30|(00:30)|[laughs]|(laughs)|<laughs>|*laughs*|{sighs}"
    "|（笑）|[Pg 12]|[Illustration: THE FERRY AT DUSK]|((door closes))|[^1]|¶|👨\u200d🔬|<br>|[Rires]|§"
)


def in_book(tmp_path, written, heard=SAID, **options):
    return matched(tmp_path / "book.txt", f"{BEFORE}\n\n{written}\n\n{AFTER}\n", heard, **options)[0]


@pytest.mark.parametrize("mark", MARKS.split("|"))
def test_a_mark_that_was_not_heard_goes(tmp_path, mark):
    for written in (
        SAID.replace("river,", f"river, {mark}"),
        SAID.replace("river,", f"river,{mark}"),
        SAID.replace("river,", f"river {mark},"),
        SAID.replace("rope", f"{mark} rope"),
        f"{mark} {SAID} {mark}",
    ):
        assert in_book(tmp_path, written) == SAID


def test_a_number_that_was_heard_stays_beside_a_word_that_was_misheard(tmp_path):
    written = "Il vous faut au moins une connexion avec un modem 28.8 kilobits, et un peu de patience pour ce test."
    assert in_book(tmp_path, written, written.replace("kilobits", "kB"), language="fr") == written


def test_a_verse_number_goes_though_the_same_number_is_said_elsewhere(tmp_path):
    said = "And the ferryman had three sons, who all lived by the river."
    assert in_book(tmp_path, f"3 {said}", said.replace("three", "3")) == said


def test_a_long_footnote_within_a_clip_goes(tmp_path):
    assert in_book(tmp_path, SAID.replace("river, ", f"river,\n\n{LONG_NOTE}\n\n")) == SAID


def test_marks_go_wherever_they_fall_and_whatever_is_misheard(tmp_path):
    rng, texts = random.Random(0), []
    for _ in range(40):
        words = SAID.split()
        for _ in range(3):
            words.insert(rng.randrange(len(words) + 1), rng.choice(MARKS.split("|")))
        heard = SAID.replace(*rng.choice([("ferry", "fairy"), ("groaned", "grown"), ("wheel", "will"), (",", "")]))
        texts.append(in_book(tmp_path, " ".join(words), heard))
    assert set(texts) <= {SAID, MISMATCH} and texts.count(MISMATCH) <= 2


@pytest.mark.parametrize(
    "form",
    ["={}=", "_{}_", "*{}*", "**{}**", "~{}~", "<i>{}</i>", "[{}]", "[{}](https://example.org/a)", "{}[B]", "{}7"],
)
@pytest.mark.parametrize("words", ["ferry", "river", "its wheel"])
def test_words_lose_their_emphasis_and_keep_their_punctuation(tmp_path, form, words):
    written = SAID.replace(words, form.format(words))
    assert in_book(tmp_path, written) == SAID
    assert in_book(tmp_path, written, "The old ferry crossed the river") == "The old ferry crossed the river,"


@pytest.mark.parametrize(
    ("written", "heard", "text"),
    [
        ("It held (as it had in 1894[3]) all night.", "It held, as it had in 1894, all night.", None),
        ("It held (says Oakes) all night.", "It held, says Oaks, all night.", None),
        ("Turn to John 3:16 and read on.", "Turn to John three sixteen and read on.", None),
        ("He paid $5.50 for 2 of them.", "He paid five fifty for to of them.", None),
        ("So 2 + 2 = 4, she said.", "So two plus two equals four, she said.", None),
        ("It is written in C# as well.", "It is written in C# as well.", None),
        ("Go on. Remember: the tide turns.", "Go on, remember, the tide turns.", None),
        (
            "On the 1[st] of May, [t]he ice went.",
            "On the first of May the ice went.",
            "On the 1st of May, the ice went.",
        ),
        ("“[sighs] Go home, [coughs]” he said.", "Go home, he said.", "“Go home,” he said."),
        ("It held.\n\n![A rope](a.png)\n\nxii\n\nWe crossed.", "It held. We crossed.", "It held. We crossed."),
        ("Il dit : _« Viens ici »_[1] et partit.", "Il dit viens ici et partit.", "Il dit : « Viens ici » et partit."),
        ("Ann: It held, and we crossed.", "It held and we crossed.", "It held, and we crossed."),
    ],
)
def test_what_was_heard_stays(tmp_path, written, heard, text):
    assert in_book(tmp_path, written, heard) == (text or written.replace("[3]", ""))


def test_a_clip_may_begin_or_end_inside_a_long_parenthesis(tmp_path):
    written = f"It held ({SAID} So they say in the village, where nobody has seen it) all night."
    assert in_book(tmp_path, written, "and the rope groaned") == "and the rope groaned"


@pytest.mark.parametrize(
    "gap", ["[inaudible]", "(unintelligible 00:12)", "[ __ ]", "[?]", "r***", "r*pe", "[word]", "#"]
)
def test_a_word_that_the_text_admits_to_lack_costs_the_clip(tmp_path, gap):
    assert in_book(tmp_path, SAID.replace("rope", gap)) == MISMATCH


def test_it_does_so_even_if_whisper_left_the_word_out_too(tmp_path):
    assert in_book(tmp_path, SAID.replace("rope", "[inaudible]"), SAID.replace("rope ", "")) == MISMATCH


@pytest.mark.parametrize("language", ["en", "de"])
def test_a_misread_number_costs_the_clip(tmp_path, language):
    written = f"In 1894: {SAID}"
    assert in_book(tmp_path, written, written.replace("1894", "1897"), language=language) == MISMATCH


def test_one_word_that_only_one_side_has_costs_the_clip(tmp_path):
    longer = SAID.replace("rope", "thick rope")
    assert [in_book(tmp_path, longer), in_book(tmp_path, SAID, longer)] == [MISMATCH] * 2


@pytest.mark.parametrize(
    "label", ["Ben:", "BEN HALL:", "[00:12] Ben:", "Ben (00:12):", "Ben Hall  0:12\n", "**Ben:**", "Speaker 2:"]
)
@pytest.mark.parametrize("between", ["\n", "\n\n", " "])
def test_a_label_in_a_plain_transcript_marks_a_turn(tmp_path, label, between):
    written = f"Ann: So.\nIt held.{between}{label} {SAID}"
    assert in_book(tmp_path, written) == SAID
    assert in_book(tmp_path, written, f"It held. {SAID}") == "two_voices"


@pytest.mark.parametrize(
    ("written", "heard", "text"),
    [
        ("It was an imme-\ndiate success.", "It was an immediate success.", None),
        ("It was an imme-\ndiate success.", "It was an imediat success.", "It was an immediate success."),
        ("It was an imme- diate success.", "It was an immediate success.", None),
        ("It was an imme-\n\n12\n\n\fTHE FERRY\n\ndiate success.", "It was an immediate success.", None),
        ("It was an imme[Pg 12]diate success.", "It was an immediate success.", None),
        ("It was a well-\nworn bag.", "It was a well warn bag.", "It was a well-worn bag."),
        ("A bag-\npipe is a bag-pipe.", "A bagpipe is a bagpipe.", "A bag-pipe is a bag-pipe."),
        ("The pre- and post-war years.", "The pre and post war years.", "The pre- and post-war years."),
        ("I was going to-\n\nShe cut in with a\nlaugh.", "She cut in with a laugh.", None),
        ("The ﬁrst ﬂood was diﬃcult.", "The first flood was difficult.", None),
    ],
)
def test_words_are_whole(tmp_path, written, heard, text):
    assert in_book(tmp_path, written, heard) == (text or heard)


def test_only_a_text_without_punctuation_gets_whispers(tmp_path):
    heard = "Ann's fairy. It crossed the rivers bend."
    bare, verse = "ann's ferry it crossed the river's bend", "Ann's ferry,\nIt crossed The river's bend"
    assert matched(tmp_path / "a.txt", bare, heard) == ["Ann's ferry. It crossed the river's bend."]
    assert matched(tmp_path / "a.txt", verse, heard) == [verse.replace("\n", " ")]
