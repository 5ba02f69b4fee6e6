import http.server
import threading

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache. The datasets' origin leads nowhere until a test asks for `server`."""
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "keras"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("kerax.datasets._files.ORIGIN", (tmp_path / "nowhere").as_uri() + "/")
    return tmp_path / "keras" / "datasets"


@pytest.fixture
def server(cache, monkeypatch):
    """Serves `server.files`, and only half of those named in `server.cut_off`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path[1:]
            made.requests.append(name)
            if name not in made.files:
                return self.send_error(404)
            body = made.files[name]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if name in made.cut_off else body)

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as made:
        made.files, made.cut_off, made.requests = {}, set(), []
        made.url = f"http://127.0.0.1:{made.server_port}/"
        monkeypatch.setattr("kerax.datasets._files.ORIGIN", made.url)
        thread = threading.Thread(target=made.serve_forever, args=(0.01,))
        thread.start()
        yield made
        made.shutdown()
        thread.join()


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three classes of five noise images in several sizes, one of each in a subfolder."""
    pillow = pytest.importorskip("PIL.Image")
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for name in ("dog", "cat", "Émeu"):
        (root / name / "more").mkdir(parents=True)
        for file in ("10.png", "2.PNG", "b.bmp", "z.png", "more/a.png"):
            pixels = rng.integers(0, 256, (*rng.integers(7, 40, 2), 3), "uint8")
            pillow.fromarray(pixels).save(root / name / file)
    return root


@pytest.fixture(scope="session")
def keras_with_tf(keras):
    pytest.importorskip("tensorflow")
    return keras
