"""TLS over a plain socket, with as much of a socket's interface as `http.client` uses.

`ssl.SSLSocket` makes several system calls for each 16 KiB record and gives up the GIL around each, and many
threads that do so spend their time waking each other. Here the ciphertext arrives in large pieces, and one
thread at a time decrypts a piece. The protocol and its checks are all the `ssl` module's.
"""

from __future__ import annotations

import io
import os
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

_PIECE_BYTES = 512 << 10


@lru_cache(1)
def _context(authorities: object) -> ssl.SSLContext:
    """Slow to make, so it is kept for as long as the environment names the same `authorities`."""
    return ssl.create_default_context()


@lru_cache(1)
def _turn(process: int) -> threading.Lock:
    return threading.Lock()


class TlsSocket:
    def __init__(self, plain: socket.socket, hostname: str) -> None:
        self.plain = plain
        self.gettimeout, self.settimeout, self.close = plain.gettimeout, plain.settimeout, plain.close
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        context = _context(ssl.get_default_verify_paths())
        self._session = context.wrap_bio(self._incoming, self._outgoing, server_hostname=hostname)
        self._piece = memoryview(bytearray(_PIECE_BYTES))
        self._complete(self._session.do_handshake)

    def _complete(self, operation: Callable[[], object]) -> None:
        while True:
            try:
                operation()
                return self._flush()
            except ssl.SSLWantReadError:
                if not self._receive():
                    raise ConnectionResetError("the server has closed the connection") from None

    def _flush(self) -> None:
        if self._outgoing.pending:
            self.plain.sendall(self._outgoing.read())

    def _receive(self) -> bool:
        self._flush()
        count = self.plain.recv_into(self._piece)
        self._incoming.write(self._piece[:count])
        return count > 0

    def sendall(self, data: bytes) -> None:
        self._complete(lambda: self._session.write(data))

    def recv_into(self, out: memoryview) -> int:
        """0 at the end, proper or not: the caller knows how much to expect."""
        read: Any = self._session.read
        done, size = 0, len(out)
        while True:
            with _turn(os.getpid()), suppress(ssl.SSLWantReadError):
                while done < size and (count := read(size - done, out[done:])):
                    done += count
                return done
            if done or not self._receive():
                return done

    def makefile(self, mode: str) -> io.BufferedReader[_Stream]:
        return io.BufferedReader(_Stream(self))


class _Stream(io.RawIOBase):
    def __init__(self, source: TlsSocket) -> None:
        self._source = source
        self._hold = source.plain.makefile("rb", buffering=0)  # puts off the socket's close until ours

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._source.recv_into(memoryview(buffer))

    def close(self) -> None:
        self._hold.close()
        super().close()
