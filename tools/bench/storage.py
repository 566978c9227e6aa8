"""The loader on slow storage.

disk: the face job, evicted from the page cache, beside fio's random reads of the same file.
s3:   the photo job with shuffle="blocks" from a server on loopback that delays each request, beside the same
      job from the page cache. The server shares this machine's cores, so its CPU time is shown too.
      "sendfile" is a minimal server of S3's GET. "rclone" is `rclone serve s3` behind a delaying relay.
      "tls" is the minimal server with encryption.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import shutil
import socket
import socketserver
import ssl
import statistics
import subprocess
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import fsspec
from jobs import TRANSFORMS, arguments, face_job, photo_job, processor, warm

import recio
from recio.storage._page_cache import PageCacheWatch

BATCH_SIZE = 256
COLD_SHARE = 0.15  # of an epoch is timed, since neighbouring records share pages and so warm each other
KEY = "dummy"


def evict(path: Path) -> None:
    for file in path.parent.glob(f"{path.stem}.*"):
        with file.open("rb") as stream:
            os.fsync(stream.fileno())
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def own_copy(path: Path) -> Path:
    """So that evicting it disturbs no other benchmark."""
    folder = path.parent / "cold"
    folder.mkdir(exist_ok=True)
    for file in path.parent.glob(f"{path.stem}.*"):
        if not (folder / file.name).exists():
            shutil.copyfile(file, folder / file.name)
    return folder / path.name


def fio_rate(path: Path, block_bytes: int, depth: int) -> float:
    command = ["fio", "--name=random", f"--filename={path}", "--readonly", "--rw=randread", "--direct=1"]
    command += ["--ioengine=libaio", f"--iodepth={depth}", f"--bs={block_bytes}", "--blockalign=4096"]
    command += ["--norandommap", "--runtime=1", "--time_based", "--output-format=json"]
    report = subprocess.run(command, capture_output=True, check=True).stdout
    return json.loads(report)["jobs"][0]["read"]["iops"]


def first_part_rate(path: Path, threads: int, shuffle: bool | str, is_cold: bool) -> float:
    """From the first `next`, so the time to notice cold storage counts."""
    with recio.Loader(path, BATCH_SIZE, TRANSFORMS["face"], shuffle=shuffle, threads=threads) as loader:
        (evict if is_cold else warm)(path)
        start = time.perf_counter()
        images = sum(batch.valid for batch in islice(loader, int(COLD_SHARE * len(loader))))
        return images / (time.perf_counter() - start)


def disk(path: Path, threads: int, repeats: int) -> None:
    path = own_copy(path)
    block = round(path.stat().st_size / len(recio.RecordFile(path)) / 4096 + 1) * 4096  # the pages it touches

    def unaided() -> float:
        with mock.patch.object(PageCacheWatch, "observe"):
            return first_part_rate(path, threads, True, is_cold=True)

    runs = {
        f"fio, {block // 1024} KiB, 1 in flight": lambda: fio_rate(path, block, 1),
        f"fio, {block // 1024} KiB, 128 in flight": lambda: fio_rate(path, block, 128),
        "page cache": lambda: first_part_rate(path, threads, True, is_cold=False),
        "evicted": lambda: first_part_rate(path, threads, True, is_cold=True),
        "evicted, no reading ahead": unaided,
        'evicted, shuffle="blocks"': lambda: first_part_rate(path, threads, "blocks", is_cold=True),
    }
    rounds = [[run() for run in runs.values()] for _ in range(repeats)]
    medians = [statistics.median(rates) for rates in zip(*rounds, strict=True)]
    limit = min(medians[1:3])
    for name, median, rates in zip(runs, medians, zip(*rounds, strict=True), strict=True):
        print(f"{name:28} {median:8,.0f}/s ({min(rates):,.0f} to {max(rates):,.0f}) {median / limit:5.0%}")
    print("Shares are of the disk's rate or the rate from the page cache, whichever is lower.")


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256
    folder: Path
    delay: float
    upstream: int

    def use_tls(self, folder: str) -> None:
        """With a new certificate, which this process is told to trust."""
        key, certificate = f"{folder}/key.pem", f"{folder}/certificate.pem"
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=benchmark"]
        command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
        subprocess.run(command, capture_output=True, check=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        os.environ["SSL_CERT_FILE"] = certificate


class Sendfile(socketserver.StreamRequestHandler):
    server: Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError):
            while lines := list(iter(lambda: self.rfile.readline().strip().decode(), "")):
                time.sleep(self.server.delay)
                span = next(line for line in lines if line.startswith("Range: ")).partition("=")[2]
                self.answer(Path(urlsplit(lines[0].split()[1]).path).name, *map(int, span.split("-")))

    def answer(self, name: str, first: int, last: int) -> None:
        with (self.server.folder / name).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            count = min(last + 1, size) - first
            self.wfile.write(
                f'HTTP/1.1 206 Partial Content\r\nETag: "{size}"\r\nContent-Length: {count}\r\n'
                f"Content-Range: bytes {first}-{first + count - 1}/{size}\r\n\r\n".encode()
            )
            if isinstance(self.connection, ssl.SSLSocket):
                self.wfile.write(os.pread(file.fileno(), count, first))
                return
            while count:
                sent = os.sendfile(self.connection.fileno(), file.fileno(), first, count)
                first, count = first + sent, count - sent


class Relay(socketserver.StreamRequestHandler):
    """Delays each request. Answers pass through the kernel without a copy."""

    server: Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with socket.create_connection(("127.0.0.1", self.server.upstream)) as upstream, suppress(OSError):
            threading.Thread(target=self.pass_answers, args=(upstream,), daemon=True).start()
            while request := self.connection.recv(1 << 16):
                time.sleep(self.server.delay)
                upstream.sendall(request)
            upstream.shutdown(socket.SHUT_RDWR)

    def pass_answers(self, upstream: socket.socket) -> None:
        out, into = os.pipe()
        with open(out), open(into, "w"), suppress(OSError):
            while count := os.splice(upstream.fileno(), into, 1 << 20):
                while count:
                    count -= os.splice(out, self.connection.fileno(), count)


@contextmanager
def rclone(folder: Path) -> Iterator[tuple[int, int]]:
    """Its port and its process id. `folder` is the one bucket."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["rclone", "serve", "s3", str(folder.parent), f"--addr=127.0.0.1:{port}", "--quiet"]
    with subprocess.Popen([*command, f"--auth-key={KEY},{KEY}", "--etag-hash="]) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield port, process.pid
        finally:
            process.terminate()


@contextmanager
def serving(kind: str, folder: Path, delay: float) -> Iterator[list[int]]:
    """Points fsspec at the server, and yields the ids of its processes."""
    with ExitStack() as stack:
        server = stack.enter_context(Server(("127.0.0.1", 0), Relay if kind == "rclone" else Sendfile))
        server.folder, server.delay, ids = folder, delay, []
        if kind == "rclone":
            server.upstream, *ids = stack.enter_context(rclone(folder))
        if kind == "tls":
            server.use_tls(stack.enter_context(tempfile.TemporaryDirectory()))
        # Some kernels default to BBR, whose pacing timers cost the shared cores more than the transfer.
        server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        stack.callback(process.kill)
        os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_DEFAULT_REGION="us-east-1")
        endpoint = f"{'https' if kind == 'tls' else 'http'}://127.0.0.1:{server.server_address[1]}"
        fsspec.config.conf["s3"] = {"endpoint_url": endpoint, "key": KEY, "secret": KEY}
        yield [*ids, process.pid]


def cpu_seconds(ids: list[int]) -> float:
    fields = [Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split() for each in ids]
    return sum(int(row[11]) + int(row[12]) for row in fields) / os.sysconf("SC_CLK_TCK")


def one_epoch(loader: recio.Loader, server: list[int]) -> tuple[float, float, float]:
    """Images/s, and the CPU microseconds per image here and in the server. The epoch's start counts."""
    start, here, there = time.perf_counter(), time.process_time(), cpu_seconds(server)
    images = sum(batch.valid for batch in loader)
    elapsed = time.perf_counter() - start
    used = time.process_time() - here, cpu_seconds(server) - there
    return images / elapsed, used[0] / images * 1e6, used[1] / images * 1e6


def s3(path: Path, options: argparse.Namespace) -> None:
    path = warm(path).resolve()
    url = f"s3://{path.parent.name}/{path.name}"
    warnings.filterwarnings("ignore", ".* is named more than once")
    with (
        serving(options.server, path.parent, options.delay_ms / 1000) as server,
        tempfile.TemporaryDirectory(dir=path.parent) as cache,
    ):

        def loader(where: str | Path, **more: str) -> recio.Loader:
            paths, transform = [where] * options.copies, TRANSFORMS["photo"]
            return recio.Loader(
                paths, BATCH_SIZE, transform, shuffle="blocks", threads=options.threads, **more
            )

        loaders = {"local": loader(path), "s3": loader(url)}
        if options.cache:
            loaders["s3, disk cache filled"] = loader(url, cache="disk", cache_dir=cache)
        for each in loaders.values():
            for _ in each:
                pass
        os.sync()
        rounds = [[one_epoch(each, server) for each in loaders.values()] for _ in range(options.repeats)]
    for number, name in enumerate(loaders):
        rate, here, there = map(statistics.median, zip(*(row[number] for row in rounds), strict=True))
        shares = [row[number][0] / row[0][0] for row in rounds]
        share = f"{statistics.median(shares):5.0%} ({min(shares):.0%} to {max(shares):.0%})"
        print(
            f"{name:22} {rate:6,.0f}/s {share}"
            f"  CPU per image: {here:3.0f} us here, {there:3.0f} us in the server"
        )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("storage", choices=["disk", "s3"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5, help="the median is shown")
    parser.add_argument("--server", choices=["sendfile", "tls", "rclone"], default="sendfile")
    parser.add_argument("--delay-ms", type=float, default=20)
    parser.add_argument("--copies", type=int, default=1, help="list the file this often, for longer epochs")
    parser.add_argument("--cache", action="store_true", help='also time a filled cache="disk"')
    options = parser.parse_args()
    program = "fio" if options.storage == "disk" else "rclone" if options.server == "rclone" else None
    if program and not shutil.which(program):
        parser.error(f"this needs the program {program}")
    print(processor())
    if options.storage == "disk":
        disk(face_job(options.photos, options.work), options.threads, options.repeats)
    else:
        s3(photo_job(options.photos, options.work), options)


if __name__ == "__main__":
    main()
