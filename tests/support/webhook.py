"""A real HTTP server on loopback that stands where a chat service's webhook would. conftest.py has its fixture."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "s3cr3t-t0ken"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if hook.hangs:
            # A byte now and then defeats any timeout on a single read.
            self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while hook.hangs and not self.wfile.closed:
                self.wfile.write(b"x")
                time.sleep(0.2)
            return
        if hook.status < 300:
            hook.received.append(json.loads(body))
        self.send_response(hook.status)
        self.end_headers()
        self.wfile.write(self.path.encode() if hook.status >= 300 else b"")  # an error page that quotes the secret

    def log_message(self, *arguments):
        pass


class Webhook(ThreadingHTTPServer):
    """It keeps the JSON of each POST. Apprise's `json://` sends `title`, `message` and `type`.

    `url` is for --notify, and holds SECRET. `http_url` is for any other sender. Set `status` to refuse messages, or
    `hangs` to answer without end.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.received, self.status, self.hangs = [], 200, False
        self.place = f"127.0.0.1:{self.server_port}/{SECRET}"
        self.url, self.http_url = f"json://{self.place}", f"http://{self.place}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def take(self):
        """Return what has arrived since the last call."""
        taken, self.received = self.received, []
        return taken

    def handle_error(self, request, address):
        """Ignore a sender that has given up."""

    def __exit__(self, *error):
        self.hangs = False
        self.shutdown()
        self.server_close()
