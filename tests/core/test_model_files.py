import hashlib
import http.server
import os
import pickle
import ssl
import threading
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import huggingface_hub
import huggingface_hub.errors
import pytest

from ttsray.core.errors import UsageError
from ttsray.core.model_files import MissingModelFile, ModelFinder, file_or_within, within

BODY = b"weights" * 1000


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands in for the hub's client, and records what it is asked for."""
    asked = []

    def download(repo, name, revision):
        asked.append((repo, name, revision))
        if name == "forbidden":
            raise OSError("403 Forbidden\nRequest id: 1")
        if name == "silent":
            raise huggingface_hub.errors.HTTPError("")
        (tmp_path / "from-hub").write_bytes(BODY)
        return str(tmp_path / "from-hub")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *args, **kwargs: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return asked


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("hf://me/tts/a.json", ("me/tts", "a.json", None)),
        ("hf://me/tts/en/a.json@v1", ("me/tts", "en/a.json", "v1")),
        ("hf://me/tts@v1/en/a.json", ("me/tts", "en/a.json", "v1")),
        ("hf://me/tts/a.json@refs/pr/3", ("me/tts", "a.json", "refs/pr/3")),
        ("hf://me/tts@refs/pr/3/a.json", ("me/tts", "a.json", "refs/pr/3")),
        ("hf://me/tts@my%2Fbranch/a.json", ("me/tts", "a.json", "my/branch")),
        ("hf://models/me/tts/a.json", ("me/tts", "a.json", None)),
        ("https://huggingface.co/me/tts/blob/main/en/a%20b.json", ("me/tts", "en/a b.json", "main")),
        ("https://huggingface.co/me/tts/resolve/v1/a.json?download=true", ("me/tts", "a.json", "v1")),
    ],
)
def test_hub_spellings(reference, expected, hub):
    assert ModelFinder().file(reference).sha256 == hashlib.sha256(BODY).hexdigest()
    assert hub == [expected]


@pytest.mark.parametrize("reference", ["hf://me/a.json", "hf://me/tts@v1/a@v2", "hf://datasets/me/corpus/a.json"])
def test_not_a_hub_file(reference, hub):
    with pytest.raises(UsageError, match="hf://owner/repo/file"):
        ModelFinder().file(reference)
    assert not hub


def test_a_failed_download_names_the_file_and_the_way_round(hub):
    with pytest.raises(UsageError, match=r"forbidden from me/tts \(403 Forbidden\).*--models"):
        ModelFinder().optional("hf://me/tts/forbidden")
    with pytest.raises(UsageError, match="HTTPError"):
        ModelFinder().file("hf://me/tts/silent")


@pytest.mark.download
def test_the_real_hub():
    assert b"GPT2" in ModelFinder().file("hf://openai-community/gpt2@main/config.json").path().read_bytes()


def test_models_folder(tmp_path, hub):
    folder = tmp_path / "models"
    (folder / "me/tts").mkdir(parents=True)
    (folder / "a.json").write_text("plain")
    (folder / "me/tts/a.json").write_text("nested")
    assert ModelFinder(folder).file("hf://me/tts/a.json@v1").path().read_text() == "nested"
    assert ModelFinder(folder).file("hf://you/tts/a.json").path().read_text() == "plain"
    with pytest.raises(MissingModelFile, match=r"has no b\.json"):
        ModelFinder(folder).file("hf://me/tts/b.json")
    assert ModelFinder(folder).optional("hf://me/tts/b.json") is None
    assert not hub
    assert ModelFinder(folder, by_name=False).file("hf://you/tts/a.json").path().read_bytes() == BODY


def test_a_local_file_counts_by_its_content(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for content in (b"1" * (17 << 20), b"2" * (17 << 20)):
        (tmp_path / "a.bin").write_bytes(content)
        os.utime("a.bin", (0, 0))
        found = ModelFinder().file("a.bin")
        assert found == ModelFinder().file(str(tmp_path / "a.bin"))
        assert found.sha256 == hashlib.sha256(content).hexdigest()
    with pytest.raises(MissingModelFile, match=r"b\.bin does not exist"):
        ModelFinder().file("b.bin")
    with pytest.raises(MissingModelFile, match="is a folder"):
        ModelFinder().file(".")


def test_files_within_a_model(tmp_path):
    assert within("me/tts", "a") == within("hf://me/tts/", "a") == file_or_within("hf://me/tts", "a") == "hf://me/tts/a"
    assert within("hf://me/tts@v1", "a") == within("me/tts@v1", "a") == "hf://me/tts/a@v1"
    assert within("hf://me/tts@v1/en", "a") == "hf://me/tts@v1/en/a"
    assert file_or_within(str(tmp_path), "a") == f"{tmp_path}/a"
    assert file_or_within("out/typo", "a") == "out/typo"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        answer = self.server.answers.pop(0)
        self.send_response(404 if answer == "missing" else 200)
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        self.wfile.write({"cut": BODY[:100], "changed": BODY[::-1]}.get(answer, BODY))

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """An https server on loopback that gives the ``answers`` in turn."""
    x509 = pytest.importorskip("cryptography.x509")
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "test.pem").write_bytes(private + certificate.public_bytes(pem))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "test.pem"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "test.pem")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url = f"https://127.0.0.1:{server.server_port}/files/a.model?x=1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_https_is_whole_or_nothing_and_fetched_once(server, cache):
    server.answers = ["missing", "cut", "whole"]
    for _ in range(2):
        with pytest.raises(UsageError, match="Could not download"):
            ModelFinder().file(server.url)
        assert not [path for path in cache.rglob("*") if path.is_file()]
    assert ModelFinder().file(server.url).path().read_bytes() == BODY
    assert ModelFinder().file(server.url).path().read_bytes() == BODY


def test_another_node_fetches_the_same_file_or_stops(server):
    server.answers = ["whole", "whole", "changed"]
    found = pickle.loads(pickle.dumps(ModelFinder().file(server.url)))
    found.path().unlink()
    assert found.path().read_bytes() == BODY
    found.path().unlink()
    for _ in range(2):
        server.answers.append("changed")
        with pytest.raises(UsageError, match="differs between nodes"):
            found.path()


def test_plain_http_is_refused(server):
    with pytest.raises(UsageError, match="https://"):
        ModelFinder().file(server.url.replace("https", "http"))
