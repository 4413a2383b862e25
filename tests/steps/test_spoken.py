import random

import pytest

from ttsray.steps.recognition.spoken import GuessedClip, read_guesses, settle

ENGLISH, MANDARIN = (12, "en:0.99"), (5, "zh:0.98")


def outcomes(clips, given=None, usual="en", check=True):
    guessed = [GuessedClip(duration_s, read_guesses(guesses)) for duration_s, guesses in clips]
    return ["rejected" if fault else code for code, fault in settle(guessed, given, usual, check=check)]


@pytest.mark.parametrize(
    ("clips", "given", "expected"),
    [
        pytest.param([ENGLISH, (2, "cy:0.7 en:0.2")], None, "en en", id="an unsure guess"),
        pytest.param([ENGLISH, (2, "cy:0.95 en:0.02")], None, "en rejected", id="one short clip founds no language"),
        pytest.param([ENGLISH, (3, "ko:0.4 zh:0.3 en:0.01")], None, "en rejected", id="anything but English"),
        pytest.param([ENGLISH, MANDARIN, (2, "zh:0.6 en:0.02")], None, "en zh zh", id="a second language"),
        pytest.param([ENGLISH, MANDARIN, (2, "zh:0.5 en:0.4")], None, "en zh rejected", id="either of two"),
        pytest.param([(5, "en:0.99"), MANDARIN, MANDARIN, (2, "de:0.6 en:0.3")], None, "en zh zh en", id="the lesser"),
        pytest.param([ENGLISH, (5, "hi:0.99"), (4, "ur:0.99")], None, "en hi hi", id="a second in two scripts"),
        pytest.param([(5, "en:0.99"), MANDARIN, MANDARIN], "en", "en rejected rejected", id="most is not as named"),
        pytest.param([ENGLISH, MANDARIN, (2, "zh:0.5 en:0.4")], "en", "en rejected rejected", id="as named, or not"),
        pytest.param([MANDARIN], "en", "rejected", id="nothing is as named"),
        pytest.param([(20, "hi:0.9 ur:0.1"), (9, "ur:0.99")], None, "hi hi", id="one spoken language"),
        pytest.param([(20, "es:0.97 gl:0.01"), (5, "en:0.99")], "gl", "gl rejected", id="taken for a neighbour"),
        pytest.param([(20, "sw:0.5 yo:0.2"), (5, "ar:0.6")], "ha", "ha ha", id="scattered guesses"),
        pytest.param([ENGLISH], "cy", "rejected", id="English is no neighbour"),
        pytest.param([(2, "cy:0.6 en:0.3")], None, "en", id="a short recording, unsure"),
        pytest.param([(3, "de:0.97")], None, "de", id="a short recording, sure"),
    ],
)
def test_a_clips_language(clips, given, expected):
    assert outcomes(clips, given) == expected.split()


def test_a_neighbour_does_not_pass_for_a_small_language_that_whisper_hears_in_the_recording_or_the_source():
    russian, ukrainian = (20, "ru:0.99"), (5, "uk:0.95")
    assert outcomes([russian, ukrainian], "uk", usual="ru") == ["rejected", "uk"]
    assert outcomes([russian], "uk", usual="uk") == ["rejected"]


def test_without_the_check_a_recording_has_one_language():
    assert outcomes([ENGLISH, MANDARIN], check=False) == ["en", "en"]


@pytest.mark.parametrize("seed", range(20))
def test_no_clip_is_kept_in_a_well_known_language_that_its_guess_rules_out(seed):
    rng, codes, clips = random.Random(seed), ["en", "zh", "de"], []
    for _ in range(rng.randint(1, 8)):
        weights = [rng.random() ** 6 for _ in codes]
        probabilities = {code: weight / sum(weights) for code, weight in zip(codes, weights, strict=True)}
        clips.append(GuessedClip(rng.uniform(2, 9), probabilities))
    for clip, (code, fault) in zip(clips, settle(clips, rng.choice([None, "en"]), "en"), strict=True):
        assert fault or clip.probabilities[code] >= 0.25 * max(clip.probabilities.values())
