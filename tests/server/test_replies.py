"""SmolLM2 neither reasons nor calls tools, but it copies: the template shows it its reply."""

import json

import openai
import pytest
from product import Server, joined

TEMPLATE = """{# <think> <tool_call> <function= #}
{% for _ in range(3) %}
<|im_start|>assistant
{{ '<think>' if enable_thinking }}{{ messages[-1].content }}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{{ '<think>' if enable_thinking }}{% endif %}"""

PROPERTIES = {"zip": {"type": "string"}, "days": {"type": "integer"}}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "rain", "parameters": {"type": "object", "properties": PROPERTIES}},
    }
]
CALL = (
    "<tool_call>\n<function=rain>\n<parameter=zip>\n12345\n</parameter>\n"
    "<parameter=days>\n5\n</parameter>\n</function>\n</tool_call>"
)


@pytest.fixture(scope="module")
def parrot(tmp_path_factory):
    file = tmp_path_factory.mktemp("template") / "parrot.jinja"
    file.write_text(TEMPLATE)
    flags = ["--chat-template-file", file, "--chat-template-kwargs", '{"enable_thinking": false}']
    with Server("--parallel", 8, *flags) as running:
        yield running


def test_reasoning_is_kept_apart(parrot):
    reply = "Two and two make four.</think>Four."
    message = parrot.chat(reply, reasoning_effort="low", max_tokens=30).choices[0].message
    assert (message.reasoning_content, message.content) == ("Two and two make four.", "Four.")
    thinking = {"chat_template_kwargs": {"enable_thinking": True}}
    chunks = list(parrot.chat(reply, extra_body=thinking, max_tokens=30, stream=True))
    assert (joined(chunks, "reasoning_content"), joined(chunks)) == (
        "Two and two make four.",
        "Four.",
    )
    cut = parrot.chat(reply, reasoning_effort="low", max_tokens=2).choices[0].message
    assert (cut.reasoning_content, cut.content) == ("Two and", "")
    assert (
        parrot.chat(reply, reasoning_effort="none", max_tokens=2).choices[0].message.content
        == "Two and"
    )


def test_tool_calls_are_typed_by_the_schema(parrot):
    whole = parrot.chat(CALL, tools=TOOLS, max_tokens=80).choices[0]
    with parrot.client.chat.completions.stream(
        model="any",
        messages=[{"role": "user", "content": CALL}],
        tools=TOOLS,
        temperature=0,
        max_tokens=80,
    ) as stream:
        streamed = stream.get_final_completion().choices[0]
    for choice in (whole, streamed):
        (call,) = choice.message.tool_calls
        assert (choice.finish_reason, call.function.name) == ("tool_calls", "rain")
        assert json.loads(call.function.arguments) == {"zip": "12345", "days": 5}
        assert call.id.startswith("call_") and not choice.message.content


def test_tool_choice_none_leaves_the_text_alone(parrot):
    choice = parrot.chat(CALL, tools=TOOLS, tool_choice="none", max_tokens=80).choices[0]
    assert (choice.message.content, choice.message.tool_calls, choice.finish_reason) == (
        CALL,
        None,
        "stop",
    )


def test_tools_are_refused_where_the_template_would_drop_them(server):
    with pytest.raises(openai.BadRequestError) as caught:
        server.chat("Will it rain?", tools=TOOLS)
    assert caught.value.param == "tools"
