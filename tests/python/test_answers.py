"""The package's answers, against mlxcel-run's."""

import json
import math
import re
from pathlib import Path

import jsonschema
import mlxcel
import pydantic
import pytest

from tests.cli.tiny import BOS, CONTEXT, result
from tests.images.pictures import paint, saved

GREEDY = {"max_tokens": 12, "temperature": 0}
HELLO = [{"role": "user", "content": "Héllo"}]
ROOT = Path(__file__).parents[2]


class Verdict(pydantic.BaseModel):
    model_config = {"extra": "forbid"}
    good: bool


def generated(folder, *flags):
    return result("generate", folder, "-n", 12, "--temp", 0, *flags)


def test_chat_answers_as_the_program_does(model, folder):
    reply, expected = model.chat(HELLO, **GREEDY), generated(folder, "-p", "Héllo")
    assert (reply.text, reply.tokens) == (expected["text"], expected["tokens"])
    assert (reply.finish_reason, reply.prompt_tokens) == ("length", 24)
    assert reply.message == {"role": "assistant", "content": reply.text}
    assert model.chat("Héllo", **GREEDY).text == reply.text
    assert (model.name, model.context) == (folder.name, CONTEXT)


def test_a_batch_of_any_size_keeps_its_order(model, folder):
    texts = ["The sky is", "Paris", "a\0b"]
    alone = [model.generate(text, **GREEDY).tokens for text in texts]
    assert alone[0] == generated(folder, "-p", texts[0], "--no-chat-template")["tokens"]
    assert len(set(map(tuple, alone))) == 3
    assert [reply.tokens for reply in model.generate(texts * 50, **GREEDY)] == alone * 50
    assert model.generate(model.tokenize("Paris"), **GREEDY).tokens == alone[1]
    assert model.generate([]) == []


def test_a_stream_adds_up_to_the_whole_reply(model):
    options = {"max_tokens": 40, "temperature": 1, "seed": 3, "top_logprobs": 2}
    for whole, stream in [
        (model.chat(HELLO, **options), model.stream_chat(HELLO, **options)),
        (model.generate("Hi", **options), model.stream_generate("Hi", **options)),
    ]:
        *pieces, last = every = list(stream)
        assert len(pieces) > 3 and not any(piece.finish_reason for piece in pieces)
        assert "".join(piece.text for piece in every) == whole.text
        assert (last.tokens, last.finish_reason) == (whole.tokens, whole.finish_reason)
        streamed = [each.logprob for piece in every for each in piece.logprobs]
        assert streamed == pytest.approx([each.logprob for each in whole.logprobs], abs=0.02)
        assert len(whole.logprobs[0].top) >= 2


def test_each_call_without_a_seed_draws_its_own(model):
    first, second = (model.generate("Hi", min_tokens=30, temperature=1) for _ in range(2))
    assert first.tokens != second.tokens


def test_schemas_patterns_and_grammars_bind_the_reply(model):
    schema = {"type": "array", "items": {"enum": ["é", 7]}, "minItems": 2, "maxItems": 2}
    jsonschema.validate(json.loads(model.chat(HELLO, schema=schema, seed=1).text), schema)
    Verdict.model_validate_json(model.chat(HELLO, schema=Verdict, seed=1).text)
    assert re.fullmatch(r"\d{3}", model.generate("x", regex=r"\d{3}").text)
    assert model.generate("x", grammar='root ::= "yes" | "no"').text in ("yes", "no")


def test_tool_calls_come_whole(folder, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text(
        "{% for t in tools or [] %}{{ t.function.name }}{% endfor %}{% for m in messages %}"
        "{{ m.content or '' }}{% for c in m.tool_calls or [] %}<tool_call>\n"
        '{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}\n'
        "</tool_call>{% endfor %}<|im_end|>{% endfor %}"
    )
    parameters = {"type": "object", "properties": {"on": {"const": True}}, "required": ["on"]}
    function = {"name": "lamp", "parameters": parameters | {"additionalProperties": False}}
    options = {"tools": [{"type": "function", "function": function}], "seed": 1}
    options["tool_choice"] = {"type": "function", "function": {"name": "lamp"}}
    with mlxcel.Model(folder, threads=1, parallel=4, chat_template_file=template) as model:
        for reply in model.chat("x", **options), list(model.stream_chat("x", **options))[-1]:
            (call,) = reply.tool_calls
            assert (call.name, json.loads(call.arguments)) == ("lamp", {"on": True})
            assert reply.message["tool_calls"][0]["function"]["name"] == "lamp"


def test_an_image_may_be_a_path_bytes_or_pillows(tmp_path):
    twin, picture, file = ROOT / "tests/images/twins/idefics3/hf", paint(40, 30, 1), tmp_path / "é"
    file.write_bytes(saved(picture))
    expected = generated(twin, "--image", file, "-p", "What?")["tokens"]
    with mlxcel.Model(twin, threads=1, parallel=1) as model:
        for source in file, str(file), file.read_bytes(), picture:
            assert model.chat("What?", images=[source], **GREEDY).tokens == expected
        content = [mlxcel.image(file), {"type": "text", "text": "What?"}]
        assert model.chat([{"role": "user", "content": content}], **GREEDY).tokens == expected
        assert model.chat("What?", **GREEDY).tokens != expected
        with pytest.raises(mlxcel.Error, match="PNG"):
            model.chat("What?", images=[b"not a picture"])


def test_scores_are_the_programs(model, folder):
    score, expected = model.score("The sky"), result("score", folder, "-p", "The sky")
    assert score.tokens == expected["tokens"][1:]
    assert score.logprobs == pytest.approx(expected["logprobs"], abs=1e-3)
    assert score.perplexity == pytest.approx(expected["perplexity"], rel=1e-3)
    assert math.isnan(model.score([BOS]).perplexity)

    flags = ["-p", "The sky", "--continuation", " is", "--continuation", " was not"]
    likelihoods = [x["log_likelihood"] for x in result("score", folder, *flags)["continuations"]]
    greedy = model.generate("The sky", max_tokens=2, temperature=0).tokens
    scores = model.score("The sky", [" is", " was not", greedy])
    assert [each.log_likelihood for each in scores[:2]] == pytest.approx(likelihoods, abs=1e-3)
    assert [each.is_greedy for each in scores] == [False, False, True]


def test_tokens_go_there_and_back(model):
    text = "é\0 \U0001f600"
    assert model.tokenize(text) == [BOS, *text.encode()]
    assert model.detokenize(model.tokenize(text, add_special_tokens=False)) == text


def test_settings_beat_model_toml_which_beats_the_checkpoint(folder, tmp_path):
    file = tmp_path / "model.toml"
    file.write_text(f"[model]\nsource = '{folder}'\n[run]\ncontext = 64\nmax_tokens = 3\ntemp = 0")
    with mlxcel.Model(file, threads=1, parallel=4, context=96, system="Be brief") as model:
        reply = model.chat("x")
        assert (model.context, len(reply.tokens)) == (96, 3)
        assert reply.tokens == generated(folder, "-p", "x", "--system", "Be brief")["tokens"][:3]


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda m: m.chat(HELLO, max_token=3), "unknown option 'max_token'"),
        (lambda m: m.chat(HELLO, temperature=-1), "'temperature' must be"),
        (lambda m: m.chat(HELLO, stream=True), "stream_chat"),
        (lambda m: m.chat([]), "at least one message"),
        (lambda m: m.chat("x", images=[saved(paint(8, 8, 1))]), "image"),
        (lambda m: m.generate(["x", "y" * CONTEXT]), f"{CONTEXT}"),
        (lambda m: m.generate("x", regex="("), "regex"),
        (lambda m: m.generate([1, 9999]), "9999"),
        (lambda m: m.detokenize([9999]), "9999 is outside the vocabulary"),
        (lambda m: m.score([]), "no tokens"),
    ],
)
def test_a_mistake_is_named_and_the_model_goes_on(model, mistake, said):
    with pytest.raises(mlxcel.Error, match=said):
        mistake(model)
    assert len(model.generate("x", **GREEDY).tokens) == 12


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"contxt": 8}, "unknown setting 'contxt'; the nearest is 'context'"),
        ({"threads": "many"}, "threads: expected a whole number"),
        ({"device": "tpu"}, "unknown device 'tpu'"),
        ({"chat_template_kwargs": [1]}, "expected a JSON object"),
    ],
)
def test_a_bad_setting_is_named(folder, settings, said):
    with pytest.raises(mlxcel.Error, match=said):
        mlxcel.Model(folder, **settings)
