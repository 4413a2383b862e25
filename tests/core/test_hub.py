"""The hub's real client, against a hub on loopback."""

import hashlib
import http.server
import json
import os
import shutil
import threading

import huggingface_hub
import pytest
from huggingface_hub import constants
from pydantic import BaseModel

from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.steps.checkpoints import find_saved_model
from ttsray.steps.text.turbo import END_OF_TEXT, Turbo

OLD, NEW = "a" * 40, "b" * 40
REFUSALS = {"gated": "GatedRepo", "typo": "RepoNotFound", "bad-token": None}


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        repo, _, revision, name = (self.path.split("/", 5) + [""] * 4)[2:6]
        commits = self.server.commits
        commit = list(commits)[-1] if revision == "main" else revision
        data = commits.get(commit, {}).get(name)
        headers = {"X-Repo-Commit": commit}
        if repo in REFUSALS:
            status, data = 401, b""
            headers = {"X-Error-Code": REFUSALS[repo], "X-Error-Message": "Invalid credentials in Authorization header"}
        elif data is None:
            status, data = 404, b""
            headers["X-Error-Code"] = "EntryNotFound" if commit in commits else "RevisionNotFound"
        else:
            status, headers["ETag"] = 200, hashlib.sha256(data).hexdigest()
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(data if self.command == "GET" else b"")

    do_GET = do_HEAD

    def log_message(self, *args):
        pass


@pytest.fixture
def commits(tmp_path, monkeypatch):
    """The files of every repository, by commit. The last is ``main``."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.commits, url = {OLD: {"weights": b"old"}}, f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name, value in {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        huggingface_hub.close_session()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.commits
        server.shutdown()
        huggingface_hub.close_session()


def test_a_new_node_fetches_the_drivers_commit(commits):
    ModelFinder().file("hf://me/tts/weights")
    commits[NEW] = {"weights": b"new"}
    found = ModelFinder().file("hf://me/tts/weights")
    shutil.rmtree(constants.HF_HUB_CACHE)
    assert (found.reference, found.path().read_bytes()) == ("hf://me/tts/weights", b"old")
    assert ModelFinder().file("hf://me/tts/weights").path().read_bytes() == b"new"


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("gated/weights", "me/gated is gated. Accept its terms .* HF_TOKEN"),
        ("typo/weights", "no repository me/typo. Check the name"),
        ("bad-token/weights", "refused the token"),
        ("tts/weights@v9", "no revision v9"),
    ],
)
def test_a_refusal_says_what_to_do(commits, reference, message):
    with pytest.raises(UsageError, match=message):
        ModelFinder().optional(f"hf://me/{reference}")


def test_turbo_works_offline_from_a_cache_that_another_program_filled(commits, monkeypatch):
    commits[NEW] = {
        "vocab.json": json.dumps({"a": 0, "b": 1, "ab": 2, END_OF_TEXT: 3}).encode(),
        "merges.txt": b"a b\n",
        "tokenizer_config.json": b"{}",
        "special_tokens_map.json": b"{}",
        "added_tokens.json": b'{"[laugh]": 4}',
    }
    cached = {name: huggingface_hub.hf_hub_download("me/tts", name) for name in commits[NEW]}
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    step = Turbo(model="hf://me/tts")
    assert step.tokenizer(step.find_files(ModelFinder())).encode("ab[laugh]").ids == [2, 4, 3]
    for name in ("added_tokens.json", "vocab.json"):  # to go on without the first would give other ids
        os.unlink(cached[name])
        with pytest.raises(UsageError, match=f"Could not download {name}"):
            step.find_files(ModelFinder())


class AnyConfig(BaseModel):
    pass


@pytest.mark.parametrize("offline", [True, False])
def test_cached_weights_are_taken_in_either_form(commits, monkeypatch, offline):
    commits[NEW] = {"config.json": b"{}", "pytorch_model.bin": b"cached", "model.safetensors": b"not cached"}
    for name in ("config.json", "pytorch_model.bin"):
        huggingface_hub.hf_hub_download("me/tts", name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
    assert find_saved_model("me/tts", ModelFinder(), AnyConfig, "a codec")["weights"].path().read_bytes() == b"cached"
