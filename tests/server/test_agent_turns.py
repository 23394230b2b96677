"""An agent's conversation through each API prefills little more than what is new.

It needs a hybrid, whose recurrent state cannot be cut back, and a template that drops old thoughts.
.ci/run gives both.
"""

import pytest
from product import Server, user

SCHEMA = {"type": "object", "properties": {"line": {"enum": [1, 2, 3]}}, "required": ["line"]}
RULES = "You edit files, one line at a time. " * 20
OWN = {"temperature": 0, "reasoning_budget": 12}
OPENING = "<|im_start|>assistant\n<think>\n"
TURNS, TURNS_A_TASK = 20, 4


class Chat:
    def __init__(self, server):
        self.server, self.history = server, []

    def turn(self, number):
        reply = self.server.chat(
            [{"role": "system", "content": RULES}, *self.history],
            tools=[{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}],
            tool_choice={"type": "function", "function": {"name": "read"}},
            max_tokens=200,
            extra_body=OWN,
        )
        message = reply.choices[0].message
        assert message.reasoning_content
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": f"{number}"}
        self.history += [message.to_dict(), result]
        return reply.usage.prompt_tokens, reply.usage.prompt_tokens_details.cached_tokens


class Messages(Chat):
    def turn(self, number):
        system = [f"x-anthropic-billing-header: cch={number};", RULES]
        reply = self.server.messages.create(
            model="any",
            system=[{"type": "text", "text": text} for text in system],
            messages=self.history,
            tools=[{"name": "read", "input_schema": SCHEMA}],
            tool_choice={"type": "tool", "name": "read"},
            thinking={"type": "adaptive"},
            max_tokens=200,
            extra_body=OWN,
        )
        _, call = reply.content
        result = {"type": "tool_result", "tool_use_id": call.id, "content": f"{number}"}
        self.history += [{"role": "assistant", "content": reply.content}, user([result])]
        if number > TURNS / 2:
            self.history.append({"role": "system", "content": f"{TURNS - number} turns left."})
        cached = reply.usage.cache_read_input_tokens
        return reply.usage.input_tokens + cached, cached


class Responses(Chat):
    def turn(self, number):
        reply = self.server.responses.create(
            model="any",
            instructions=RULES,
            input=self.history,
            tools=[{"type": "function", "name": "read", "parameters": SCHEMA}],
            tool_choice={"type": "function", "name": "read"},
            include=["reasoning.encrypted_content"],
            max_output_tokens=200,
            extra_body=OWN,
        )
        thought, call = reply.output
        result = {"type": "function_call_output", "call_id": call.call_id, "output": f"{number}"}
        self.history += [thought.to_dict() | {"content": None}, call, result]
        return reply.usage.input_tokens, reply.usage.input_tokens_details.cached_tokens


@pytest.mark.parametrize("api", [Chat, Messages, Responses])
def test_a_turn_goes_back_no_further_than_the_template_makes_it(api, request):
    model, template = map(request.config.getoption, ["hybrid", "hybrid_template"])
    if not model:
        pytest.skip("needs --hybrid and --hybrid-template")
    chosen = ["-m", model, "--device", "cpu", "--chat-template-file", template]
    with Server(model=chosen, context=16384, deterministic=False) as server:
        opening = server.json("/tokenize", {"content": OPENING})["count"]
        agent, last, at_last_user = api(server), 0, 0
        for number in range(TURNS):
            starts_task = number % TURNS_A_TASK == 0
            # A later system message is a user's to this template, so it drops thoughts too.
            reminded = api is Messages and number == TURNS // 2 + 2
            if starts_task:
                agent.history.append(user(f"Now do task {number}."))
            prompt, cached = agent.turn(number)
            assert cached >= (at_last_user if starts_task or reminded else last) - opening, number
            last = prompt
            at_last_user = prompt if starts_task else at_last_user
