"""Clients that stop half way hold neither memory nor a connection for good."""

import json
import socket
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from starlette.responses import Response

from streamcf.config.http import HttpConfig
from streamcf.http.bodies import MAX_LARGE_POSTS
from streamcf.http.connections import MAX_HEADER_BYTES, MAX_PIPELINED

MEGABYTE = 2**20
PURCHASE = {"type": "purchase", "user": "new", "item": "r3"}
GET = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n"


def post_head(length):
    return b"POST /v1/events HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n" % length


@pytest.fixture
def connect(stack):
    def connect(url, sent=b""):
        client = stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=20))
        client.sendall(sent)
        return client

    return connect


def read_until_closed(client):
    """Raises TimeoutError if the server keeps the connection open."""
    received = bytearray()
    with suppress(ConnectionError):
        while data := client.recv(MEGABYTE):
            received += data
    return received


def test_an_unfinished_post_gets_408_and_stores_nothing(open_site, connect):
    site = open_site(http={"client_timeout": 0.2})
    body = json.dumps(PURCHASE).encode()
    answer = read_until_closed(connect(site.url, post_head(len(body) + 1) + body))
    assert answer.startswith(b"HTTP/1.1 408") and b"nothing was taken" in answer
    site.engine.start()
    site.http.post("/v1/events", json=PURCHASE | {"user": "later"}).raise_for_status()
    assert site.reader.history("new") == []


def test_a_connection_is_closed_wherever_its_client_stalls(open_site, connect):
    url = open_site(http={"client_timeout": 0.2, "max_body_bytes": 10}).url
    stalled = [connect(url, sent) for sent in (b"", GET[:10], GET[:-2], GET + GET[:10])]
    # Any byte after an answer cancels the server's own timer for idle connections.
    for request, afterwards in ((GET, b"\r\n"), (post_head(20), b"x" * 10), (post_head(20), b"x" * 20)):
        stalled.append(connect(url, request))
        assert stalled[-1].recv(4096).startswith(b"HTTP/1.1")
        stalled[-1].sendall(afterwards)
    for client in stalled:
        read_until_closed(client)


def test_headers_that_trickle_in_do_not_extend_the_deadline(serve_app, connect):
    client = connect(serve_app(Response(), HttpConfig(client_timeout=0.1)), GET[:-2])
    with pytest.raises(ConnectionError):
        for _ in range(500):
            client.sendall(b"a: b\r\n")
            time.sleep(0.02)


def test_an_answer_that_is_not_read_is_dropped(serve_app, connect):
    size = 40 * MEGABYTE  # more than the kernel's buffers take
    url = serve_app(Response(bytes(size)), HttpConfig(client_timeout=0.1))
    reader = connect(url, GET)
    reader.recv(1)
    read_until_closed(connect(url))  # its deadline comes after the reader's
    assert len(read_until_closed(reader)) < size / 2


def test_the_servers_own_work_does_not_count_against_the_client(open_site):
    site = open_site(http={"client_timeout": 0.1})
    take = site.intake.take
    site.intake.take = lambda body, **options: time.sleep(0.8) or take(body, **options)
    site.engine.start()
    assert site.http.post("/v1/events", json=PURCHASE).json()["accepted"] == 1


def test_endless_headers_trailers_and_pipelines_are_cut_off(open_site, connect):
    url = open_site().url
    filler = b"x-filler: " + b"x" * MAX_HEADER_BYTES
    assert read_until_closed(connect(url, GET[:-2] + filler)).startswith(b"HTTP/1.1 431")
    chunked = (
        b"POST /v1/events HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n1\r\n[\r\n0\r\n"
    )
    trailing = connect(url, chunked)
    with suppress(ConnectionError):
        trailing.sendall(filler * 5)
    read_until_closed(trailing)
    assert read_until_closed(connect(url, GET * 4 * MAX_PIPELINED)).count(b"200 OK") < MAX_PIPELINED


def test_past_the_limit_the_longest_idle_connection_makes_room(open_site, connect):
    site = open_site(http={"max_connections": 3})
    oldest, *others = (connect(site.url) for _ in range(3))
    assert site.http.get("/v1/recommend").status_code == 200
    assert read_until_closed(oldest) == b""
    for client in others:
        client.sendall(GET)
        assert client.recv(4096).startswith(b"HTTP/1.1 200")


def test_unfinished_posts_hold_little_memory_and_let_small_posts_by(open_site, connect, stack):
    site = open_site()
    site.engine.start()
    site.http.post("/v1/events", json=PURCHASE).raise_for_status()
    part = bytes(3 * MEGABYTE)
    clients = [connect(site.url, post_head(4 * MEGABYTE)) for _ in range(4 * MAX_LARGE_POSTS)]
    tracemalloc.start()
    stack.callback(tracemalloc.stop)

    def send(client):
        client.settimeout(0.5)
        with suppress(TimeoutError):
            client.sendall(part)

    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(send, clients))
    for _ in range(20):  # the server reads what it is willing to meanwhile
        assert site.http.post("/v1/events", json=PURCHASE).json()["accepted"] == 1
    assert tracemalloc.get_traced_memory()[1] < len(clients) * len(part) * 0.7


def test_large_posts_past_the_limit_wait_for_their_turn(open_site):
    site = open_site()
    site.engine.start()
    body = json.dumps(PURCHASE) + " " * 200_000
    with ThreadPoolExecutor(3 * MAX_LARGE_POSTS) as pool:
        answers = pool.map(lambda _: site.http.post("/v1/events", content=body), range(3 * MAX_LARGE_POSTS))
    assert {answer.status_code for answer in answers} == {200}
