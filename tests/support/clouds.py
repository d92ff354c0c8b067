"""Imitations of providers on loopback, after their public documents. None is the real service.

One server plays them all. It is also the proxy for every host, so that it can answer under the
providers' own names, and so that no request can leave the machine. It is a process of its own,
because rasterio holds the GIL through some of its requests.
"""

import base64
import email
import hashlib
import json
import os
import re
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from urllib.request import ProxyHandler, Request, build_opener
from xml.sax.saxutils import escape

SECRET = "dummy-token-that-must-not-be-shown"
MODIFIED = "Mon, 13 May 2024 05:11:22 GMT"


class Cloud:
    """The test's side of the server."""

    def __init__(self):
        self._process = subprocess.Popen([sys.executable, "-I", __file__], stdout=subprocess.PIPE)
        self.url = f"http://127.0.0.1:{int(self._process.stdout.readline())}"

    def close(self):
        self._process.kill()
        self._process.communicate()

    def _ask(self, path, content=None):
        with build_opener(ProxyHandler({})).open(Request(self.url + path, content)) as answer:
            return json.load(answer)

    def put(self, name, content):
        """Store a file as `bucket/key`. All providers see the same files."""
        self._ask(f"/-/files/{quote(name)}", content)

    def set(self, **state):
        return self._ask("/-/state", json.dumps(state).encode())

    def __getitem__(self, name):
        return self.set()[name]


class Providers(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def route(self):
        url = urlsplit(self.path)
        self.query, self.state = dict(parse_qsl(url.query)), self.server.state
        self.body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        host, path = self.headers["Host"].partition(":")[0], unquote(url.path)
        if path.startswith("/-/"):
            return self.control(path)
        self.state["requests"].append(f"{host}{path}?{url.query}")
        if self.state["busy"] > 0:
            self.state["busy"] -= 1
            return self.answer(429)
        for pattern, provider in [
            (r"127\.0\.0\.1/google/token", self.google_token),
            (r"127\.0\.0\.1/google/(.*)", self.google),
            (r"127\.0\.0\.1/azure/(.*)", self.azure),
            (r"127\.0\.0\.1/s3/(.*)", self.s3),
            (r"127\.0\.0\.1/status/(\d+)/.*", lambda n: self.answer(int(n), self.path.encode())),
            (r"127\.0\.0\.1/stac/search", lambda: self.send_file("search")),
            (r"127\.0\.0\.1/sas/\w+/([\w-]+)", self.planetary_token),
            (r"\w+\.blob\.core\.windows\.net/(.*)", self.planetary_blob),
            (r"datapool\.test/(.*)", self.earthdata),
            (r"urs\.test/oauth/authorize", self.earthdata_login),
            (r"eodata\.dataspace\.copernicus\.eu/(.*)", self.data_space),
        ]:
            if found := re.fullmatch(pattern, host + path):
                return provider(*found.groups())
        return self.answer(404)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = route

    def control(self, path):
        if path == "/-/state":
            self.state.update(json.loads(self.body))
        else:
            self.server.files[path.removeprefix("/-/files/")] = self.body
        self.send_json(self.state | {"files": sorted(self.server.files)})

    def answer(self, status, content=b"", headers=None):
        self.send_response_only(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def send_json(self, document, status=200):
        self.answer(status, json.dumps(document).encode(), {"Content-Type": "application/json"})

    def send_file(self, name, headers=None):
        if (content := self.server.files.get(name)) is None:
            return self.answer(404, b"", {"x-ms-error-code": "BlobNotFound"})
        headers = {"ETag": f'"{self.version(name)}"', "Last-Modified": MODIFIED, **(headers or {})}
        asked = self.headers.get("Range") or self.headers.get("x-ms-range") or ""
        if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", asked)):
            return self.answer(200, content, headers)
        first = int(wanted[1])
        part = content[first : int(wanted[2] or len(content)) + 1]
        span = f"bytes {first}-{first + len(part) - 1}/{len(content)}"
        return self.answer(206, part, headers | {"Content-Range": span})

    def version(self, name):
        return int(hashlib.sha256(self.server.files[name]).hexdigest()[:8], 16)

    def listing(self, bucket):
        """The keys and the folders that a request's `prefix` and `delimiter` ask for."""
        prefix, mark = self.query.get("prefix", ""), self.query.get("delimiter") or "\0"
        start = f"{bucket}/{prefix}"
        rests = sorted(
            name[len(start) :] for name in [*self.server.files] if name.startswith(start)
        )
        folders = {prefix + rest.partition(mark)[0] + mark for rest in rests if mark in rest}
        return [prefix + rest for rest in rests if mark not in rest], sorted(folders)

    # Google Cloud Storage: the JSON API for gcsfs, and plain downloads for GDAL.

    def google_token(self):
        self.send_json({"access_token": SECRET, "expires_in": 3600, "token_type": "Bearer"})

    def google(self, path):
        if self.headers.get("Authorization") != f"Bearer {SECRET}" and "public/" not in path:
            return self.send_json({"error": {"code": 401, "message": "Anonymous caller"}}, 401)
        found = re.fullmatch(r"(?:(download|upload)/)?storage/v1/b/([^/]+)(/o)?/?(.*)", path)
        if not found:
            return self.send_file(path)
        action, bucket, objects, key = found.groups()
        name, files = f"{bucket}/{key}", self.server.files

        def described(key):
            name = f"{bucket}/{key}"
            facts = {"size": str(len(files[name])), "generation": str(self.version(name))}
            return {"kind": "storage#object", "bucket": bucket, "name": key, **facts}

        if self.query.get("uploadType") == "resumable":
            session = f"http://{self.headers['Host']}{self.path.replace('resumable', 'chunk')}"
            return self.answer(200, b"", {"Location": session})
        if action == "upload":
            key, content = self.query.get("name"), self.body
            if self.query["uploadType"] == "multipart":
                kind = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
                header, media = email.message_from_bytes(kind + self.body).get_payload()
                key, content = (
                    json.loads(header.get_payload())["name"],
                    media.get_payload(decode=True),
                )
            if self.query.get("ifGenerationMatch") == "0" and f"{bucket}/{key}" in files:
                return self.send_json({"error": {"code": 412, "message": "Precondition"}}, 412)
            files[f"{bucket}/{key}"] = content
            return self.send_json(described(key))
        if not objects:
            return self.send_json({"kind": "storage#bucket", "name": bucket})
        if not key:
            keys, folders = self.listing(bucket)
            items = list(map(described, keys))
            return self.send_json({"kind": "storage#objects", "items": items, "prefixes": folders})
        if name not in files or action == "download":
            return self.send_file(name)
        if self.command == "DELETE":
            del files[name]
            return self.answer(204)
        return self.send_json(described(key))

    # Azure Blob Storage, at a path as its own emulator is.

    def azure(self, name):
        if not self.headers.get("Authorization", "").startswith("SharedKey azure:"):
            return self.answer(403, b"", {"x-ms-error-code": "AuthenticationFailed"})
        files, step = self.server.files, self.query.get("comp")
        if step == "list":
            return self.azure_listing(name.rstrip("/"))
        if "restype" in self.query:
            return self.answer(200, b"", {"ETag": '"1"', "Last-Modified": MODIFIED})
        if self.command == "DELETE" and files.pop(name, None) is not None:
            return self.answer(202)
        if self.command != "PUT":
            return self.send_file(name, {"x-ms-blob-type": "BlockBlob"})
        if self.headers.get("If-None-Match") == "*" and name in files:
            return self.answer(409, b"", {"x-ms-error-code": "BlobAlreadyExists"})
        files[name] = self.body
        return self.answer(201, b"", {"ETag": '"1"', "Last-Modified": MODIFIED})

    def azure_listing(self, container):
        keys, folders = self.listing(container)
        entries = [f"<BlobPrefix><Name>{escape(name)}</Name></BlobPrefix>" for name in folders] + [
            f"<Blob><Name>{escape(key)}</Name><Properties><Last-Modified>{MODIFIED}</Last-Modified>"
            f"<Content-Length>{len(self.server.files[f'{container}/{key}'])}</Content-Length>"
            "<BlobType>BlockBlob</BlobType></Properties></Blob>"
            for key in keys
        ]
        xml = f'<EnumerationResults ContainerName="{container}"><Blobs>{"".join(entries)}</Blobs>'
        content = f"{xml}<NextMarker/></EnumerationResults>".encode()
        self.answer(200, content, {"Content-Type": "application/xml"})

    # S3, where `public` refuses foreign keys and other buckets take only the key `right`.
    # `plain` has no conditional writes.

    def s3(self, name):
        bucket, _, key = name.partition("/")
        used = re.search(r"Credential=(\w+)", self.headers.get("Authorization", ""))
        if (used and used[1]) != (None if bucket == "public" else "right"):
            return self.answer(
                403, b"<Error><Code>AccessDenied</Code><Message>No</Message></Error>"
            )
        if "If-None-Match" in self.headers and bucket == "plain":
            return self.answer(501, b"<Error><Code>NotImplemented</Code></Error>")
        if key and self.command == "DELETE":
            self.server.files.pop(name, None)
            return self.answer(204)
        if key and self.command == "PUT":
            self.server.files[name] = self.body
            return self.answer(200, b"", {"ETag": '"1"'})
        if key:
            return self.send_file(name)
        keys, _ = self.listing(bucket)
        sizes = (len(self.server.files[f"{bucket}/{key}"]) for key in keys)
        entries = map("<Contents><Key>{}</Key><Size>{}</Size></Contents>".format, keys, sizes)
        return self.answer(200, f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode())

    # The Planetary Computer: only the newest token opens its containers.

    def planetary_token(self, container):
        if container != "sentinel-1-rtc":
            return self.answer(404)
        self.state["tokens"] += 1
        expiry = f"{datetime.now(UTC) + timedelta(minutes=45):%Y-%m-%dT%H:%M:%SZ}"
        token = f"se={quote(expiry)}&sp=rl&sig={SECRET}{self.state['tokens']}"
        return self.send_json({"msft:expiry": expiry, "token": token})

    def planetary_blob(self, name):
        if name.startswith("public/") or self.query.get("sig") == f"{SECRET}{self.state['tokens']}":
            return self.send_file(name)
        return self.answer(403 if "sig" in self.query else 409)

    # Earthdata Login: to the host that knows the password, and back for a cookie.

    def earthdata(self, name):
        if name == "login":
            cookie = {"Set-Cookie": f"session={SECRET}; Path=/", "Location": self.query["state"]}
            return self.answer(302, b"", cookie)
        if f"session={SECRET}" in self.headers.get("Cookie", ""):
            return self.send_file(name)
        return self.answer(302, b"", {"Location": f"http://urs.test/oauth/authorize?state=/{name}"})

    def earthdata_login(self):
        password = base64.b64encode(f"user:{SECRET}".encode()).decode()
        if self.headers.get("Authorization") != f"Basic {password}":
            return self.answer(401, b"", {"WWW-Authenticate": 'Basic realm="Earthdata"'})
        self.state["logins"] += 1
        back = f"http://datapool.test/login?code=1&state={self.query['state']}"
        return self.answer(302, b"", {"Location": back})

    def data_space(self, name):
        with self.server.lock:
            self.state["open"] += 1
            self.state["most_open"] = max(self.state["most_open"], self.state["open"])
        time.sleep(0.02)
        with self.server.lock:
            self.state["open"] -= 1
        self.send_file(name)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", 0), Providers) as server:
        server.files, server.lock = {}, threading.Lock()
        server.state = dict.fromkeys(["busy", "tokens", "logins", "open", "most_open"], 0)
        server.state["requests"] = []
        os.write(1, b"%d\n" % server.server_port)
        server.serve_forever()
