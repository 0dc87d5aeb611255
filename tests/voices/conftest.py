"""A small Hub on loopback, for the Hub's real client."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import huggingface_hub.file_download
import pytest
from support.voice_files import SUFFIX, embedding

PAGE = 2  # entries


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub, url = self.server, urlsplit(self.path)
        self.name = unquote(url.path).partition("/resolve/")[2].partition("/")[2]
        repo = "/".join(url.path.removeprefix("/api/models").split("/")[1:3])
        files = hub.repos.get(repo, hub.files)
        status, headers, self.body = 200, {"X-Repo-Commit": hub.revision}, b""
        if hub.refusal and hub.refusal[0] in self.path:
            _, status, headers = hub.refusal
        elif self.name:
            status, self.body = 200 if self.name in files else 403, files.get(self.name, b"")
            headers["ETag"] = hashlib.sha256(self.body).hexdigest()
        elif url.path.endswith(f"/tree/{hub.revision}"):
            query = parse_qs(url.query)
            entries = [{"type": "directory", "path": f"folder{SUFFIX}"}]
            entries += [{"type": "file", "path": name} for name in files if "recursive" in query]
            start = int(query.get("cursor", [0])[0])
            self.body = json.dumps(entries[start : start + PAGE]).encode()
            if start + PAGE < len(entries):
                headers["Link"] = f'<{hub.url}{url.path}?recursive=true&cursor={start + PAGE}>; rel="next"'
        else:
            siblings = [{"rfilename": name} for name in files][:PAGE]
            self.body = json.dumps({"id": repo, "sha": hub.revision, "siblings": siblings}).encode()
        if status is None:
            return hub.is_over.wait()
        self.send_response(status)
        for header in (headers | {"Content-Length": len(self.body)}).items():
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.server.fetched.extend(filter(None, [self.name]))
        self.wfile.write(self.body)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """`refusal` is a part of the paths to refuse, with the status and headers. No status means silence."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.005,)).start()
        hub.url, hub.revision = f"http://127.0.0.1:{hub.server_port}", "0" * 40
        hub.files = {f"{name}{SUFFIX}": embedding(1 + n) for n, name in enumerate(("top", "a/b", "c/d"))}
        hub.files["a/b.wav"] = b""
        hub.repos = {}  # the files of those that have their own
        hub.fetched, hub.refusal, hub.is_over = [], None, threading.Event()
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", hub.url)
        for module in (huggingface_hub.constants, huggingface_hub.file_download):  # It moved in version 1.
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        yield hub
        hub.is_over.set()
        hub.shutdown()
