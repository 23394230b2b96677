#include "tests/support/ExpectError.h"
#include "tests/text/ToyModel.h"

#include <gmock/gmock.h>

namespace mlxcel::text {
namespace {

using testing::EndsWith;

constexpr const char *Plain = "{% for m in messages %}[{{ m.role }}:{{ m.content }}]{% endfor %}"
                              "{% if add_generation_prompt %}[assistant:{{ opening }}{% endif %}";
constexpr const char *Alternating = "{% for m in messages %}{{ raise_exception('') if (m.role == "
                                    "'user') != (loop.index0 % 2 == 0) }}"
                                    "{% endfor %}";
constexpr const char *OneCallATurn =
    "{# ipython #}{% for m in messages %}[{{ m.role }}:{% if m.tool_calls %}"
    "{{ raise_exception('') if m.tool_calls | length > 1 }}{{ m.tool_calls[0].function.arguments.a "
    "}}"
    "{% else %}{{ m.content }}{% endif %}]{% endfor %}";

const Json Exchange = R"({"tools": [{"type": "function", "function": {"name": "f"}}], "messages": [
  {"role": "user", "content": "go"},
  {"role": "assistant", "content": "wait", "tool_calls": [
    {"id": "1", "function": {"name": "f", "arguments": "{\"a\": \"x\"}"}},
    {"id": "2", "function": {"name": "f", "arguments": "{\"a\": \"y\"}"}}]},
  {"role": "tool", "tool_call_id": "2", "content": "Y"},
  {"role": "tool", "tool_call_id": "1", "content": "X"}]})"_parsed;

class Fitting : public testing::Test {
protected:
  std::string text(const std::string &source, const Json &request) {
    toy.write("chat_template.jinja", source);
    const Checkpoint checkpoint = toy.asFolder();
    const Tokenizer tokenizer(checkpoint);
    prompt = ChatTemplate(checkpoint).prompt(request, tokenizer);
    return tokenizer.decode(prompt.tokens);
  }

  ToyModel toy;
  ChatPrompt prompt;
};

TEST_F(Fitting, GivesEachCallItsOwnTurnAndKeepsTheText) {
  EXPECT_EQ(text(OneCallATurn, Exchange),
            "[user:go][assistant:wait][assistant:x][tool:X][assistant:y][tool:Y]");
}

TEST_F(Fitting, SpellsOutToolsForATemplateWithoutThem) {
  const std::string spelt = text(std::string(Alternating) + Plain, Exchange);
  EXPECT_THAT(spelt, testing::StartsWith("[user:# Tools"));
  EXPECT_THAT(spelt, testing::HasSubstr("\n\ngo][assistant:wait\n<tool_call>\n"
                                        R"({"name": "f", "arguments": {"a":"x"}})"));
  EXPECT_THAT(spelt, EndsWith("[user:<tool_response>\nY\n</tool_response>\n"
                              "<tool_response>\nX\n</tool_response>][assistant:"));
  EXPECT_EQ(prompt.reply.tools, ToolSyntax::TaggedJson);
}

TEST_F(Fitting, WritesEarlierCallsInTheModelsSyntaxIfItsTemplateDropsThem) {
  EXPECT_EQ(text(std::string("{# available_tools <|tool_call|> #}") + Plain, Exchange),
            "[user:go][assistant:wait\n"
            R"(<|tool_call|>[{"name": "f", "arguments": {"a":"x"}}])"
            "\n"
            R"(<|tool_call|>[{"name": "f", "arguments": {"a":"y"}}]])"
            "[tool:Y][tool:X][assistant:");
  EXPECT_EQ(prompt.reply.tools, ToolSyntax::GraniteList);
}

TEST_F(Fitting, CompletesAFunctionOnlyForATemplateThatFailsWithout) {
  const auto shown = [&](const std::string &function) {
    return text("{# <tool_call> #}{% for tool in tools or [] %}{{ " + function + " }}{% endfor %}" +
                    Plain,
                Exchange);
  };
  EXPECT_THAT(shown("tool.function | tojson"), testing::StartsWith(R"({"name": "f"}[)"));
  EXPECT_THAT(shown("'//' + tool.function.description + tool.function.parameters | tojson"),
              testing::StartsWith(R"(//{"type": "object", "properties": {}}[)"));
}

TEST_F(Fitting, ShortensCallIdsForATemplateThatRefusesOthers) {
  const std::string shown =
      text("{# [TOOL_CALLS] #}{% for m in messages %}{{ m.content }} {% for call in m.tool_calls "
           "or [] %}"
           "{{ raise_exception('') if call.id | length != 9 }}{{ call.function.arguments.a }}={{ "
           "call.id }} "
           "{% endfor %}{% if m.role == 'tool' %}({{ m.tool_call_id }}){% endif %}{% endfor %}",
           Exchange);
  const auto idAfter = [&](std::string_view sign) {
    return shown.substr(shown.find(sign) + sign.size(), 9);
  };
  EXPECT_EQ(idAfter("x="), idAfter("X ("));
  EXPECT_EQ(idAfter("y="), idAfter("Y ("));
  EXPECT_NE(idAfter("x="), idAfter("y="));
}

TEST_F(Fitting, AlternatesRolesForATemplateThatDoesNotCountCalls) {
  const std::string source =
      "{# [TOOL_CALLS] #}{% for m in messages if m.role != 'tool' and not m.tool_calls %}"
      "{{ raise_exception('') if (m.role == 'user') != (loop.index0 % 2 == 0) }}{% endfor %}"
      "{% for m in messages %}[{{ m.role[0] }}:{% for call in m.tool_calls or [] %}"
      "{{ call.function.arguments.a }}{% else %}{{ m.content }}{% endfor %}]{% endfor %}";
  Json request = Exchange;
  request["messages"].push_back({{"role", "user"}, {"content", "on"}});
  EXPECT_EQ(text(source, request), "[u:go][a:wait][u:][a:xy][t:Y][t:X][a:...][u:on]");
}

TEST_F(Fitting, TellsGraniteToThinkByItsOwnName) {
  const std::string source = std::string(Plain) + "{{ thinking }}";
  Json request =
      R"({"messages": [{"role": "user", "content": "go"}], "enable_thinking": true})"_parsed;
  EXPECT_THAT(text(source, request), EndsWith("True"));
  request["chat_template_kwargs"] = {{"thinking", false}};
  EXPECT_THAT(text(source, request), EndsWith("False"));
}

TEST_F(Fitting, ShowsTheAnswersSchemaOnlyBesideTools) {
  Json request = Exchange;
  request["response_format"] = R"({"type": "json_schema", "schema": {"const": 1}})"_parsed;
  EXPECT_THAT(text(OneCallATurn, request), testing::HasSubstr("{\"const\":1}][user:go]"));
  request.erase("tools");
  EXPECT_THAT(text(OneCallATurn, request), testing::StartsWith("[user:go]"));
}

TEST_F(Fitting, MakesRolesAlternate) {
  const Json request = R"({"messages": [{"role": "assistant", "content": [
    {"type": "thinking", "thinking": "t"}, {"type": "refusal", "refusal": "a"}]},
    {"role": "system", "content": "b"},
    {"role": "user", "content": [{"type": "text", "text": "c"}, {"type": "text", "text": "d"}]}]})"_parsed;
  EXPECT_EQ(text(std::string(Alternating) + Plain, request),
            "[user:][assistant:a][user:b\n\nc\nd][assistant:");
}

TEST_F(Fitting, KeepsARefusalBesideContent) {
  for (const char *content : {R"("a")", R"([{"type": "text", "text": "a"}])"}) {
    Json request = R"({"messages": [{"role": "assistant", "refusal": "b"},
      {"role": "user", "content": "c"}]})"_parsed;
    request["messages"][0]["content"] = parseJson(content, "content");
    EXPECT_THAT(text(Plain, request), testing::HasSubstr("[assistant:a\nb]"));
  }
}

TEST_F(Fitting, ContinuesAFinalAssistantMessage) {
  Json request = R"({"messages": [{"role": "user", "content": "a"},
    {"role": "assistant", "content": "So "}]})"_parsed;
  EXPECT_EQ(text(Plain, request), "[user:a][assistant:So ");
  EXPECT_EQ(prompt.continued, "So ");
  EXPECT_THAT(prompt.boundaries, testing::ElementsAre(8));

  const std::string thinker = std::string(Plain) + "{# <think> #}";
  request["chat_template_kwargs"]["opening"] = "<think>\n";
  EXPECT_THAT(text(thinker, request), EndsWith("<think>\n\n</think>\n\nSo "));
  EXPECT_EQ(prompt.reply.thought, Thought::Closed);
  request["messages"][1]["content"] = "<think>\nHm";
  EXPECT_THAT(text(thinker, request), EndsWith("[assistant:<think>\nHm"));
  EXPECT_EQ(prompt.reply.thought, Thought::Open);

  request["continue_final_message"] = false;
  EXPECT_THAT(text(Plain, request), EndsWith("Hm][assistant:<think>\n"));
  request["continue_final_message"] = true;
  request["messages"].erase(1);
  EXPECT_ERROR(text(Plain, request), "'continue_final_message' is for");
}

TEST_F(Fitting, TakesTheNearestEffortThatTheTemplateKnows) {
  const std::string source = "{{ raise_exception('') if reasoning_effort is defined and "
                             "reasoning_effort not in ['low', 'xhigh'] }}{{ messages[0].content }}"
                             "{{ reasoning_effort }} {{ enable_thinking }}";
  Json request = R"({"messages": [{"role": "user", "content": ""}]})"_parsed;
  for (const auto &[asked, given] : {std::pair("minimal", "low True"),
                                     {"high", "xhigh True"},
                                     {"none", " False"},
                                     {"some", " True"}}) {
    request["reasoning_effort"] = asked;
    EXPECT_EQ(text(source, request), given);
  }
}

TEST_F(Fitting, ALongConversationGetsTheStepsThatAQuadraticTemplateNeeds) {
  Json request;
  for (int index = 0; index < 1200; ++index)
    request["messages"].push_back({{"role", "user"}, {"content", std::string(1000, 'a')}});
  // Copies all the text so far at each message: about 90,000,000 steps.
  EXPECT_EQ(text("{% set ns = namespace(all='') %}{% for m in messages %}"
                 "{% set ns.all = ns.all + m.content + '.' %}{% endfor %}{{ ns.all[-2:] }}",
                 request),
            "a.");
}

} // namespace
} // namespace mlxcel::text
