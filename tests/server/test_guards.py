import contextlib
import json
import select
import signal
import socket

import openai
import pytest
from product import CONTEXT, ENVIRONMENT, PATIENCE, Server, run, user, wait_for

ENDLESS = {"prompt": "Once", "ignore_eos": True}
CANCELLED = 'requests_finished_total{reason="cancelled"}'


def refusal(response):
    error = json.loads(response.text)["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return response.status, error["message"]


def read_until(connection, marker):
    data = b""
    while marker not in data:
        more = connection.recv(1 << 16)
        assert more, data[-300:]
        data += more
    return data


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("response_format", {"type": "json_schema"}),
        ("grammar", "root ::= nowhere"),
        ("repetition_penalty", 1e-38),
        ("stop_token_ids", ["a"]),
        ("enable_thinking", "no"),
        ("best_of", 2),
        ("tool_choice", "required"),
        ("tools", [{"type": "custom"}]),
        ("temperature", -1),
        ("top_p", "high"),
        ("n", 0),
        ("max_tokens", 1.5),
        ("seed", "7"),
        ("stop", [1]),
        ("stop", ["a"] * 65),
        ("logit_bias", {"cat": 1}),
        ("top_logprobs", 2),
        ("stream", "yes"),
        ("messages", []),
        ("chat_template_kwargs", dict.fromkeys(map(str, range(257)))),
    ],
)
def test_a_field_that_cannot_be_honoured_is_named(server, name, value):
    with pytest.raises(openai.BadRequestError, match=name) as caught:
        server.chat("Hi", extra_body={name: value})
    assert caught.value.param == name


def test_advisory_fields_are_logged_once(server):
    for _ in range(2):
        server.chat(
            "Hi", model="gpt-4o", store=True, max_tokens=1, response_format={"type": "text"}
        )
    assert (server.log.count("'store'"), server.log.count("'gpt-4o'")) == (1, 1)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/chat/completions", b"{", 400, "not valid JSON"),
        ("/v1/chat/completions", b'{"a": "\xff"}', 400, "not valid JSON"),
        ("/v1/chat/completions", b"[" * 100_000, 400, "nested"),
        ("/v1/chat/completions", b"[]", 400, "object"),
        ("/v1/chat/completions", {"messages": [1]}, 400, "messages[0]"),
        ("/v1/chat/completions", {"messages": [user([{"type": "image_url"}])]}, 400, "only text"),
        ("/v1/chat/completions", None, 405, "POST"),
        ("/v1/completions", {"prompt": [10**6]}, 400, "1000000"),
        ("/v1/completions", {"prompt": ""}, 400, "empty"),
        ("/v1/completions", {"prompt": ["a"] * 129}, 400, "128"),
        ("/v1/completions", b" " * (17 << 20), 413, "16777216"),
        ("/detokenize", {"tokens": [10**6]}, 400, "1000000"),
        ("/v1/completions", {"prompt": [49152]}, 400, "49152"),
        ("/detokenize", {"tokens": [49152]}, 400, "49152"),
        ("/v1/embeddings", {}, 404, "/v1/embeddings"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_requests_get_the_cause(server, path, body, status, cause):
    got, message = refusal(server.fetch(path, body))
    assert got == status and cause in message
    wait_for(lambda: f"{path} with {status}: {message[:20]}" in server.log or status == 413)


def test_plain_http(server):
    assert refusal(server.fetch("/health", headers={"Long": "a" * 40_000}))[0] == 431
    assert (
        json.loads(server.fetch("/tokenize", iter([b'{"content"', b': "Hi"}'])).text)["count"] == 1
    )
    with server.connect() as connection:
        connection.sendall(
            b"POST /tokenize HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 15\r\n\r\n"
        )
        read_until(connection, b"100 Continue")
        connection.sendall(b'{"content":"a"}HEAD /health HTTP/1.1\r\n\r\nnonsense\r\n\r\n')
        answers = read_until(connection, b"not valid HTTP")
        assert answers.count(b"200 OK") == 2 and b'"ok"' not in answers


def test_targets_as_clients_and_proxies_write_them(server):
    for target in ["/models", "/v1/health", "http://127.0.0.1/v1/models?a=1"]:
        assert server.fetch(target).status == 200
    assert server.json("/chat/completions", {"messages": [user("Hi")], "max_tokens": 1})["choices"]
    assert "Content-Length" not in server.fetch("/health", method="OPTIONS").headers


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_has_finished_sending_gets_its_answer(server, stream):
    body = ENDLESS | {"max_tokens": 30, "stream": stream}
    with server.begin("/v1/completions", body) as connection:
        connection.shutdown(socket.SHUT_WR)
        assert read_until(connection, b'"length"').startswith(b"HTTP/1.1 200 OK\r\n")


def test_idle_connections_make_way(server):
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(server.connect()) for _ in range(512)]
        wait_for(lambda: server.fetch("/health").status == 200)
        assert select.select(idle, [], [], PATIENCE)[0]  # One was closed.


def test_large_bodies_take_turns(server):
    header = b"POST /tokenize HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 16000000\r\n\r\n"
    with contextlib.ExitStack() as stack:
        *first, last = [stack.enter_context(server.connect()) for _ in range(4)]
        for connection in first:
            connection.sendall(header)
            read_until(connection, b"100 Continue")
        last.sendall(header)
        assert server.json("/tokenize", {"content": "Hi"})["count"] == 1
        assert not select.select([last], [], [], 0.2)[0]
        first[0].close()
        read_until(last, b"100 Continue")


def test_key_and_origins(server):
    page = {"Origin": "http://page.test"}
    assert refusal(server.fetch("/v1/completions", {"prompt": "a"}, headers=page))[0] == 403
    with Server(
        "--parallel", 8, "--api-key", "secret", "--cors-origin", page["Origin"], key="secret"
    ) as locked:
        assert locked.client.models.retrieve("any").object == "model"
        both = {"Authorization": "Bearer other", "X-Api-Key": "secret"}
        assert locked.fetch("/v1/models", headers=both).status == 200
        for key in ["secre", "secretsecret", "Secret"]:
            with pytest.raises(openai.AuthenticationError):
                locked.client.with_options(api_key=key).models.list()
        assert [locked.fetch(path, headers={}).status for path in ["/health", "/metrics"]] == [
            200,
            401,
        ]
        preflight = locked.fetch("/v1/completions", method="OPTIONS", headers=page)
        assert (preflight.status, preflight.headers["Access-Control-Allow-Origin"]) == (
            204,
            page["Origin"],
        )
        assert locked.fetch("/health", headers={"Origin": "http://other.test"}).status == 403


def test_the_environment_gives_a_key_unless_a_flag_does(monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "MLXCEL_API_KEY", "quiet")
    with Server(key="quiet") as locked:
        assert [locked.fetch("/metrics", headers=h).status for h in (None, {})] == [200, 401]
    with Server("--api-key", "loud", key="quiet") as locked:
        assert locked.fetch("/metrics").status == 401
    monkeypatch.setitem(ENVIRONMENT, "MLXCEL_API_KEY", "")
    assert run("serve", "--port", 0).returncode == 2


def test_mistakes_in_the_flags_show_at_once(server):
    assert run("serve", "--api-key", "").returncode == 2
    taken = run("serve", "--port", server.port)
    assert taken.returncode == 1 and "already in use" in taken.stderr


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_cancels_decoding(server, stream):
    before = server.metric(CANCELLED)
    with server.begin("/v1/completions", ENDLESS | {"stream": stream}):
        wait_for(lambda: server.metric("requests_running") == 1)
    server.wait_until_idle()
    assert server.metric(CANCELLED) == before + 1


def test_hanging_up_cancels_a_prefill_and_keeps_its_pieces(server):
    prompt = list(range(1000, 1000 + CONTEXT - 10))
    before = server.metric("generated_tokens_total")
    with server.begin("/v1/completions", {"prompt": prompt}):
        wait_for(lambda: server.metric("requests_running") == 1)
        server.complete("a", max_tokens=2)  # A piece runs between its steps.
    server.wait_until_idle()
    assert server.metric("generated_tokens_total") == before + 2
    assert server.complete(prompt[:600], max_tokens=1).usage.prompt_tokens_details.cached_tokens > 0


def test_a_waiting_stream_gets_comments_and_a_full_queue_refuses(server):
    many = ENDLESS | {"n": 128, "stream": True}
    with server.begin("/v1/completions", many):
        wait_for(lambda: server.metric("requests_running") == 8)  # Or the two would share them.
        with server.begin("/v1/completions", many) as second:
            assert b"data:" not in read_until(second, b": working\n\n")
            with pytest.raises(openai.RateLimitError):
                server.complete("a", n=64)
    server.wait_until_idle()


def test_sigterm_lets_short_replies_finish_and_ends_long_ones():
    with Server("--parallel", 8) as stopping, stopping.connect():
        long = stopping.begin("/v1/completions", ENDLESS | {"n": 4, "max_tokens": CONTEXT})
        short = iter(stopping.chat("Tell me a story.", stream=True, max_tokens=4))
        next(short)
        wait_for(lambda: stopping.metric("requests_running") >= 4)
        stopping.process.send_signal(signal.SIGTERM)
        assert list(short)[-1].choices[0].finish_reason == "length"
        stopping.process.send_signal(signal.SIGTERM)  # It ends the grace.
        assert b" 503 " in read_until(long, b"the server is stopping")
        stopping.process.wait(60)
