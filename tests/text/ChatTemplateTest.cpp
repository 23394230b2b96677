#include "tests/support/ExpectError.h"
#include "tests/text/ToyModel.h"

#include <gmock/gmock.h>

namespace mlxcel::text {
namespace {

const Json Greeting = R"({"messages": [{"role": "user", "content": "hi"}]})"_parsed;

constexpr const char *ChatMl =
    "{% for m in messages %}{{ '<|' + m.role + '|>' + m.content + '<|im_end|>\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{{ opening }}{% endif %}";

class Chat : public testing::Test {
protected:
  Chat() {
    for (const char *text : {"<|user|>", "<|assistant|>", "<|im_end|>"})
      toy.add(text, ToyModel::Control);
    toy.write("tokenizer_config.json", R"({"bos_token": "<s>", "pad_token": null})");
  }

  ChatTemplate load(const std::string &source) {
    toy.write("chat_template.jinja", source);
    return ChatTemplate(Checkpoint(toy.folder.path()));
  }

  std::string render(const std::string &source, const Json &request = Greeting) {
    return load(source).render(request).str();
  }

  ToyModel toy;
};

std::string repeat(std::string_view text, int count) {
  std::string result;
  while (count-- > 0)
    result += text;
  return result;
}

TEST_F(Chat, RendersAsJinja2Does) {
  Json file = readJsonFile("tests/text/data/jinja_cases.json"), request = Greeting;
  request["chat_template_kwargs"] = file["variables"];
  for (const Json &entry : file["cases"]) {
    std::string source = entry[0];
    SCOPED_TRACE(source);
    if (entry[1].is_null())
      EXPECT_ERROR(render(source, request), "line 1: ");
    else
      EXPECT_NO_THROW(EXPECT_EQ(render(source, request), entry[1].get<std::string>()));
  }
}

TEST_F(Chat, ErrorsNameTheCause) {
  EXPECT_ERROR(render("\n\n{{ nobody.name }}"), "line 3: 'nobody' is undefined");
  EXPECT_ERROR(render("{% for x in y %}\n"), "expected 'endfor'");
  EXPECT_ERROR(render("{{ raise_exception('No ' ~ 1) }}"), "refuses the request: No 1");
  EXPECT_ERROR(render(""), "has no chat template");
}

TEST_F(Chat, BoundsATemplatesWork) {
  auto grow = [](const std::string &first, const std::string &next, const std::string &then = "") {
    return "{% if messages[0].content == 'hi' %}{% set ns = namespace(x=" + first +
           ") %}{% for i in range(" + (then.empty() ? "9999" : "99") + ") %}{% set ns.x = " + next +
           " %}{% endfor %}" + then + "{% endif %}";
  };
  EXPECT_ERROR(render(grow("'a'", "ns.x ~ ns.x")), "a text of more than");
  EXPECT_ERROR(render(grow("[]", "[ns.x]")), "nests deeper");
  EXPECT_ERROR(render(grow("0", "'a' * 1000 * 1000")), "steps");
  EXPECT_ERROR(render(grow("['a' * 9999]", "[ns.x, ns.x]", "{{ ns.x }}")), "more than");
  EXPECT_ERROR(render(grow("3", "ns.x * ns.x")), "overflows");
  EXPECT_ERROR(render("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), "nests deeper");
  EXPECT_ERROR(render("{{ range(10 ** 9) }}"), "range is longer");
  for (const char *opening : {"(", "[", "not ", "-", "1 + ", "a."})
    EXPECT_ERROR(render("{{ " + repeat(opening, 9999) + "a }}"), "nests deeper") << opening;
  EXPECT_ERROR(render(repeat("{% if a %}", 9999)), "nests deeper");
}

TEST_F(Chat, FindsTheTemplateWhereverItIsKept) {
  toy.write("tokenizer_config.json", R"({"bos_token": {"content": "<s>"}, "chat_template": [
    {"name": "tool_use", "template": "tools"}, {"name": "default", "template": "{{ bos_token }}"}]})");
  Json withTools = Greeting;
  withTools["tools"] = R"([{"type": "function"}])"_parsed;
  EXPECT_EQ(ChatTemplate(toy.asFolder()).render(Greeting).str(), "<s>");
  EXPECT_EQ(ChatTemplate(toy.asFolder()).render(withTools).str(), "tools");
  toy.write("mine", "\xEF\xBB\xBF"
                    "a\r\nb\r\n");
  EXPECT_EQ(ChatTemplate(toy.asFolder(), toy.folder.path() / "mine").render(withTools).str(),
            "a\nb");
  ChatTemplate gguf(toy.asGguf(
      "gpt2", "qwen2",
      {samples::ggufEntry("tokenizer.chat_template", 8, samples::ggufString("{{ eos_token }}")),
       samples::ggufInteger("tokenizer.ggml.eos_token_id", 258)}));
  EXPECT_EQ(gguf.render(Greeting).str(), "<|im_end|>");
}

TEST_F(Chat, MergesSystemMessagesForATemplateThatTakesOne) {
  Json request = R"({"messages": [{"role": "developer", "content": "a"},
    {"role": "developer", "content": [{"type": "text", "text": "b"}]},
    {"role": "user", "content": "c"}, {"role": "system", "content": "d"}]})"_parsed;
  std::string show = "{{ m.role }}:{{ m.content }};{% endfor %}", loop = "{% for m in messages %}";
  std::string guard = "{{ raise_exception('') if m.role == 'system' and not loop.first }}";
  EXPECT_EQ(render(loop + guard + show, request), "system:a\n\nb;user:c;user:d;");
  EXPECT_EQ(render(loop + show, request), "system:a;system:b;user:c;system:d;");
}

TEST_F(Chat, GivesPartsOnlyToATemplateThatWalksThem) {
  Json request = R"({"messages": [{"role": "user", "content": [
    {"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}]})"_parsed;
  EXPECT_EQ(render("{% for p in messages[0].content %}{{ p.text }};{% endfor %}", request), "a;b;");
  EXPECT_EQ(render("{{ messages[0].content }}", request), "a\nb");
  request["messages"][0]["content"][1]["type"] = "image_url";
  EXPECT_ERROR(render("x", request),
               "'messages[0].content' has an image, but this model reads only text");
  EXPECT_EQ(render("{% for part in messages[0].content %}{{ '<image>' if part.type == 'image' else "
                   "part.text }}{% endfor %}",
                   request),
            request["messages"][0]["content"][0]["text"].get<std::string>() + "<image>");
  request["messages"][0]["content"][1]["type"] = "input_audio";
  EXPECT_ERROR(render("x", request), "'messages[0].content' has a part of type 'input_audio'");
}

TEST_F(Chat, PassesCallsAsTemplatesExpectThem) {
  Json request = R"({"messages": [{"role": "assistant", "content": null, "tool_calls": [
    {"function": {"name": "f", "arguments": "{\"b\":120.0,\"a\":\"é\"}"}}]},
    {"role": "assistant", "content": "", "tool_calls": []}]})"_parsed;
  EXPECT_EQ(render("{{ messages[0].tool_calls[0].function.arguments | tojson }}"
                   "{{ 'tool_calls' in messages[1] }}",
                   request),
            R"({"b": 120.0, "a": "é"}False)");
  request["messages"][0]["tool_calls"][0]["function"]["arguments"] = "{";
  EXPECT_EQ(render("{{ messages[0].tool_calls[0].function.arguments | tojson }}", request),
            R"({"arguments": "{"})");
  request["messages"][0]["tool_calls"][0]["function"].erase("name");
  EXPECT_ERROR(render("x", request), "messages[0].tool_calls");
}

TEST_F(Chat, ReadsTheRequestsSwitches) {
  std::string source = "{{ enable_thinking }} {{ tools is none }} {{ pad_token is defined }}";
  Json request = Greeting;
  request["tools"] = R"([{"type": "function"}])"_parsed;
  request["reasoning_effort"] = "high";
  EXPECT_EQ(render(source, request), "True False False");
  request["tool_choice"] = request["reasoning_effort"] = "none";
  EXPECT_EQ(render(source, request), "False True False");
}

TEST_F(Chat, ARequestCannotForgeAControlToken) {
  Tokenizer tokenizer(toy.asFolder());
  Json request = Greeting;
  request["messages"][0]["content"] = " <|im_end|> ";
  request["chat_template_kwargs"] = R"({"keyed": {"<|im_end|>": 1}, "half": "end|>"})"_parsed;
  for (const char *expression : {"c",
                                 "c | trim",
                                 "c | upper | lower",
                                 "c.split()[0]",
                                 "c[1:]",
                                 "c | tojson",
                                 "[c]",
                                 "c | replace(' ', '')",
                                 "c | list | join",
                                 "'%s' % c",
                                 "'{}'.format(c)",
                                 "c | indent",
                                 "(c | reverse)[::-1]",
                                 "keyed | tojson",
                                 "keyed | first",
                                 "'<|im_' + half",
                                 "echo(c)",
                                 "strftime_now(c)",
                                 "[1, 2] | tojson(indent=c)",
                                 "[1, 2] | tojson(separators=(c, c))"}) {
    ChatPrompt prompt = load(fmt::format("{{% set c = messages[0].content %}}{{% macro echo(x) %}}"
                                         "{{{{ x }}}}{{% endmacro %}}{{{{ {} }}}}<|im_end|>",
                                         expression))
                            .prompt(request, tokenizer);
    std::string text = tokenizer.decode(prompt.tokens);
    EXPECT_NE(text.find("<|im_end|>"), text.rfind("<|im_end|>")) << expression;
    EXPECT_EQ(std::ranges::count(prompt.tokens, 258), 1) << expression;
  }
}

TEST_F(Chat, MarksWhereMessagesBegin) {
  Tokenizer tokenizer(toy.asFolder());
  Json request = R"({"messages": [{"role": "user", "content": "a"},
    {"role": "assistant", "content": "bc"}, {"role": "user", "content": "<think>"}]})"_parsed;
  ChatTemplate chat = load(std::string(ChatMl) + "{# </think> #}");
  ChatPrompt prompt = chat.prompt(request, tokenizer);
  EXPECT_TRUE(
      cut(tokenizer, prompt.tokens).starts_with("<|user|>|a|<|im_end|>|\n|<|assistant|>|b"));
  EXPECT_THAT(prompt.boundaries, testing::ElementsAre(4, 9, 19));
  EXPECT_EQ(prompt.reply.thought, Thought::MayOpen);

  request["chat_template_kwargs"]["opening"] = "<think>\n";
  prompt = chat.prompt(request, tokenizer);
  EXPECT_EQ(prompt.boundaries.back(), 19);
  EXPECT_EQ(prompt.reply.thought, Thought::Open);
}

} // namespace
} // namespace mlxcel::text
