import hashlib
import http.server
import io
import threading
import urllib.error
import zipfile

import pytest

import oneflow as flow


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The address of a server on loopback, and a dict of its files."""
    files = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            data = files.get(self.path[1:])
            self.send_response(404 if data is None else 200)
            self.send_header("Content-Length", len(data or b"") + ("short" in self.path))
            self.end_headers()
            self.wfile.write(data or b"")

    monkeypatch.setenv("ONEFLOW_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", files
        server.shutdown()


def checkpoint():
    flow.save({"w": flow.ones(2)}, buffer := io.BytesIO())
    return buffer.getvalue()


def test_a_file_is_downloaded_once(served, tmp_path):
    (address, files), data = served, checkpoint()
    name = f"net-{hashlib.sha256(data).hexdigest()[:8]}.pth"
    files[name] = data
    for _ in range(2):
        found = flow.hub.load_state_dict_from_url(f"{address}/{name}", check_hash=True)
        assert found["w"].tolist() == [1, 1]
        files.clear()
    assert (tmp_path / "hub" / "checkpoints" / name).read_bytes() == data


def test_an_archive_of_one_checkpoint_is_opened(served):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("net.pth", checkpoint())
    served[1]["net.zip"] = buffer.getvalue()
    assert flow.hub.load_state_dict_from_url(f"{served[0]}/net.zip")["w"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("name", "error"),
    [("net-0123.pth", RuntimeError), ("short.pth", OSError), ("none", urllib.error.HTTPError)],
)
def test_a_failed_download_leaves_nothing(served, tmp_path, name, error):
    served[1].update(dict.fromkeys(("net-0123.pth", "short.pth"), checkpoint()))
    with pytest.raises(error):
        flow.hub.load_state_dict_from_url(f"{served[0]}/{name}", check_hash=True)
    assert not list((tmp_path / "hub" / "checkpoints").iterdir())
