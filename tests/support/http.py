"""A web server on loopback that serves a folder, with the byte ranges that GDAL asks for.

It is a process of its own, because rasterio holds the GIL through some of its requests.
"""

import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit


class Files(SimpleHTTPRequestHandler):
    def do_GET(self):
        print(self.path, file=sys.stderr, flush=True)
        path = Path(self.translate_path(self.path))
        if self.server.signature not in urlsplit(self.path).query:
            return self.answer(403, f"{self.path} is not signed".encode())
        if not path.is_file():
            return self.answer(404, b"")
        content = path.read_bytes()
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not wanted:
            return self.answer(200, content)
        first = int(wanted[1])
        part = content[first : int(wanted[2] or len(content)) + 1]
        span = f"bytes {first}-{first + len(part) - 1}/{len(content)}"
        return self.answer(206, part, {"Content-Range": span})

    do_HEAD = do_GET

    def answer(self, status, content, headers=None):
        self.send_response_only(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)


@dataclass
class Server:
    url: str
    log: Path

    @property
    def requests(self):
        return self.log.read_text().splitlines()


@contextmanager
def serve(folder, *, query=""):
    """Yield a `Server`, which refuses URLs whose query lacks `query`."""
    command = [sys.executable, "-I", __file__, query]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            yield Server(f"http://127.0.0.1:{int(process.stdout.readline())}", Path(log.name))
        finally:
            process.kill()


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.signature = sys.argv[1]
        print(server.server_port, flush=True)
        server.serve_forever()
