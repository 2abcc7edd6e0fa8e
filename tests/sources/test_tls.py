"""Reading several TLS records at once neither waits for more nor changes how the next read waits."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from tfrecipe.net.tls import client_context

RECORD = 1 << 14


@pytest.fixture
def connection():
    authority, serving, asking = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), client_context()
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(asking)
    near, far = socket.socketpair()
    with ThreadPoolExecutor(1) as pool:
        accepted = pool.submit(serving.wrap_socket, far, server_side=True)
        with asking.wrap_socket(near, server_hostname="127.0.0.1") as client, accepted.result() as server:
            client.settimeout(0.2)
            yield client, server


def test_the_records_that_have_arrived_are_read_at_once(connection, chance):
    client, server = connection
    server.sendall(data := chance.randbytes(5 * RECORD))
    assert client.recv(3 * RECORD + 1) == data[: 3 * RECORD + 1]
    assert client.recv(RECORD) == data[3 * RECORD + 1 : 4 * RECORD]
    assert client.recv(4 * RECORD) == data[4 * RECORD :]
    with pytest.raises(TimeoutError):
        client.recv(RECORD)


def test_the_last_records_are_read_before_the_end(connection):
    client, server = connection
    server.sendall(bytes(2 * RECORD))
    server.close()
    assert [len(client.recv(4 * RECORD)) for _ in range(2)] == [2 * RECORD, 0]


def test_a_reset_comes_after_the_records_that_arrived_before_it(connection, monkeypatch):
    # Only Python 3.13 and later report a real reset here.
    reads = [bytes(RECORD), ConnectionResetError(), b""]

    def recv(*_):
        if isinstance(read := reads.pop(0), OSError):
            raise read
        return read

    monkeypatch.setattr(ssl.SSLSocket, "recv", recv)
    client, _ = connection
    assert len(client.recv(4 * RECORD)) == RECORD
    with pytest.raises(ConnectionResetError):
        client.recv(4 * RECORD)
