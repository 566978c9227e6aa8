"""Connections, TLS, proxies, redirects and rate limits behave as the HTTP specification says."""

import base64
import gc
import itertools
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import fsspec
import numpy as np
import pytest
from images import jpeg, write_rec
from storage.records import PAYLOADS, data_of
from stores import Front, folder_answers, our_threads

import recio
from recio.errors import RecioWarning, StorageError
from recio.storage._paths import open_file


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def headers_seen(front):
    """Returns a list that gathers the headers of each later request."""
    seen = []
    answer = front.answer

    def noting(method, target, headers):
        seen.append(headers)
        return answer(method, target, headers)

    front.answer = noting
    return seen


def test_https_checks_the_authority_and_the_name(rec, secure, monkeypatch):
    with pytest.raises(StorageError, match="not trusted: Hostname mismatch"):
        recio.RecordFile(f"https://localhost:{secure.server_port}/train.rec")
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(StorageError, match=r"not trusted: self.signed"):
        recio.RecordFile(f"{secure.url}/train.rec")


def test_https_outlasts_faults(secure, tmp_path):
    payloads = [*PAYLOADS, np.random.default_rng(0).bytes(3_000_001)]
    write_rec(tmp_path / "train.rec", payloads)
    faults = itertools.cycle([None, "cut", None, "drop"])
    secure.fault = lambda path, span: next(faults)

    assert data_of(f"{secure.url}/train.rec") == payloads


def test_https_works_through_a_proxy_and_without_keep_alive(rec, secure, web, monkeypatch):
    def closing(*request):
        status, headers, body = folder_answers(rec.parent)(*request)
        return status, {**headers, "Connection": "close"}, body

    secure.answer = closing
    monkeypatch.setenv("https_proxy", web.url)
    monkeypatch.setenv("no_proxy", "")

    assert recio.RecordFile(f"{secure.url}/train.rec")[19].data == PAYLOADS[19]
    assert web.sent(f":{secure.server_port}")


def test_a_redirect_is_followed_without_the_configured_headers(rec, web, monkeypatch):
    tokens = {"first": set(), "second": set()}

    def redirect(method, target, headers):
        tokens["first"].add(headers["Authorization"])
        return 302, {"Location": web.url + target, "Content-Length": 0}, b""

    def serve(method, target, headers):
        tokens["second"].add(headers["Authorization"])
        return folder_answers(rec.parent)(method, target, headers)

    web.answer = serve
    monkeypatch.setitem(fsspec.config.conf, "http", {"headers": {"Authorization": "Bearer dummy"}})
    with Front(redirect) as first:
        assert data_of(f"{first.url}/train.rec") == PAYLOADS

    assert tokens == {"first": {"Bearer dummy"}, "second": {None}}


def test_the_proxy_variable_is_followed(rec, web, monkeypatch):
    with Front(folder_answers(rec.parent)) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")

        assert data_of(f"{web.url}/train.rec") == PAYLOADS
        assert proxy.sent()
        assert not web.sent()


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_an_https_proxy_gets_its_password_inside_tls(rec, web, secure, tls, monkeypatch, scheme):
    origin = secure if scheme == "https" else web
    origin_headers = headers_seen(origin)
    logins = []
    with Front(folder_answers(rec.parent), tls) as proxy:

        class Noting(proxy.RequestHandlerClass):
            def parse_request(self):
                is_valid = super().parse_request()
                logins.append(self.headers["Proxy-Authorization"])
                return is_valid

        proxy.RequestHandlerClass = Noting
        monkeypatch.setenv(f"{scheme}_proxy", proxy.url.replace("://", "://me:p%40ss@"))
        monkeypatch.setenv("no_proxy", "")

        assert recio.RecordFile(f"{origin.url}/train.rec")[19].data == PAYLOADS[19]

    assert set(logins) == {basic("me:p@ss")}
    assert not any("Proxy-Authorization" in headers for headers in origin_headers)


def test_a_host_in_no_proxy_is_asked_directly(rec, web, monkeypatch):
    with Front(folder_answers(rec.parent)) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")

        assert data_of(f"{web.url}/train.rec") == PAYLOADS
        assert not proxy.sent("")


@pytest.mark.parametrize("configured", [{}, {"user-agent": "mine"}])
def test_requests_name_their_client_once(rec, web, monkeypatch, configured):
    monkeypatch.setitem(fsspec.config.conf, "http", {"headers": configured})
    seen = headers_seen(web)

    data_of(f"{web.url}/train.rec")

    (agent,) = {agent for headers in seen for agent in headers.get_all("User-Agent")}
    assert agent.startswith("mine" if configured else "recio")
    assert set(map(str.lower, seen[0])) == {"host", "accept-encoding", "user-agent", "range"}


def test_a_login_and_a_query_arrive_as_they_were_given(rec, web):
    seen = headers_seen(web)
    targets = set()
    web.fault = lambda path, span: targets.add(path)

    open_file(f"{web.url.replace('://', '://me:p%2Fw@')}/train.rec?sig=a%2fb~+c")

    assert seen[0]["Authorization"] == basic("me:p/w")
    assert targets == {"/train.rec?sig=a%2fb~+c"}


def in_chunks(status, headers, body):
    pieces = [body[start : start + 4000] for start in range(0, len(body), 4000)]
    headers = {key: value for key, value in headers.items() if key != "Content-Length"}
    encoded = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""])
    return status, {**headers, "Transfer-Encoding": "chunked"}, encoded


def test_chunked_answers_keep_their_connection(rec, web):
    web.answer = lambda *request: in_chunks(*folder_answers(rec.parent)(*request))
    records = recio.RecordFile(f"{web.url}/train.rec")
    connections = len(web._clients)

    assert [record.data for record in records] == PAYLOADS
    assert len(web._clients) == connections


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize("size", [0, 1, 2, 10_000])
def test_a_200_for_a_range_of_the_whole_file_is_accepted(web, tmp_path, size, is_chunked):
    content = np.random.default_rng(0).bytes(size)
    (tmp_path / "file").write_bytes(content)

    def whole_as_200(method, target, headers):
        if int(headers["Range"].partition("-")[2]) + 1 >= size:
            del headers["Range"]
        answer = folder_answers(tmp_path)(method, target, headers)
        return in_chunks(*answer) if is_chunked else answer

    web.answer = whole_as_200

    assert open_file(f"{web.url}/file").read(0, size + 1) == content


@pytest.mark.parametrize("offset", [0, 100])
def test_a_200_for_a_part_of_the_file_is_refused(rec, web, offset):
    file = open_file(f"{web.url}/train.rec")
    web.fault = lambda path, span: "whole"

    with pytest.raises(StorageError, match="does not serve byte ranges"):
        file.read(offset, 100)


def with_content_range(folder, change):
    def answer(*request):
        status, headers, body = folder_answers(folder)(*request)
        return status, {**headers, "Content-Range": change(headers["Content-Range"])}, body

    return answer


def test_the_unit_of_a_range_may_have_any_letter_case(rec, web):
    web.answer = with_content_range(rec.parent, str.capitalize)

    assert open_file(f"{web.url}/train.rec").read(10, 100) == rec.read_bytes()[10:110]


def test_a_server_that_keeps_the_size_to_itself_is_refused_for_that(rec, web):
    web.answer = with_content_range(rec.parent, lambda value: value.partition("/")[0] + "/*")

    with pytest.raises(StorageError, match="does not tell the file's size"):
        open_file(f"{web.url}/train.rec")


def test_connections_that_died_in_the_pool_cost_one_timeout(rec, web, monkeypatch):
    records = recio.RecordFile(f"{web.url}/train.rec")
    together = threading.Barrier(8, timeout=20)
    handlers = set()

    def meet(path, span):
        handlers.add(threading.current_thread())
        together.wait()

    web.fault = meet
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(records.__getitem__, range(8)))
    stalls = []

    def stall_the_old(path, span):
        if threading.current_thread() in handlers:
            stalls.append(path)
            return "stall"

    web.fault = stall_the_old
    monkeypatch.setenv("RECIO_STORAGE_TIMEOUT", "1.5")

    assert records[0].data == PAYLOADS[0]
    with ThreadPoolExecutor(8) as pool:
        assert [record.data for record in pool.map(records.__getitem__, range(21))] == PAYLOADS
    assert len(stalls) == 1


@pytest.fixture
def gate(web):
    """Redirects to `web`, with a link that holds the number in `gate.link`."""

    def redirect(method, target, headers):
        return 302, {"Location": f"{web.url}{target}?link={front.link}", "Content-Length": 5}, b"Found"

    with Front(redirect) as front:
        front.link = 1
        yield front


def test_a_redirects_target_and_the_connections_are_used_again(rec, web, gate):
    records = recio.RecordFile(f"{gate.url}/train.rec")
    connections = len(web._clients)

    assert [record.data for record in records] == PAYLOADS
    assert len(gate.sent()) == len(gate._clients) == 1
    assert len(web._clients) == connections


@pytest.mark.parametrize("fault", [400, 403, 404, 503, "drop"])
def test_a_target_that_fails_is_asked_for_again(rec, web, gate, fault):
    records = recio.RecordFile(f"{gate.url}/train.rec")
    gate.link = 2
    web.fault = lambda path, span: fault if path.endswith("link=1") else None

    assert [record.data for record in records] == PAYLOADS
    assert len(gate.sent()) == 2


@pytest.mark.parametrize(
    ("location", "words"), [("/train.rec", "redirects more than 8"), ("file:///train.rec", "no valid HTTP")]
)
def test_a_redirect_that_leads_nowhere_is_refused(web, location, words):
    web.answer = lambda *request: (307, {"Location": location, "Content-Length": 0}, b"")

    with pytest.raises(StorageError, match=words):
        recio.RecordFile(f"{web.url}/train.rec")


@pytest.mark.parametrize(
    ("status", "header", "value"),
    [
        (429, "Retry-After", lambda: "1"),
        (503, "retry-after", lambda: formatdate(time.time() + 2, usegmt=True)),
        (429, "RateLimit", lambda: '"resolvers";r=0;t=1'),
    ],
)
def test_a_rate_limit_is_waited_out_beyond_the_time_limit(rec, web, monkeypatch, status, header, value):
    records = recio.RecordFile(f"{web.url}/train.rec")
    monkeypatch.setenv("RECIO_STORAGE_TIMEOUT", "0.8")
    times = []

    def limited(*request):
        times.append(time.monotonic())
        if len(times) == 1:
            return status, {header: value(), "Content-Length": 0}, b""
        return folder_answers(rec.parent)(*request)

    web.answer = limited

    with pytest.warns(RecioWarning, match="limits requests"):
        assert records[3].data == PAYLOADS[3]

    assert times[1] - times[0] > 0.9


def test_an_endless_rate_limit_is_an_error_at_once(web):
    web.answer = lambda *request: (429, {"Retry-After": 7200, "Content-Length": 0}, b"")

    with pytest.raises(StorageError, match="asks for 7200 s"):
        recio.RecordFile(f"{web.url}/train.rec")


def test_a_retry_after_that_cannot_be_read_is_passed_over(rec, web):
    answers = iter([(503, {"Retry-After": "soon", "Content-Length": 0}, b"")])
    web.answer = lambda *request: next(answers, None) or folder_answers(rec.parent)(*request)

    assert data_of(f"{web.url}/train.rec") == PAYLOADS


def test_closing_releases_the_connections(rec, web):
    gc.collect()
    handlers = set()
    web.fault = lambda path, span: handlers.add(threading.current_thread())
    records = recio.RecordFile(f"{web.url}/train.rec")
    assert any(handler.is_alive() for handler in handlers)

    records.close()
    gc.collect()

    for handler in handlers:
        handler.join()  # It ends only when its connection does.
    with pytest.raises(StorageError, match="closed"):
        records[0]


@pytest.fixture
def stalling(secure, tmp_path):
    """Sends half of each long answer over TLS, and then nothing. Its event is set by then."""
    write_rec(tmp_path / "train.rec", [jpeg(8, 8).ljust(100_000, b"\0")] * 8)
    secure.has_stalled = threading.Event()

    def half(*request):
        status, headers, body = folder_answers(tmp_path)(*request)
        if len(body) > 200_000:
            secure.has_stalled.set()
            body = body[: len(body) // 2]
        return status, headers, body

    secure.answer = half
    return secure


def test_close_interrupts_a_stalled_body(stalling, no_time_limits):
    loader = recio.Loader(f"{stalling.url}/train.rec", 8)
    threading.Thread(target=lambda: stalling.has_stalled.wait() and loader.close(), daemon=True).start()

    with pytest.raises(ValueError, match="closed"):
        next(iter(loader))

    assert not our_threads()


@pytest.mark.posix
def test_ctrl_c_interrupts_a_stalled_body(stalling, no_time_limits):
    code = f"import recio; list(recio.Loader('{stalling.url}/train.rec', 8))"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True) as process:
        try:
            stalling.has_stalled.wait()
            process.send_signal(signal.SIGINT)
            errors = process.communicate()[1]
        finally:
            process.kill()

    assert errors.rstrip().endswith("KeyboardInterrupt")
