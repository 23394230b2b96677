"""A model with random weights and a token for each byte tries every way through a grammar."""

import contextlib
import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import openai
import pytest
from product import PROGRAM, Server, user
from schemas import random_schema

sys.path.append(str(Path(__file__).parents[1] / "cli"))
import tiny

EMULATOR = Path(PROGRAM).parents[1] / "lib/libmlxcel-emulator.so"
# So that replies end: without these, a string is as long as there are other bytes.
ENDINGS = {ord(letter): 5 for letter in '"]},'} | {ord(space): -5 for space in " \t\r"}
SYNTAXES = {
    "bare": "ipython",
    "tagged": "<tool_call>",
    "xml": "<tool_call><function=",
    "gemma": "<|tool_call>",
    "key_value": "<tool_call><arg_key>",
    "packed_key_value": "<tool_call></arg_key><arg_value>",
    "closed_list": "<TOOLCALL>",
    "list": "<|tool_call_start|>",
    "named": "[TOOL_CALLS][ARGS]",
    "harmony": "<|channel|><|message|>",
    "atem": "<atem:function_calls><|message|>",
}
# What ends a string or a thought, in the syntaxes where no single byte does.
MARKUP = {
    "xml": "\n</parameter>\n",
    "gemma": '<|"|>',
    "key_value": "</arg_value>",
    "harmony": "<|end|>",
    "harmony's calls": "<|call|>",
    "atem": "</atem:parameter>\n",
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tiny.write_model(tmp_path_factory.mktemp("bytes") / "tiny")
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    for token, text in enumerate(MARKUP.values(), tiny.END + 1):
        tokenizer["added_tokens"].append({"id": token, "content": text, "special": False})
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def serve(model, *flags, device="cpu", **options):
    chosen = ["-m", model, "--device", device, "--threads", 1]
    return Server(*flags, model=chosen, context=4096, **options)


@pytest.fixture(scope="module")
def dice(model):
    with serve(model) as running:
        yield running


def roll(server, seed, **fields):
    sampling = {"temperature": 1.5, "seed": seed, "max_tokens": 600, "logit_bias": ENDINGS}
    return server.chat("Go.", **sampling | fields).choices[0]


def as_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "any", "schema": schema}}


def answer(server, seed, **fields):
    return roll(server, seed, response_format=as_format(random_schema(seed)), **fields)


def test_every_finished_reply_fits_its_schema(dice):
    finished = 0
    for seed in range(200):
        reply = answer(dice, seed)
        if reply.finish_reason == "stop":
            jsonschema.validate(json.loads(reply.message.content), random_schema(seed))
            finished += 1
    assert finished >= 180


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_every_finished_call_fits_its_schema(model, tmp_path, syntax):
    template = tmp_path / "template.jinja"
    template.write_text(f"{{# {SYNTAXES[syntax]} #}}{tiny.TEMPLATE}")
    own = {token: 6 for token, name in enumerate(MARKUP, tiny.END + 1) if syntax.endswith(name)}
    finished = 0
    with serve(model, "--chat-template-file", template) as server:
        for seed in range(50):
            schema = random_schema(seed, is_object=True)
            # The first name starts the second, and must not be taken for it.
            tools = [
                {"type": "function", "function": {"name": name, "parameters": schema}}
                for name in ("f", "fg")
            ]
            choice = {"type": "function", "function": {"name": "fg"}}
            # Markup takes a token for each byte here, and some syntaxes have much of it.
            fields = {"max_tokens": 1500, "logit_bias": ENDINGS | own}
            fields["extra_body"] = {"reasoning_budget": 20} if syntax == "atem" else {}
            reply = roll(server, seed, tools=tools, tool_choice=choice, **fields)
            for call in reply.message.tool_calls if reply.finish_reason == "tool_calls" else []:
                assert call.function.name == "fg"
                jsonschema.validate(json.loads(call.function.arguments), schema)
            assert not reply.message.content or reply.finish_reason == "length"
            finished += reply.finish_reason == "tool_calls"
    assert finished >= 35


@pytest.mark.parametrize(("device", "seeds"), [("cpu", range(200)), ("cuda", range(8))])
def test_a_seed_gives_one_text_alone_in_a_batch_and_with_a_drafter(model, device, seeds):
    if device == "cuda" and not EMULATOR.exists():
        pytest.skip("the emulator is not built")
    emulated = {"MLXCEL_CUDA_LIBRARY": str(EMULATOR), "MLXCEL_EMULATOR_ARCH": "sm_89"}
    options = {"device": device, "variables": emulated}

    def texts(server, clients):
        def text(seed):
            return answer(server, seed, max_tokens=40).message.content

        with ThreadPoolExecutor(clients) as pool:
            return list(pool.map(text, seeds))

    with serve(model, **options) as server:
        alone = texts(server, 1)
        assert texts(server, 4) == alone
    drafting = ["--draft-model", model, "--draft-max", 3, "--no-draft-adaptive"]
    with serve(model, *drafting, **options) as server:
        assert texts(server, 1) == alone
        assert server.metric("draft_tokens_accepted_total") > 0


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"grammar": 'root ::= "a" digit{2}\ndigit ::= "7"'}, "a77"),
        ({"grammar": 'start: "b" SEVEN\nSEVEN: /7/'}, "b7"),
        ({"structured_outputs": {"regex": "é{2}"}}, "éé"),
        ({"guided_choice": ["only"]}, "only"),
        ({"json_schema": {"const": "<think>"}}, '"<think>"'),
    ],
)
def test_other_servers_fields(dice, fields, text):
    assert roll(dice, 1, extra_body=fields).message.content == text
    assert dice.complete("a", max_tokens=20, extra_body=fields).choices[0].text == text


def test_a_number_is_within_its_bounds_or_they_are_refused(dice):
    draw, finished = random.Random(0), 0
    for seed in range(150):
        least = round(draw.uniform(-9, 9), draw.choice([0, 6, 7])) * 10.0 ** draw.choice(
            [-6, 0, 0, 9, 17, 25]
        )
        most = least + draw.choice([1e-7, 9e-7, 1e-6, 2e-6, 1, 1e30])
        schema = {"type": draw.choice(["number", "number", "integer"])}
        schema[draw.choice(["minimum", "exclusiveMinimum"])] = least
        schema[draw.choice(["maximum", "exclusiveMaximum"])] = most
        with contextlib.suppress(openai.BadRequestError):
            reply = roll(dice, seed, response_format=as_format(schema))
            jsonschema.validate(json.loads(reply.message.content), schema)
            finished += 1
    assert finished >= 50


@pytest.mark.parametrize("stop", [{"stop": ["4"]}, {"stop_token_ids": [ord("4")]}])
@pytest.mark.parametrize("syntax", ["tagged", "xml", "gemma"])
def test_a_call_that_a_stop_cuts_is_not_given_as_whole(model, tmp_path, syntax, stop):
    template = tmp_path / "template.jinja"
    template.write_text(f"{{# {SYNTAXES[syntax]} #}}{tiny.TEMPLATE}")
    schema = {"type": "object", "properties": {"a": {"const": 12345}}, "required": ["a"]}
    tool = {"name": "f", "parameters": schema}
    common = {"model": "any", "temperature": 0, "extra_body": stop | {"logit_bias": ENDINGS}}
    with serve(model, "--parallel", 1, "--chat-template-file", template) as server:
        tools = [{"type": "function", "function": tool}]
        reply = roll(server, 0, tools=tools, tool_choice="required", extra_body=stop)
        assert reply.finish_reason != "tool_calls"
        assert reply.finish_reason == "length" or not reply.message.tool_calls

        tools = [{"type": "function", **tool}]
        response = server.responses.create(
            input="Go.", tools=tools, tool_choice="required", **common
        )
        calls = [item for item in response.output if item.type == "function_call"]
        assert all(call.status == response.status == "incomplete" for call in calls)

        message = server.messages.create(
            messages=[user("Go.")],
            max_tokens=600,
            tools=[{"name": "f", "input_schema": schema}],
            tool_choice={"type": "any"},
            model="any",
            extra_body=common["extra_body"],
        )
        assert message.stop_reason in ("stop_sequence", "end_turn")
        assert "tool_use" not in [block.type for block in message.content]


def nested(depth):
    return {"type": "array", "items": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"properties": {"a": {"type": "text"}}}, '#/properties/a/type: "text" is not a type'),
        ({"items": {"$ref": "#/$defs/Lost"}}, "#/items/$ref: '#/$defs/Lost' names nothing"),
        ({"anyOf": [{"not": {}}]}, "#/anyOf/0/not: this keyword is not supported"),
        ({"oneOf": [{"type": "number"}, {"type": "integer"}]}, "#/oneOf: a value may fit both"),
        ({"type": "array", "uniqueItems": True}, "#/uniqueItems"),
        ({"pattern": "((a{999}){999}){999}"}, "#/pattern: with its counts written out"),
        ({"pattern": "(" * 300 + ")" * 300}, "#/pattern: its groups nest more than 200"),
        ({"pattern": r"^C:\\$"}, "#/pattern: it is too large, or needs a character that JSON"),
        ({"pattern": "[a"}, "#/pattern"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "no value satisfies"),
        ({"type": "number", "minimum": 1e-9, "maximum": 1e-7}, "#/minimum: no number within"),
        ({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1e-6}, "6 decimals"),
        ({"type": "number", "maximum": -1e30}, "#/maximum: no number within"),
        ({"type": "integer", "minimum": 10**19}, "2^62"),
        ({"type": "integer", "multipleOf": 7, "minimum": 3}, "#/multipleOf: multipleOf must"),
        ({"enum": list(range(5001))}, "more than 5000 values"),
        (nested(110), "nests more than 100"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_schema_that_cannot_be_enforced_is_refused_with_the_place(dice, schema, cause):
    with pytest.raises(openai.BadRequestError) as caught:
        roll(dice, 0, response_format=as_format(schema))
    assert caught.value.param == "response_format" and cause in caught.value.body["message"]


def test_the_flags_of_generate(model, tmp_path):
    file = tmp_path / "saved on Windows"
    file.write_text('{"const": "ü"}\r\n', encoding="utf-16")
    assert tiny.result("generate", model, "-p", "a", "--json-schema", file)["text"] == '"ü"'
    file.write_text('root ::= "ü" x\r\nx ::= "!"\r\n', encoding="utf-8-sig")
    assert tiny.result("generate", model, "-p", "a", "--grammar", file)["text"] == "ü!"
    assert tiny.result("chat", model, "--regex", "a{3}", stdin=b"Hi\n")["text"] == "aaa"
    assert "--regex cannot be" in tiny.refusal(1, "-m", model, "-p", "a", "--regex", "(")
