"""Each kind of tower, with its language model, against transformers."""

import json

import pytest

from tests.images.pictures import QUESTION, twins_request
from tests.images.programs import EXACT, ROUNDED, TWINS, error_of, expected, result, run, score
from tests.images.twin_configs import TWINS as NAMES


@pytest.fixture
def tolerance(device):
    return EXACT if device == "cpu" else ROUNDED


@pytest.mark.parametrize("name", NAMES)
def test_safetensors(name, device, tolerance):
    model, flags = TWINS / name / "hf", ("--device", device)
    tokens = expected(name)["tokens"]
    assert score(model, twins_request(), *flags)["tokens"] == tokens
    assert error_of(name, model, *flags) < tolerance
    assert error_of(name, model, *flags, "--decode-after", len(tokens) - len(QUESTION)) < tolerance


@pytest.mark.parametrize("name", NAMES)
def test_gguf(name, device, tolerance):
    assert error_of(name, TWINS / name / "gguf/model.gguf", "--device", device) < tolerance


@pytest.mark.parametrize("name", ["qwen3_5", "gemma4"])
def test_generation_reads_the_prompt_as_scoring_does(name, device, tolerance):
    """It is cut into other pieces, and on a GPU the sampler moves the positions on."""
    model, request = TWINS / name / "hf", twins_request()
    flags = ("--device", device, "--request", "-", "--temp", 0, "-n", 12, "--json")
    flags += ("--regex", "[a-z]{30}")
    reply = result(run("generate", model, *flags, stdin=json.dumps(request)))
    candidates = [
        word for letter in "abcdefghijklmnopqrstuvwxyz" for word in ("--continuation", letter)
    ]
    for length in (0, 11):
        messages = request["messages"] + [{"role": "assistant", "content": reply["text"][:length]}]
        context = {"messages": messages} if length else request
        scores = score(model, context, "--device", device, *candidates)["continuations"]
        likelihoods = {each["text"]: each["log_likelihood"] for each in scores}
        assert likelihoods[reply["text"][length]] > max(likelihoods.values()) - tolerance


@pytest.mark.parametrize("name", ["qwen3_5", "gemma4"])
def test_drafts_change_no_token(name, device):
    model = TWINS / name / "hf"

    def generate(*flags):
        flags += ("--device", device, "--request", "-", "--seed", 1, "--temp", 0.3, "-n", 40)
        stdin = json.dumps(twins_request())
        return result(run("generate", model, *flags, "--ignore-eos", "--json", stdin=stdin))

    plain = generate()["tokens"]
    for drafter in (("--prompt-lookup", "--draft-tree"), ("--draft-model", model)):
        drafted = generate(*drafter, "--no-draft-adaptive")
        assert drafted["tokens"] == plain
    assert drafted["draft"]["proposed"] > 0
