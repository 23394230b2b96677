"""Starts mlxcel-run as a user would."""

import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import anthropic
import openai

PROGRAM = os.environ.get("MLXCEL_RUN", str(Path(__file__).parents[2] / "build/bin/mlxcel-run"))
MODEL = ["-m", "HuggingFaceTB/SmolLM2-135M-Instruct", "--device", "cpu"]
CONTEXT = 2048
# A host's proxy, which the `openai` client would obey, cannot reach a server on this machine.
os.environ["no_proxy"] = "127.0.0.1," + os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
ENVIRONMENT = os.environ | {"MLXCEL_SDPA_DETERMINISTIC": "1"}
GREEDY: dict[str, Any] = {"model": "any", "temperature": 0}
PATIENCE = 600  # The first start downloads and compiles.


def run(command, *flags, stdin=""):
    arguments = [PROGRAM, command, *MODEL, "-c", str(CONTEXT), *map(str, flags)]
    return subprocess.run(
        arguments, input=stdin, capture_output=True, text=True, env=ENVIRONMENT, timeout=PATIENCE
    )


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def user(text):
    return {"role": "user", "content": text}


class Server:
    def __init__(
        self, *flags, key="none", context=CONTEXT, deterministic=True, model=MODEL, variables=()
    ):
        self.key = key
        self.log_file = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [PROGRAM, "serve", *map(str, [*model, "-c", context, "--port", 0, *flags])],
            stderr=self.log_file,
            env=(ENVIRONMENT if deterministic else os.environ) | dict(variables),
        )
        wait_for(lambda: "listening on" in self.log or self.process.poll() is not None)
        found = re.search(r"listening on http://127\.0\.0\.1:(\d+)", self.log)
        assert found, self.log
        self.port = int(found[1])
        self.client = self.new_client()
        # These check each response against the clients' own types.
        strict = {"api_key": key, "max_retries": 0, "_strict_response_validation": True}
        url = f"http://127.0.0.1:{self.port}"
        self.responses = openai.OpenAI(base_url=url + "/v1", timeout=PATIENCE, **strict).responses
        self.messages = anthropic.Anthropic(base_url=url, timeout=PATIENCE, **strict).messages

    def new_client(self):
        url = f"http://127.0.0.1:{self.port}/v1"
        return openai.OpenAI(base_url=url, api_key=self.key, max_retries=0, timeout=PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """A crash or a sanitizer's report shows here, as the exit status."""
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log[-4000:]

    @property
    def log(self):
        return Path(self.log_file.name).read_text(errors="replace")

    def chat(self, messages, **fields):
        messages = [user(messages)] if isinstance(messages, str) else messages
        fields = {"max_tokens": 8, **GREEDY, **fields}
        return self.client.chat.completions.create(messages=messages, **fields)

    def complete(self, prompt, **fields):
        fields = {"max_tokens": 4, **GREEDY, **fields}
        return self.client.completions.create(prompt=prompt, **fields)

    def fetch(self, path, body=None, method=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        headers = {"Authorization": f"Bearer {self.key}"} if headers is None else headers
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers)
        response = connection.getresponse()
        text = response.read().decode()
        connection.close()
        return SimpleNamespace(status=response.status, headers=response.headers, text=text)

    def json(self, path, body=None):
        return json.loads(self.fetch(path, body).text)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def begin(self, path, body):
        """Sends a request, and leaves reading or hanging up to the caller."""
        data = json.dumps(body)
        connection = self.connect()
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nContent-Length: {len(data)}\r\n\r\n{data}".encode()
        )
        return connection

    def metric(self, name):
        lines = self.fetch("/metrics").text.splitlines()
        return float(dict(line.split(" ", 1) for line in lines)[f"mlxcel_{name}"])

    def wait_until_idle(self):
        wait_for(lambda: self.metric("requests_running") + self.metric("requests_waiting") == 0)


def events(response):
    """Of a stream whose events are named."""
    found = re.findall(r"event: (.*)\ndata: (.*)\n\n", response.text)
    assert all(json.loads(data)["type"] == name for name, data in found)
    return [json.loads(data) for _, data in found]


def joined(stream, field="content"):
    return "".join(
        getattr(choice.delta, field, None) or "" for chunk in stream for choice in chunk.choices
    )
