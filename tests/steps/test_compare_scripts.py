"""A transcript in another script than Whisper writes is not thereby wrong."""

import pytest

from ttsray.core.rows import LANGUAGE_CODE
from ttsray.steps.recognition.compare import Compare


@pytest.mark.parametrize(
    ("language", "text", "heard", "verdict"),
    [
        ("sr", "Данас је леп дан за шетњу.", "Danas je lep dan za šetnju.", "unchecked"),
        ("sr", "Sutra idemo u bioskop.", "Danas je lep dan za šetnju.", "wrong"),
        ("hi", "aaj mausam achchha hai", "आज मौसम अच्छा है", "unchecked"),
        ("ja", "きょうはてんきがいいですね", "今日は天気がいいですね", "unchecked"),
        ("ja", "駅でコーヒーを飲みました", "今日は天気がいいですね", "wrong"),
        ("ja", "今日は天気がいいですね", "今日は天気がいいですね", "right"),
        ("ru", "Сегодня хорошая погода.", "", "wrong"),
        ("en", "The area is π times the square.", "We walked home in the rain.", "wrong"),
    ],
)
def test_letters_of_two_scripts_are_not_compared(language, text, heard, verdict):
    row = {"text": text, "asr_text": heard, "asr_language": language, LANGUAGE_CODE: language, "duration_s": 5.0}
    judged = Compare().load({}, "cpu")({name: [value] for name, value in row.items()})
    found = "wrong" if judged["transcript_fault"][0] else "unchecked" if judged["cer"][0] is None else "right"
    assert found == verdict
