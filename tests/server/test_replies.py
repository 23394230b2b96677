"""SmolLM2 neither reasons nor calls tools, but it copies: the template shows it its reply."""

import json

import pytest
from product import Server, joined, user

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


def test_a_budget_ends_the_thought_and_the_schema_follows(parrot):
    schema = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"enum": ["yes"]}}}
    reply = parrot.chat(
        "One two three four five six seven.</think>No.",
        reasoning_effort="low",
        response_format=schema,
        extra_body={"reasoning_budget": 3},
        max_tokens=30,
    ).choices[0]
    assert (reply.message.reasoning_content, reply.message.content) == ("One two three", '"yes"')


def test_messages_gives_a_thought_only_when_asked(parrot):
    ask = {"model": "any", "max_tokens": 90, "extra_body": {"temperature": 0}}
    ask["messages"] = [user("Rain, then.</think>" + CALL)]
    ask["tools"] = [{"name": "rain", "input_schema": TOOLS[0]["function"]["parameters"]}]
    whole = parrot.messages.create(**ask, thinking={"type": "adaptive"})
    with parrot.messages.stream(**ask, thinking={"type": "adaptive"}) as stream:
        streamed = stream.get_final_message()
    for message in (whole, streamed):
        thought, call = message.content
        assert (thought.thinking, bool(thought.signature)) == ("Rain, then.", True)
        assert (call.input, message.stop_reason) == ({"zip": "12345", "days": 5}, "tool_use")
    assert parrot.messages.create(**ask).content[0].type == "text"


def test_responses_gives_a_thought_that_can_come_back(parrot):
    ask = {"model": "any", "temperature": 0, "reasoning": {"effort": "low"}}
    ask |= {"input": "Two and two.</think>Four.", "include": ["reasoning.encrypted_content"]}
    with parrot.responses.stream(**ask, max_output_tokens=30) as stream:
        deltas = [e.delta for e in stream if e.type == "response.reasoning_text.delta"]
        response = stream.get_final_response()
    thought = response.output[0]
    assert "".join(deltas) == thought.content[0].text == "Two and two."
    assert thought.encrypted_content.endswith("Two and two.") and response.output_text == "Four."
    assert 0 < response.usage.output_tokens_details.reasoning_tokens < response.usage.output_tokens
