import gc
import hashlib
import threading
import warnings
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from aspect_jax.data.corpus import load_splits
from aspect_jax.data.downloads import CORPORA, RemoteCorpus
from aspect_jax.errors import InputError

CORPUS_FILES = {"train.txt": b"(4 fine)\n", "dev.txt": b"(0 foul)\n"}


class CorpusRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        body, failure_mode = CORPUS_FILES[self.path[1:]], self.server.failure_mode
        self.send_response(404 if failure_mode == "missing" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write({"corrupted": body.upper(), "truncated": body[:3]}.get(failure_mode, body))

    def log_message(self, *_):
        pass


@pytest.fixture
def corpus_server(tmp_path, monkeypatch):
    """Serves `CORPUS_FILES` as the corpus "sst", and sets the cache directory to `tmp_path`."""
    with HTTPServer(("127.0.0.1", 0), CorpusRequestHandler) as server:
        server.requested_paths, server.failure_mode = [], None
        hashes = {file_name: hashlib.sha256(body).hexdigest() for file_name, body in CORPUS_FILES.items()}
        monkeypatch.setitem(CORPORA, "sst", RemoteCorpus(f"http://127.0.0.1:{server.server_port}/", hashes))
        monkeypatch.setenv("ASPECT_JAX_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_fetch_corpus_downloads_only_missing_or_corrupted_files(corpus_server, tmp_path):
    splits = load_splits("sst")
    assert (splits.train[0].text, splits.dev[0].text) == ("fine", "foul")
    (tmp_path / "corpora" / "sst" / "dev.txt").write_text("(1 other)")
    assert load_splits("sst") == splits
    assert corpus_server.requested_paths == ["/train.txt", "/dev.txt", "/dev.txt"]


@pytest.mark.parametrize(
    ("failure_mode", "cause"), [("corrupted", "SHA-256 mismatch"), ("missing", "404"), ("truncated", "")]
)
def test_fetch_corpus_failure_leaves_no_cache_entry(corpus_server, tmp_path, failure_mode, cause):
    corpus_server.failure_mode = failure_mode
    with pytest.raises(InputError, match=f"Could not download .*{cause}.*offline"):
        load_splits("sst")
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        gc.collect()  # pooch leaves the socket of a failed request open.
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("corpus_name", CORPORA)
def test_pinned_hashes_match_corpus_files(corpora, corpus_name):
    for file_name, sha256 in CORPORA[corpus_name].sha256_by_file_name.items():
        assert hashlib.sha256((corpora / corpus_name / file_name).read_bytes()).hexdigest() == sha256
