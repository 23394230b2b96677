"""Every way to send an image, and what the server keeps of one."""

import base64
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.images.pictures import data_url, message, paint, parts, saved
from tests.images.programs import ENVIRONMENT, TWINS, refusal, result, run, score
from tests.images.twin_configs import ID
from tests.server.product import Server

MODEL = TWINS / "qwen3_5/hf"
FIRST, SECOND = saved(paint(90, 60, 7)), saved(paint(90, 60, 8))
# Greedy replies of random weights repeat one token, whatever the picture.
SAMPLED = ("--seed", 1, "--temp", 1)


def serve(model):
    return Server(
        "--parallel",
        4,
        "--threads",
        1,
        *SAMPLED,
        model=["-m", model, "--device", "cpu"],
        variables=ENVIRONMENT,
    )


@pytest.fixture(scope="module")
def server():
    with serve(MODEL) as running:
        yield running


@pytest.fixture(scope="module")
def text_only(tmp_path_factory):
    return shutil.copy(TWINS / "qwen3_5/gguf/model.gguf", tmp_path_factory.mktemp("alone"))


def block(file):
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(file).decode()}
    return {"type": "image", "source": source}


def ask(server, messages):
    return server.client.chat.completions.create(messages=messages, max_tokens=24, model="any")


def reply_of(server, messages):
    return ask(server, messages).choices[0].message.content


def reply_alone(model, messages):
    flags = ("--request", "-", "-n", 24, "--json", *SAMPLED)
    return result(run("generate", model, *flags, stdin=json.dumps({"messages": messages})))["text"]


def test_every_way_gives_the_same_reply(server, tmp_path):
    files = [tmp_path / "a b.png", tmp_path / "c.png"]
    for path, file in zip(files, (FIRST, SECOND), strict=True):
        path.write_bytes(file)
    sampled = (*SAMPLED, "-n", 24)
    flags = ("--image", files[0], "--image", files[1], "-p", "Compare.", "--json")
    wanted = result(run("generate", MODEL, *flags, *sampled))["text"]

    assert reply_of(server, [message(FIRST, SECOND, "Compare.")]) == wanted
    assert reply_of(server, [message(SECOND, FIRST, "Compare.")]) != wanted
    content = [block(FIRST), block(SECOND), {"type": "text", "text": "Compare."}]
    body = {"messages": [{"role": "user", "content": content}], "max_tokens": 24, "model": "any"}
    assert server.json("/v1/messages", body)["content"][0]["text"] == wanted
    content = [{"type": "input_image", "image_url": data_url(file)} for file in (FIRST, SECOND)]
    content.append({"type": "input_text", "text": "Compare."})
    asked = {"input": [{"role": "user", "content": content}], "max_output_tokens": 24}
    assert server.responses.create(**asked, model="any").output_text == wanted

    letters = ("--regex", "[a-z]{24}", *sampled)
    typed = f"/image {files[0]}\n/image '{files[1]}'\nCompare.\n"
    chatted = run("chat", MODEL, *letters, stdin=typed).stdout
    assert chatted.strip() == result(run("generate", MODEL, *flags, *letters))["text"]


def test_a_tools_result_may_hold_one(server):
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    chat = [message("Look."), {"role": "assistant", "tool_calls": [call]}]
    use = {"type": "tool_use", "id": "1", "name": "look", "input": {}}

    def by_chat(file):
        return reply_of(
            server, [*chat, {"role": "tool", "tool_call_id": "1", "content": parts(file)}]
        )

    wanted = by_chat(FIRST)
    assert by_chat(SECOND) != wanted
    outcome = {"type": "tool_result", "tool_use_id": "1", "content": [block(FIRST)]}
    turns = [
        message("Look."),
        {"role": "assistant", "content": [use]},
        {"role": "user", "content": [outcome]},
    ]
    body = {"messages": turns, "max_tokens": 24, "model": "any"}
    assert server.json("/v1/messages", body)["content"][0]["text"] == wanted
    output = [{"type": "input_image", "image_url": data_url(FIRST)}]
    items = [
        {"role": "user", "content": "Look."},
        {"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": output},
    ]
    assert (
        server.responses.create(input=items, max_output_tokens=24, model="any").output_text
        == wanted
    )

    # An agent sends its history again, so one that cannot be read must not end the conversation.
    unread = [*chat, {"role": "tool", "tool_call_id": "1", "content": parts(b"GIF89a")}]
    tokens = server.json("/tokenize", {"messages": unread})["tokens"]
    assert (
        "[image left out: it is not a PNG" in server.fetch("/detokenize", {"tokens": tokens}).text
    )


@pytest.mark.parametrize("name", ["qwen3_5", "gemma4", "idefics3"])
def test_a_prefix_is_shared_only_for_the_same_image(name):
    model = TWINS / name / "hf"
    opening = {"role": "system", "content": "Be brief. " * 20}
    turn = [opening, message(FIRST, "What is it? " * 6)]
    later = [*turn, {"role": "assistant", "content": "A flag."}, message("Whose?")]
    other = [opening, message(SECOND, "What is it? " * 6)]
    wanted = [reply_alone(model, messages) for messages in (turn, later, other)]
    with serve(model) as server:
        replies = [ask(server, messages) for messages in (turn, later, other)]
        tokens = server.json("/tokenize", {"messages": turn})["tokens"]
    assert [reply.choices[0].message.content for reply in replies] == wanted
    marks = {ID[token] for token in ("<|image_pad|>", "<|image|>", "<image>")}
    pictured = [index for index, token in enumerate(tokens) if token in marks]
    cached = [reply.usage.prompt_tokens_details.cached_tokens for reply in replies]
    assert cached[1] > pictured[-1]
    assert 0 < cached[2] <= pictured[0]


def test_a_batch_changes_no_reply():
    requests = [[message(saved(paint(40 + 30 * seed, 70, seed)), "Well?")] for seed in range(5)]
    requests += [[message("No picture here.")], requests[0]]
    wanted = [reply_alone(MODEL, messages) for messages in requests]
    with serve(MODEL) as server, ThreadPoolExecutor(len(requests)) as clients:
        assert list(clients.map(lambda messages: reply_of(server, messages), requests)) == wanted


def test_a_users_text_is_never_an_image():
    mark = "<|vision_start|><|image_pad|><|vision_end|>"
    plain, spelt = (
        score(MODEL, {"messages": [message(FIRST, text)]})["tokens"] for text in ("a", mark)
    )
    assert spelt.count(ID["<|image_pad|>"]) == plain.count(ID["<|image_pad|>"]) > 0


def refused_by(server, messages):
    with pytest.raises(openai.BadRequestError) as raised:
        server.chat(messages)
    return raised.value.body["message"]


def test_the_server_reads_nothing_but_the_request(server, tmp_path):
    (tmp_path / "own.png").write_bytes(FIRST)
    for url in (
        f"http://127.0.0.1:{server.port}/health",
        f"file://{tmp_path}/own.png",
        f"{tmp_path}/own.png",
    ):
        content = [{"type": "image_url", "image_url": {"url": url}}]
        assert "no URL is fetched" in refused_by(server, [{"role": "user", "content": content}])


def test_too_long_a_prompt_is_refused_as_each_api_expects(server):
    with pytest.raises(openai.BadRequestError) as raised:
        ask(server, [message(*[FIRST] * 9)])
    assert raised.value.code == "context_length_exceeded"
    body = {"messages": [{"role": "user", "content": [block(FIRST)] * 9}], "model": "any"}
    count = server.json("/v1/messages/count_tokens", body)["input_tokens"]
    said = server.json("/v1/messages", body | {"max_tokens": 1})["error"]["message"]
    assert said == f"prompt is too long: {count} tokens > 2048 maximum"


@pytest.mark.parametrize(
    ("result", "wanted"),
    [
        ("[{{ text }}]{{ marks }}", "[ab]<image>"),
        ("[{{ text }}]", "[a<image>b]"),
    ],
)
def test_a_results_image_goes_where_the_template_puts_it_and_is_never_lost(
    result, wanted, tmp_path
):
    (tmp_path / "own.jinja").write_text(
        "{% for m in messages %}{% set parts = [{'text': m.content}] if m.content is string"
        " else m.content %}{% set text = parts | map(attribute='text') | select | join %}"
        "{% set marks = '<|image|>' * (parts | selectattr('type', 'eq', 'image')"
        " | list | length) %}"
        "{% if m.role == 'tool' %}" + result + "{% else %}{{ marks }}{{ text }}{% endif %}"
        "{{ m.tool_calls | tojson if m.tool_calls }}<tool_call>{% endfor %}."
    )
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    messages = [message("Look."), {"role": "assistant", "tool_calls": [call]}]
    messages.append({"role": "tool", "tool_call_id": "1", "content": parts("a", FIRST, "b")})
    flags = ("--chat-template-file", tmp_path / "own.jinja")
    tokens = score(TWINS / "gemma4/hf", {"messages": messages}, *flags)["tokens"]
    pieces = json.loads((TWINS / "gemma4/hf/tokenizer.json").read_text())["model"]["vocab"]
    text = "".join(list(pieces)[token] for token in tokens)
    assert wanted in text.replace("<|image|>", "").replace("<|image><image|>", "<image>")


def test_limits(server):
    assert "at most 256 images" in refused_by(server, [message(*[FIRST] * 257)])
    assert "image 2: the PNG is damaged" in refused_by(server, [message(FIRST, SECOND[:-60])])
    system = {"role": "system", "content": parts(FIRST)}
    assert "only a user's message" in refused_by(server, [system, message("Hi")])
    photograph = saved(paint(90, 60, 7), "JPEG") + bytes(20 << 20)
    assert reply_of(server, [message(photograph, "More than a text's body may hold.")])
    assert reply_of(server, [message(FIRST, "Still there?")])


def test_a_text_only_model_says_so(text_only):
    request = json.dumps({"messages": [message(FIRST, "Hi")]})
    said = refusal(run("generate", text_only, "--request", "-", stdin=request))
    assert "this model reads only text" in said and "--mmproj" in said
