import pytest

from ttsray.core.errors import Rejection
from ttsray.steps.recognition.plausible import Plausible

SURE = {"asr_language": "en", "asr_logprob": -0.2, "asr_no_speech": 0.01, "asr_ended": True, "duration_s": 4.0}
SENTENCE = "Nobody could explain why the kitchen smelled of oranges."


def reason(text, step=None, **changes):
    row = SURE | {"asr_text": text} | changes
    (verdict,) = (step or Plausible()).load({}, "cpu")({name: [value] for name, value in row.items()})["asr_repetition"]
    return verdict.reason if isinstance(verdict, Rejection) else None


@pytest.mark.parametrize(
    ("text", "changes", "expected"),
    [
        (SENTENCE, {}, None),
        ("Thank you.", {"duration_s": 2.0}, None),
        ("Thank you for the oranges (all of them).", {}, None),
        ("No, no, no, I said no!", {"duration_s": 3.0}, None),
        ("今天下午我们一起去公园散步", {"asr_language": "zh"}, None),
        ("Он долго смотрел в окно и думал о том, что осень в этом году пришла рано.", {"asr_language": "ru"}, None),
        (SENTENCE, {"asr_ended": False}, "repeated_text"),
        ("I am sorry. " * 12, {"duration_s": 12.0}, "repeated_text"),
        *((text, {}, "no_words") for text in ("", None, ".", "[Music]", "(upbeat music) [applause]", "♪ la la la ♪")),
        (SENTENCE, {"asr_no_speech": 0.7}, "invented_text"),
        ("Thanks for watching!", {"asr_no_speech": 1e-10}, "invented_text"),  # as large-v3-turbo gives it
        ("Subtitles by the Amara.org community", {}, "invented_text"),
        ("Well.", {"duration_s": 9.0}, "invented_text"),
        ("Muchas gracias por su paciencia.", {"duration_s": 9.7, "asr_language": "es"}, "invented_text"),
        ("今日はいい天気ですね。", {"duration_s": 4.0, "asr_language": "ja"}, None),
        (SENTENCE, {"duration_s": 0.8}, "invented_text"),
        (SENTENCE, {"asr_logprob": -1.2}, "low_confidence"),
    ],
)
def test_what_is_kept_and_why_the_rest_is_not(text, changes, expected):
    assert reason(text, **changes) == expected


def test_the_limits_are_settings():
    assert reason(SENTENCE, Plausible(min_logprob=-1.5, max_no_speech=0.8), asr_logprob=-1.2, asr_no_speech=0.7) is None
