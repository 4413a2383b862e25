import io
import signal

import numpy as np
import psutil
import pytest
import soundfile

from tests.review.serving import RATE, saved, serving, tone, write_clips
from ttsray.cli.app import main

DROP = {"id": "c01", "value": "yes", "was": None}
REQUESTS = [("/", None), ("/review.js", None), ("/audio", None), ("/api/drop", DROP)]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    return write_clips(folder, {2: {"audio": str(folder / "gone.wav")}})


@pytest.fixture(scope="module")
def server(out):
    with serving(out) as served:
        yield served


def test_it_listens_on_loopback_and_says_how_to_go_on(server, out):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert [tuple(each.laddr) for each in sockets if each.status == "LISTEN"] == [("127.0.0.1", server.port)]
    assert server.printed[1].endswith(f"{out}/corrections.csv") and server.printed[2].endswith(f"ttsray update {out}")


@pytest.mark.parametrize(
    "wrong",
    [
        {"token": ""},
        {"token": "é" * 32},
        {"headers": {"Host": "other.invalid"}},
        {"headers": {"Host": "localhost.other.invalid", "Origin": "http://localhost.other.invalid"}},
        {"headers": {"Origin": "http://other.invalid"}},
        {"headers": {"Origin": "http://127.0.0.1"}},
        {"headers": {"Origin": "null"}},
    ],
)
def test_another_token_host_or_origin_gets_nothing(server, out, wrong):
    for path, body in REQUESTS:
        status, answer = server.ask(path, body, id="c01", **wrong)
        assert status == 403 and server.token.encode() not in answer
    assert not (out / "corrections.csv").exists()


def test_a_forwarded_port_is_no_other_host(server):
    assert server.ask("/", headers={"Host": "localhost:9", "Origin": "http://localhost:9"})[0] == 200


def test_audio_is_served_by_row_only(server, out):
    samples, rate = soundfile.read(io.BytesIO(server.ask("/audio", id="c05")[1]))
    assert rate == RATE
    np.testing.assert_allclose(samples, tone(5), atol=1e-4)
    for name in (out.parent / "tones.wav", "../tones.wav", ""):
        assert server.ask("/audio", id=name, audio=name)[0] == 404
    for path in ("/dataset.json", "/server.py", "/../server.py", "/..%2Fserver.py"):
        assert server.ask(path)[0] == 404
    assert server.ask("/audio", id="c02") == (
        404,
        f"The audio cannot be played: no file at {out.parent}/gone.wav.".encode(),
    )


@pytest.mark.parametrize(("number", "heard"), [(5, range(2, 9)), (1, range(5)), (69, range(66, 70))])
def test_the_margins_are_three_seconds_of_the_rows_file(server, number, heard):
    samples, _ = soundfile.read(io.BytesIO(server.ask("/audio", id=f"c{number:02}", margins="")[1]))
    np.testing.assert_allclose(samples, np.concatenate(list(map(tone, heard))), atol=1e-4)


@pytest.mark.parametrize(
    ("action", "body", "message"),
    [
        ("edit", {"id": "c01", "field": "audio", "value": "x", "was": None}, b"field"),
        ("edit", {"id": "nobody", "field": "text", "value": "x", "was": None}, b"no clip"),
        ("edit", {"id": "c01", "field": "text", "value": "x" * 30_000, "was": None}, b"at most"),
        ("edit", {"id": "c01", "field": "text", "value": "\ud83d", "was": None}, b"JSON"),
        ("merge", {"source": "anna", "target": " anna"}, b"another speaker"),
        ("merge", {"source": "dora", "target": "anna"}, b"No clip has"),
        ("cut", {"id": "c01", "ends": {"end_s": 0.5}, "was": {}}, b"after its start"),
        ("cut", {"id": "c01", "ends": {"start_s": -1}, "was": {}}, b"greater than"),
        ("cut", {"id": "c01", "ends": {"end_s": float("inf")}, "was": {}}, b"finite"),
        ("let-in", {"id": "c01", "was": {}}, b"has rejected"),
        ("choose", {"speaker": "dora", "choice": "only"}, b"No clip has"),
        ("undo", {"edit": -1}, b"no such edit"),
    ],
)
def test_a_wrong_edit_is_explained_and_writes_nothing(server, out, action, body, message):
    status, answer = server.ask(f"/api/{action}", body)
    assert status == 400 and message in answer and not (out / "corrections.csv").exists()


def test_a_port_in_use_is_named(server, out, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["review", str(out), "--port", str(server.port)])
    assert f"Port {server.port} cannot be used" in capsys.readouterr().err


def test_an_edit_survives_a_kill_and_the_token_does_not(tmp_path):
    out = write_clips(tmp_path)
    with serving(out) as first:
        assert first.ask("/api/drop", DROP)[0] == 200
        first.process.kill()
    assert saved(out) == {"c01": {"drop": "yes"}}
    with serving(out) as second:
        assert second.ask("/", token=first.token)[0] == 403
        assert b'"total": 1,' in second.ask("/api/page", {"flag": "dropped"})[1]
        second.process.send_signal(signal.SIGINT)
        assert second.process.wait() == 0
