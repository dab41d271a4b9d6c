"""The network between a submitter and a head, on loopback, with the faults that a real one has."""

import socket
import threading
from contextlib import suppress


class Proxy:
    """Takes a login in front of the dashboard, and can cut every connection."""

    def __init__(self, url, port=0):
        self._server, self._sockets = socket.create_server(("127.0.0.1", port)), []
        self.host = f"127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, args=(int(url.rpartition(":")[2]),), daemon=True).start()

    def _accept(self, port):
        with suppress(OSError):
            while True:
                pair = self._server.accept()[0], socket.create_connection(("127.0.0.1", port))
                self._sockets += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target):
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(data.replace(b"Authorization: Basic", b"Login: Basic"))
            target.shutdown(socket.SHUT_WR)

    def cut(self):
        for one in self._sockets[:]:
            with suppress(OSError), one:
                one.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._server.close()
        self.cut()
