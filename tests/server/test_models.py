"""Several models in one server. They are tiny, and --kv-memory makes them claim much."""

import re
import select
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from product import PROGRAM, Server, user, wait_for
from test_guards import ENDLESS, read_until
from test_stress import GROWTH_BYTES, is_sanitized, status, threads_and_files

from tests.cli.tiny import refusal, write_model

EMULATOR = Path(PROGRAM).parents[1] / "lib/libmlxcel-emulator.so"
NEVER_ENDING = ENDLESS | {"stream": True, "n": 8}
LONG_CONTEXT = 1 << 20
GPU_BYTES = 4_000_000_000  # A third of what the emulated card has.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for seed, name in enumerate("abc"):
        write_model(folder / name, seed)
    return folder


def serve(folder, names, *flags, fitting=None, device="cpu", **options):
    """With `fitting`, so many of the models fit together."""
    models = [word for name in names for word in ("-m", folder / name)]
    if device == "cuda":
        models += ["--gpu-memory", GPU_BYTES]
    if fitting:
        memory = GPU_BYTES if device == "cuda" else host_bytes(folder)
        models += ["--kv-memory", int(memory / (fitting + 0.5))]
    models += ["--device", device, "--threads", 1, "--parallel", 4]
    return Server(*flags, model=models, **options)


def host_bytes(folder):
    """As the server finds them, within a container's limit too."""
    with serve(folder, "a", "--cache-ram", "1000T") as server:
        return 1e9 * float(re.findall(r"--cache-ram is ([\d.]+) GB", server.log)[0])


def reply(server, model):
    answer = server.complete("Hi", model=model, max_tokens=6, extra_body={"ignore_eos": True})
    assert answer.model == Path(model).name
    return answer.choices[0].text


def loaded(server):
    return "".join(one.id for one in server.client.models.list() if one.status == "loaded")


def loads(server, model):
    return server.metric(f'model_loads_total{{model="{model}"}}')


@pytest.fixture(scope="module")
def alone(folder):
    """What each model says in a server of its own."""
    replies = {}
    for name in "abc":
        with serve(folder, name) as server:
            replies[name] = reply(server, name)
    assert len(set(replies.values())) == 3
    return replies


def test_models_that_fit_are_loaded_once_when_first_named(folder, alone):
    with serve(folder, "abc") as server:
        assert loaded(server) == "a"
        assert "max_model_len" not in server.json("/v1/models/b")
        for name in "babab":
            assert reply(server, name) == alone[name]
        assert reply(server, str(folder / "b")) == alone["b"]
        assert (loaded(server), [loads(server, name) for name in "abc"]) == ("ab", [1, 1, 0])
        assert server.json("/v1/models/b")["max_model_len"] == 2048
        assert server.json("/v1/completions", {"prompt": "a", "max_tokens": 1})["model"] == "a"
        ask = {"model": "c", "max_tokens": 16, "messages": [user("Hi")]}
        assert server.messages.create(**ask).model == "c"
        assert server.responses.create(model="b", input="Hi", max_output_tokens=16).model == "b"

        for unknown in (lambda: reply(server, "d"), lambda: server.client.models.retrieve("d")):
            with pytest.raises(openai.NotFoundError, match="this server has a, b, c") as caught:
                unknown()
            assert caught.value.code == "model_not_found"


def test_the_least_recently_used_makes_way(folder, alone):
    with serve(folder, "abc", fitting=2) as server:
        for name, then in [("b", "ab"), ("a", "ab"), ("c", "ac"), ("b", "bc"), ("a", "ab")]:
            assert (reply(server, name), loaded(server)) == (alone[name], then)
        assert "unloading b to make room for c" in server.log
        assert [server.metric(f'model_loaded{{model="{name}"}}') for name in "abc"] == [1, 1, 0]


def test_an_idle_model_goes_before_a_busy_one(folder, alone):
    with (
        serve(folder, "abc", fitting=2, context=LONG_CONTEXT) as server,
        server.begin("/v1/completions", NEVER_ENDING) as busy,
    ):
        read_until(busy, b"data:")
        assert [reply(server, name) for name in "bc"] == [alone["b"], alone["c"]]
        assert loaded(server) == "ac"


def is_answered(server, connection):
    """False once it waits, as the second request that does."""
    while server.metric("requests_waiting") < 2:
        if select.select([connection], [], [], 0.02)[0]:
            return True
    return False


def wait_until_closed(server, model):
    """Gives a request that the model, which is making way, has left waiting."""
    while is_answered(server, probe := server.begin("/tokenize", {"model": model, "prompt": "a"})):
        probe.close()
    return probe


def test_a_busy_model_finishes_its_replies_and_takes_no_new_ones(folder):
    with serve(folder, "ab", fitting=1, context=LONG_CONTEXT) as server:
        busy = server.begin("/v1/completions", NEVER_ENDING | {"n": 1})
        read_until(busy, b"data:")
        short = {"model": "b", "prompt": "a", "max_tokens": 1}
        # One that gives up takes its claim with it.
        with server.begin("/v1/completions", short):
            later = wait_until_closed(server, "a")
            assert server.json("/v1/models/b")["status"] == "loading"
        read_until(later, b'"count"')
        assert (loads(server, "a"), loads(server, "b")) == (1, 0)

        with server.begin("/v1/completions", short) as other:
            later = wait_until_closed(server, "a")
            assert server.json("/health") == {"status": "ok"}
            assert server.metric("requests_running") == 1
            busy.close()
            read_until(other, b'"length"')
            read_until(later, b'"count"')
        assert (loads(server, "a"), loads(server, "b")) == (2, 1)


def test_stopping_ends_the_wait_for_a_model(folder):
    with serve(folder, "ab", fitting=1, context=LONG_CONTEXT) as server:
        busy = server.begin("/v1/completions", NEVER_ENDING | {"n": 1, "stream": False})
        wait_for(lambda: server.metric("requests_running") == 1)
        waiting = server.begin("/v1/completions", {"model": "b", "prompt": "a"})
        wait_for(lambda: server.metric("requests_waiting") == 1)
        server.process.send_signal(signal.SIGTERM)
        server.process.send_signal(signal.SIGINT)
        for connection in busy, waiting:
            assert b" 503 " in read_until(connection, b"the server is stopping")
        server.process.wait(60)


def test_a_failed_load_leaves_the_server_usable(folder, alone, tmp_path):
    for name in "ab":
        shutil.copytree(folder / name, tmp_path / name)
    with serve(tmp_path, "ab", fitting=1) as server:
        # Without weights it fails before it asks for memory, and without a tokenizer after.
        for file, then in [("model.safetensors", "a"), ("tokenizer.json", "")]:
            (tmp_path / "b" / file).rename(tmp_path / "aside")
            with pytest.raises(openai.InternalServerError, match="cannot load b: "):
                reply(server, "b")
            assert (loaded(server), reply(server, "a")) == (then, alone["a"])
            (tmp_path / "aside").rename(tmp_path / "b" / file)
        assert reply(server, "b") == alone["b"]
        assert server.metric('model_load_failures_total{model="b"}') == 2


def test_each_model_has_its_own_settings_under_the_flags(folder, tmp_path):
    runs = {
        "one": 'alias = "org/modèle \\"1\\""\nmax_tokens = 3\ndraft_kind = "prompt-lookup"',
        "two": 'alias = "two"\nmax_tokens = 40\nmin_tokens = 40\napi_key = "secret"',
    }
    for name, run in runs.items():
        (tmp_path / f"{name}.toml").write_text(f'[model]\nsource = "{folder}/a"\n[run]\n{run}')
    with serve(tmp_path, ["one.toml", "two.toml"], "--ignore-eos", key="secret") as server:
        name = 'org/modèle "1"'
        assert server.client.models.retrieve(name).id == name
        assert 'model_loaded{model="org/modèle \\"1\\""} 1' in server.fetch("/metrics").text
        assert server.fetch("/metrics", headers={}).status == 401
        text = "abab" * 9
        assert server.complete(text, model=name, max_tokens=None).usage.completion_tokens == 3
        plain = server.complete(text, model="two", max_tokens=None)
        drafted = server.complete(text, model=name, max_tokens=200)
        assert (plain.usage.completion_tokens, plain.timings["draft_n"]) == (40, 0)
        assert drafted.timings["draft_n"] > 0


def test_a_sole_model_takes_an_alias_and_still_any_name(folder):
    with serve(folder, "a", "--alias", "gpt-4o") as server:
        assert [one.id for one in server.client.models.list()] == ["gpt-4o"]
        assert server.complete("Hi", model="other").model == "gpt-4o"


def test_a_model_that_is_named_twice_is_a_sole_one(folder):
    with serve(folder, "aa") as server:
        assert server.complete("Hi", model="other").model == "a"


def test_a_model_beside_another_keeps_its_caches_while_there_is_room(folder):
    with serve(folder, "a") as sole, serve(folder, "ab") as shared:
        for server in sole, shared:
            reply(server, "a")
        assert shared.metric("kv_pages_limit") > sole.metric("kv_pages_limit") / 3


def test_small_chunked_bodies_that_wait_for_a_model_leave_room_for_others(folder):
    body = b'{"model": "b", "prompt": "a"}'
    head = b"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
    with serve(folder, "ab", fitting=1, context=LONG_CONTEXT) as server:
        with server.begin("/v1/completions", NEVER_ENDING | {"n": 1}) as busy:
            read_until(busy, b"data:")
            waiting = [server.connect() for _ in range(6)]
            for connection in waiting:
                connection.sendall(head + b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))
            wait_for(lambda: server.metric("requests_waiting") == len(waiting))
        for connection in waiting:
            with connection:
                read_until(connection, b'"count"')


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("-m a -m ./a", 2, "two models are called 'a'"),
        ("a b", 2, "each model takes its own -m"),
        ("-m a -m b --alias x", 2, "one --alias for each model"),
        ("-m a -m b --alias x --alias x", 2, "two models are called 'x'"),
        ("-m a -m b --draft-model c", 2, "`draft_model` under [run]"),
        ("-m a -m b --mmproj c", 2, "`mmproj` under [run]"),
        ("-m a -m b --tensor-parallel 2", 2, "serves one model"),
        ("-m a -m ./missing.gguf", 1, "missing.gguf"),
    ],
)
def test_mistakes_in_the_list_show_at_once(folder, monkeypatch, flags, status, cause):
    monkeypatch.chdir(folder)
    assert cause in refusal(status, "serve", "--port", 0, *flags.split())


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_stress_of_two_models_that_do_not_fit_together(folder, device, pytestconfig):
    if device == "cuda" and not EMULATOR.exists():
        pytest.skip("this build has no CUDA")
    variables = {"MLXCEL_CUDA_LIBRARY": str(EMULATOR), "MLXCEL_EMULATOR_ARCH": "sm_89"}
    each = pytestconfig.getoption("requests") // (40 if device == "cuda" else 8)
    with serve(folder, "ab", fitting=1, device=device, variables=variables, context=128) as server:
        expected = {name: reply(server, name) for name in "ab"}

        def client(first):
            for turn in range(first, first + each):
                name = "ab"[turn % 2]
                assert reply(server, name) == expected[name]

        def burst():
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(client, range(8)))
            reply(server, "a")
            server.client.close()
            server.client = server.new_client()
            time.sleep(0.5)
            return threads_and_files(server), status(server, "RssAnon") << 10

        (at_rest, warm), (_, last) = burst(), burst()
        wait_for(lambda: all(map(int.__le__, threads_and_files(server), at_rest)))
        swaps = loads(server, "a") + loads(server, "b")
        print(f"{swaps} loads for {16 * each} requests; bytes held: {warm}, then {last}")
        # Each client's every request needs another load than its last, and most loads are shared.
        assert loaded(server) == "a" and 2 * each - 2 <= swaps <= 8 * each
        assert is_sanitized(server) or last <= warm + GROWTH_BYTES
