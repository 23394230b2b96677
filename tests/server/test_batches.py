import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from product import Server

sys.path.append(str(Path(__file__).parents[1] / "cli"))
import tiny

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("batches") / "tiny")


def serve(model, *flags):
    return Server(*flags, model=["-m", model, "--device", "cpu", "--threads", 1], context=256)


def reply(server, prompt):
    response = server.complete(prompt, max_tokens=40, logprobs=1, extra_body={"ignore_eos": True})
    return response.choices[0].logprobs.token_logprobs


def test_64_replies_at_once_are_those_made_alone(model):
    prompts = [[client, *range(70, 80 + client % 7)] for client in range(64)]
    with serve(model) as server, ThreadPoolExecutor(len(prompts)) as pool:
        assert "up to 64 replies at once" in server.log
        together = list(pool.map(lambda prompt: reply(server, prompt), prompts))
        assert [reply(server, prompt) for prompt in prompts] == together


def test_a_draft_model_serves_a_server_of_many_slots(model):
    drafting = ["--draft-model", model, "--draft-max", 3, "--no-draft-adaptive"]
    with serve(model, "--parallel", 32, *drafting) as server:
        assert len(reply(server, list(range(70, 90)))) == 40
        assert server.metric("draft_tokens_accepted_total") > 0


def test_the_load_generator_times_a_server(model):
    with serve(model) as server:
        command = [sys.executable, "-B", "-m", "bench.load", f"http://127.0.0.1:{server.port}"]
        command += ["--clients", "4", "-n", "20", "--prompt-tokens"]
        done = subprocess.run([*command, "16"], cwd=ROOT, capture_output=True, text=True)
        assert re.search(r"Between tokens, 99th, ms \| \d", done.stdout), done.stderr
        assert server.metric("generated_tokens_total") == 4 * 20

        done = subprocess.run([*command, "300"], cwd=ROOT, capture_output=True, text=True)
        assert (done.returncode, "answered 400" in done.stderr) == (1, True)
