"""A client that is no more than a socket, for what real clients will not do."""

import json
import socket


def request(server, path, body=b"", length=None, headers=""):
    """An open socket, on which a POST has been sent."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(30)
    connection.connect(("127.0.0.1", int(server.url.rpartition(":")[2])))
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}\r\n"
    connection.sendall(f"{head}{headers}\r\n".encode() + body)
    return connection


def status(connection):
    with connection:
        return int(connection.recv(4096).split()[1])
