"""The official clients against each API, with a model that calls tools only when it is forced."""

import json
from typing import Literal

import anthropic
import openai
import pydantic
import pytest
from product import CONTEXT, GREEDY, events, joined, user


class Forecast(pydantic.BaseModel):
    city: Literal["Oslo", "Lima"]
    days: int = pydantic.Field(ge=1, le=7)


SCHEMA = Forecast.model_json_schema()
ASK = [user("Will it rain in Oslo?")]
CHAT_TOOLS = [{"type": "function", "function": {"name": "rain", "parameters": SCHEMA}}]
FLAT_TOOL = {"type": "function", "name": "rain", "parameters": SCHEMA, "strict": False}
MESSAGE = {"model": "any", "max_tokens": 120, "extra_body": {"temperature": 0}}
RESPONSE = GREEDY | {"max_output_tokens": 120}
TOO_LONG = "word " * CONTEXT


def test_chat_parse(server):
    completions = server.client.chat.completions
    ask = GREEDY | {"messages": ASK, "response_format": Forecast, "max_tokens": 120}
    with completions.stream(**ask) as stream:
        streamed = stream.get_final_completion().choices[0].message.parsed
    assert isinstance(streamed, Forecast)
    assert completions.parse(**ask).choices[0].message.parsed == streamed


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "rain"}}])
def test_chat_forced_call_streams_and_comes_back(server, choice):
    ask = {"tools": CHAT_TOOLS, "tool_choice": choice, "parallel_tool_calls": False}
    whole = server.chat(ASK, **ask, max_tokens=120).choices[0]
    (call,) = whole.message.tool_calls
    assert (whole.finish_reason, whole.message.content) == ("tool_calls", None)
    Forecast.model_validate_json(call.function.arguments)
    chunks = server.chat(ASK, **ask, max_tokens=120, stream=True)
    pieces = [c.function.arguments for k in chunks for c in k.choices[0].delta.tool_calls or []]
    assert len(pieces) > 3 and "".join(pieces) == call.function.arguments
    result = {"role": "tool", "tool_call_id": call.id, "content": "Dry all week."}
    history = [*ASK, whole.message.to_dict(), result]
    tokens = server.json("/tokenize", {"messages": history, "tools": CHAT_TOOLS})["tokens"]
    prompt = server.json("/detokenize", {"tokens": tokens})["content"]
    assert '"name": "rain"' in prompt and "Dry all week." in prompt


def test_an_odd_schema_fails_only_the_request_that_forces_it(server):
    odd = {"properties": {"a": {"type": "string", "pattern": "(?=x)y"}}}
    tools = [*CHAT_TOOLS, {"type": "function", "function": {"name": "odd", "parameters": odd}}]
    server.chat(ASK, tools=tools, tool_choice="required")
    with pytest.raises(openai.BadRequestError, match="#/properties/a/pattern"):
        server.chat(ASK, tools=tools[1:], tool_choice="required")


def test_a_final_assistant_message_is_continued(server):
    begun = [user("Count to six."), {"role": "assistant", "content": "One, two, three,"}]
    assert server.chat(begun, max_tokens=1).choices[0].message.content == " four"
    assert joined(server.chat(begun, max_tokens=1, stream=True)) == " four"
    reply = server.messages.create(**MESSAGE | {"max_tokens": 1}, messages=begun)
    assert (reply.content[0].text, reply.stop_reason) == (" four", "max_tokens")
    rest = server.chat(begun, extra_body={"guided_regex": "One, two, three, five"})
    assert rest.choices[0].message.content == " five"


def test_fields_of_other_servers(server):
    def tokens(**fields):
        return server.chat("Say hi.", max_tokens=-1, extra_body=fields).usage.completion_tokens

    natural = tokens(seed=-1)
    assert tokens(n_predict=2) == 2
    assert tokens(min_tokens=natural + 5, n_predict=natural + 5) == natural + 5
    first = server.chat("Say hi.", max_tokens=1).choices[0].message.content
    assert tokens(stop_token_ids=server.json("/tokenize", {"content": first})["tokens"]) == 1


def test_timings_and_usage_come_once(server):
    chunks = list(server.chat(ASK, stream=True, stream_options={"include_usage": True}))
    assert [chunk.to_dict()["usage"] is None for chunk in chunks[-2:]] == [True, False]
    assert chunks[-1].timings["predicted_n"] == chunks[-1].usage.completion_tokens
    whole = server.chat(ASK)
    assert whole.timings["cache_n"] + whole.timings["prompt_n"] == whole.usage.prompt_tokens


def test_messages_text_and_counts(server):
    def ask(bill):
        blocks = [f"x-anthropic-billing-header: cch={bill};", "Answer briefly."]
        system = [{"type": "text", "text": text} for text in blocks]
        return {"model": "any", "system": system, "messages": ASK}

    whole = server.messages.create(**MESSAGE | ask(1) | {"max_tokens": 9})
    same = server.chat([{"role": "system", "content": "Answer briefly."}, *ASK], max_tokens=9)
    assert whole.content[0].text == same.choices[0].message.content
    stop = whole.content[0].text.split()[2]
    with server.messages.stream(**MESSAGE | ask(2), stop_sequences=[stop]) as stream:
        streamed = stream.get_final_message()
    assert (streamed.stop_reason, streamed.stop_sequence) == ("stop_sequence", stop)
    usage = streamed.usage
    total = server.messages.count_tokens(**ask(3)).input_tokens
    assert usage.input_tokens + usage.cache_read_input_tokens == total == same.usage.prompt_tokens


def test_messages_forced_call_and_schema(server):
    tools = [{"name": "rain", "input_schema": SCHEMA}, {"type": "web_search_1", "name": "web"}]
    ask = MESSAGE | {"tools": tools, "tool_choice": {"type": "tool", "name": "rain"}}
    whole = server.messages.create(**ask, messages=ASK)
    with server.messages.stream(**ask, messages=ASK) as stream:
        assert sum(event.type == "input_json" for event in stream) > 3
        assert stream.get_final_message().content[0].input == whole.content[0].input
    (call,) = whole.content
    assert whole.stop_reason == "tool_use" and Forecast(**call.input)
    result = {"type": "tool_result", "tool_use_id": call.id, "content": [{"type": "image"}]}
    history = [*ASK, {"role": "assistant", "content": whole.content}, user([result])]
    parsed = server.messages.parse(**MESSAGE, messages=history, output_format=Forecast)
    assert isinstance(parsed.parsed_output, Forecast)


def test_messages_errors(server):
    with pytest.raises(anthropic.BadRequestError, match=rf"too long: \d+ tokens > {CONTEXT} max"):
        server.messages.create(**MESSAGE, messages=[user(TOO_LONG)], stream=True)
    with pytest.raises(anthropic.BadRequestError, match="'stop_sequences' must be") as caught:
        server.messages.create(**MESSAGE, messages=ASK, stop_sequences=[1])
    assert caught.value.body["error"]["type"] == "invalid_request_error"
    with pytest.raises(anthropic.BadRequestError, match=r"messages\[0\].*reads only text"):
        server.messages.create(**MESSAGE, messages=[user([{"type": "image"}])])


def test_responses_text(server):
    ask = RESPONSE | {"instructions": "Answer briefly.", "input": ASK, "max_output_tokens": 6}
    whole = server.responses.create(**ask)
    same = server.chat([{"role": "system", "content": "Answer briefly."}, *ASK], max_tokens=6)
    assert whole.output_text == same.choices[0].message.content
    assert (whole.status, whole.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    streamed = list(server.responses.create(**ask, stream=True))
    assert [event.sequence_number for event in streamed] == list(range(len(streamed)))
    assert [event.type.removeprefix("response.") for event in streamed] == [
        *("created", "in_progress", "output_item.added", "content_part.added"),
        *["output_text.delta"] * 6,
        *("output_text.done", "content_part.done", "output_item.done", "incomplete"),
    ]
    assert streamed[-1].response.output_text == whole.output_text


def test_responses_forced_call_and_schema(server):
    ask = RESPONSE | {"tools": [FLAT_TOOL, {"type": "web_search"}], "input": ASK}
    ask["tool_choice"] = {"type": "function", "name": "rain"}
    (call,) = server.responses.create(**ask).output
    with server.responses.stream(**ask) as stream:
        deltas = [e.delta for e in stream if e.type == "response.function_call_arguments.delta"]
    assert "".join(deltas) == call.arguments and Forecast(**json.loads(call.arguments))
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Dry."}
    ask |= {"input": [*ASK, call, result], "tool_choice": "auto"}
    parsed = server.responses.parse(**ask, text_format=Forecast)
    assert isinstance(parsed.output_parsed, Forecast)


def test_responses_tools_as_codex_sends_them(server):
    space = {"type": "namespace", "name": "mcp__sky__", "description": "", "tools": [FLAT_TOOL]}
    ask = RESPONSE | {"input": ASK, "tool_choice": "required", "parallel_tool_calls": False}
    (call,) = server.responses.create(**ask, tools=[space]).output
    assert (call.namespace, call.name) == ("mcp__sky__", "rain")
    (patch,) = server.responses.create(**ask, tools=[{"type": "custom", "name": "say"}]).output
    assert (patch.type, patch.status) == ("custom_tool_call", "completed")
    assert not patch.input.startswith("{")


def test_responses_errors(server):
    stream = events(server.fetch("/v1/responses", {"input": TOO_LONG, "stream": True}))
    assert stream[-1]["type"] == "response.failed"
    assert stream[-1]["response"]["error"]["code"] == "context_length_exceeded"
    with pytest.raises(openai.BadRequestError) as caught:
        server.responses.create(**RESPONSE, input=TOO_LONG)
    assert caught.value.code == "context_length_exceeded"
    with pytest.raises(openai.BadRequestError) as caught:
        server.responses.create(**RESPONSE, input="Hi", previous_response_id="resp_1")
    assert caught.value.param == "previous_response_id"
