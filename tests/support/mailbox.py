"""A mail server on loopback that speaks just enough SMTP to take one message."""

import email.policy
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def mailbox():
    """Give a URL for --notify, and a future of the mail that arrives there."""
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as threads:
        server.settimeout(20)
        place = f"127.0.0.1:{server.getsockname()[1]}"
        yield f"mailto://{place}?smtp=127.0.0.1&from=farm@farm.test&to=owner@farm.test", threads.submit(_take, server)


def _take(server):
    with server.accept()[0] as sender, sender.makefile("rb") as lines:
        sender.sendall(b"220 ready\r\n")
        while (command := lines.readline().strip().upper()) not in (b"QUIT", b""):
            if command == b"DATA":
                sender.sendall(b"354 go on\r\n")
                text = b"".join(iter(lines.readline, b".\r\n"))
            sender.sendall(b"250 done\r\n")
        sender.sendall(b"221 bye\r\n")
    return email.message_from_bytes(text, policy=email.policy.default)
