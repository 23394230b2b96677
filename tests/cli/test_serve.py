"""The server with responses and logs that are too large to make with a real model."""

import fcntl
import json
import os
import re
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import pytest
from tiny import PROGRAM, write_model

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
SAMPLED = {"temperature": 1, "seed": 1, "ignore_eos": True, "max_tokens": 150}
WITH_LOGPROBS = {
    CHAT: {"messages": [{"role": "user", "content": "Hi"}], "logprobs": True, "top_logprobs": 20},
    TEXT: {"prompt": "Él", "echo": True, "logprobs": 20},
}


@contextmanager
def serve(model, *flags):
    """Its log is a pipe, which is read until it listens."""
    command = [PROGRAM, "serve", "-m", model, "--device", "cpu", "--threads", "1", "--port", "0"]
    with subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("listening on"))

            def post(path, body):
                connection = HTTPConnection("127.0.0.1", int(line.split(":")[-1]), timeout=120)
                connection.request("POST", path, json.dumps(body))
                response = connection.getresponse()
                text = response.read().decode()
                connection.close()
                return SimpleNamespace(status=response.status, headers=response.headers, text=text)

            yield process, post
        finally:
            process.kill()


def peak_bytes(process):
    return 1024 * int(
        re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]
    )


@pytest.mark.parametrize("path", [CHAT, TEXT])
def test_log_probabilities_take_less_memory_than_their_text(model, path, monkeypatch):
    monkeypatch.setenv("MLXCEL_SDPA_DETERMINISTIC", "1")
    body = WITH_LOGPROBS[path] | SAMPLED
    with serve(model, "--cache-ram", "0", "--parallel", "4") as (process, post):
        short, stream = post(path, body), post(path, body | {"stream": True})
        post(path, body | {"n": 8})
        before = peak_bytes(process)
        long = post(path, body | {"n": 128})
        assert peak_bytes(process) - before < len(long.text)

    assert int(short.headers["Content-Length"]) == len(short.text.encode())
    assert long.headers["Transfer-Encoding"] == "chunked"
    assert long.headers["Content-Type"] == "application/json"
    choices = json.loads(long.text)["choices"]
    assert [choice["index"] for choice in choices] == list(range(128))
    streamed = {}
    for event in re.findall(r"^data: (\{.*)\n\n", stream.text, re.MULTILINE):
        for column, items in json.loads(event)["choices"][0]["logprobs"].items():
            streamed.setdefault(column, []).extend(items)
    assert choices[0]["logprobs"] == json.loads(short.text)["choices"][0]["logprobs"] == streamed
    assert {len(items) for items in streamed.values()} == {150 if path == CHAT else 154}


def fill_the_log(process, post):
    """Gives the number of replies, each of which has a line."""
    fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, 4096)
    for _ in range(60):
        assert post(TEXT, {"prompt": "a", "max_tokens": 1, "n": 128}).status == 200
    return 60 * 128


def test_an_unread_log_stops_no_reply_and_its_losses_are_counted(model):
    with serve(model) as (process, post):
        replies = fill_the_log(process, post)
        process.terminate()
        *lines, last = process.stderr.read().splitlines()
    dropped = int(re.fullmatch(r"warning: .* lines dropped: (\d+)", last)[1])
    assert 0 < dropped < replies <= len(lines) + dropped


def test_an_unread_log_does_not_keep_the_server_from_ending(model):
    with serve(model) as (process, post):
        fill_the_log(process, post)
        process.terminate()
        assert process.wait(120) == 0


def test_new_weights_in_its_file_stop_it_and_a_new_time_does_not(tmp_path):
    model, other = write_model(tmp_path / "one", seed=1), write_model(tmp_path / "other", seed=2)
    weights, body = model / "model.safetensors", {"prompt": "Hi", "max_tokens": 2}
    with serve(model) as (process, post):
        os.utime(weights, (0, 0))
        assert post(TEXT, body).status == 200
        with weights.open("r+b") as file:
            file.write((other / weights.name).read_bytes())
        assert post(TEXT, body).status == 500
        assert f"{weights} was overwritten" in process.stderr.read()
