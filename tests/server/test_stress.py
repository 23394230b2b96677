"""Mixed requests from many clients. At full size: pytest tests/server -k stress --requests 2000"""

import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from product import Server, joined, user, wait_for

QUESTIONS = ["Name a colour.", "Count to three.", "Say hello.", "What is 2 + 2?"]
PROMPTS = ["The sky is", "def add(a, b):", "一二三", "Once upon a time " * 6]
BAD_BODIES = [
    b"",
    b"{",
    b"[" * 999,
    b'{"messages": 1}',
    b'{"prompt": [-1]}',
    b'{"prompt": "' + b"a " * 9999 + b'"}',
]
GROWTH_BYTES = 8 << 20  # What the allocator's arenas may still settle by.


def ask(server, kind, variant, stream):
    fields = {"max_tokens": 2 + variant, "temperature": variant % 2, "seed": variant}
    if kind == "chat":
        response = server.chat(QUESTIONS[variant], stream=stream, **fields)
        return joined(response) if stream else response.choices[0].message.content
    if kind == "echo":
        return (
            server.complete(PROMPTS[variant], echo=True, logprobs=2, **fields).choices[0].logprobs
        )
    response = server.complete(PROMPTS[variant], stream=stream, **fields)
    return "".join(chunk.choices[0].text for chunk in (response if stream else [response]))


def misbehave(server, draw):
    path = draw.choice(["/v1/chat/completions", "/v1/completions"])
    kind = draw.randrange(3)
    if kind == 0:
        assert server.fetch(path, draw.choice(BAD_BODIES)).status == 400
    elif kind == 1:
        with server.connect() as connection:
            connection.sendall(
                f"POST {path} HTTP/1.1\r\nContent-Length: 99\r\n\r\n{{".encode()[
                    : draw.randrange(70)
                ]
            )
    else:
        text = f"{draw.random()} is a number."
        body = {
            "prompt": text,
            "messages": [user(text)],
            "ignore_eos": True,
            "stream": draw.random() < 0.5,
        }
        with server.begin(path, body):
            time.sleep(draw.random() / 2)


def status(server, name):
    text = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(rf"{name}:\s+(\d+)", text)[0])


def threads_and_files(server):
    return status(server, "Threads"), len(list(Path(f"/proc/{server.process.pid}/fd").iterdir()))


def is_sanitized(server):
    """A sanitizer holds on to freed memory, and reports leaks itself at exit."""
    return re.search(rb"__[at]san_init", Path(server.process.args[0]).read_bytes())


def test_stress(pytestconfig):
    count, clients = pytestconfig.getoption("requests"), pytestconfig.getoption("clients")
    with Server("--parallel", 8, "--cache-ram", "8M", context=128) as server:
        time.sleep(1)  # The thread that accepts starts just after the address is printed.
        at_rest = threads_and_files(server)
        cases = [(kind, variant) for kind in ["chat", "text", "echo"] for variant in range(4)]
        expected = {case: ask(server, *case, stream=False) for case in cases}
        # Each slot's cache is mapped as it is first written.
        server.complete(
            [[100 + slot] * 120 for slot in range(8)], max_tokens=8, extra_body={"ignore_eos": True}
        )

        def one(seed):
            draw = random.Random(seed)
            if draw.random() < 0.3:
                return misbehave(server, draw)
            case = draw.choice(cases)
            assert ask(server, *case, stream=draw.random() < 0.5) == expected[case], case

        def burst(seeds):
            with ThreadPoolExecutor(clients) as pool:
                list(pool.map(one, seeds))
            server.client.close()
            server.client = server.new_client()
            server.wait_until_idle()
            wait_for(lambda: threads_and_files(server) == at_rest)
            return status(server, "RssAnon") << 10

        warm, last = burst(range(count // 3)), burst(range(count // 3, count))
        print(f"bytes held: {warm} after a third, {last} at the end")
        if not is_sanitized(server):
            assert last <= warm + GROWTH_BYTES
