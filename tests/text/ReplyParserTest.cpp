#include "runtime/text/ReplyParser.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <random>

namespace mlxcel::text {
namespace {

const Json Request = parseJson(R"({"tools": [{"type": "function", "function": {"name": "f",
  "parameters": {"$defs": {"Code": {"type": "string"}}, "properties": {
    "zip": {"type": "string"}, "n": {"type": "integer"}, "on": {"type": "boolean"},
    "list": {"type": "array"}, "code": {"$ref": "#/$defs/Code"},
    "maybe": {"anyOf": [{"type": "number"}, {"type": "null"}]}}}}}]})",
                               "the test");

const ReplyFormat Tagged = ReplyFormat::detect("<think><tool_call>", "");
const ReplyFormat Xml = ReplyFormat::detect("<think><tool_call><function=", "");
const ReplyFormat Bare = ReplyFormat::detect("ipython", "");
const ReplyFormat Gemma = ReplyFormat::detect("<|channel>thought<|tool_call>", "");

std::string parseInPieces(const ReplyFormat &format, std::string_view text, size_t size) {
  ReplyParser parser(format, Request);
  Reply reply;
  for (size_t at = 0; at < text.size(); at += size)
    reply.append(parser.push(text.substr(at, size)));
  reply.append(parser.finish());
  std::string shown = reply.reasoning + "|" + reply.content;
  for (const ToolCall &call : reply.toolCalls)
    shown += "|" + call.name + call.arguments;
  return shown;
}

/// "reasoning|content|call|call...", which must not depend on the size of the pieces.
std::string parse(const ReplyFormat &format, std::string_view text) {
  std::string whole = parseInPieces(format, text, text.size());
  for (size_t size : {1, 2, 3, 7})
    EXPECT_EQ(parseInPieces(format, text, size), whole) << text;
  return whole;
}

TEST(ReplyParser, StartsInTheStateThatThePromptLeft) {
  ReplyFormat open = ReplyFormat::detect("<think>", "assistant\n<think>\n");
  ReplyFormat closed = ReplyFormat::detect("<think>", "assistant\n<think>\n\n</think>\n\n");
  EXPECT_EQ(ReplyFormat::detect("<think>", "assistant</think>").thought, Thought::Closed);
  EXPECT_EQ(parse(open, "r</think>a"), "r|a");
  EXPECT_EQ(parse(open, "cut off </thi"), "cut off </thi|");
  EXPECT_EQ(parse(closed, "<think>r</think>a"), "r|a");
  EXPECT_EQ(parse(Tagged, "<think>\nr\n</think>\n\na <think> "), "r|a <think> ");
  EXPECT_EQ(parse(Tagged, " <thin ice"), "| <thin ice");
  EXPECT_EQ(parse(Gemma, "<|channel>thought\nr\n<channel|>a"), "r|a");
}

TEST(ReplyParser, GivesTextAsSoonAsItIsCertain) {
  ReplyParser parser(Tagged, Request);
  EXPECT_EQ(parser.push("<think>a").reasoning, "a");
  EXPECT_EQ(parser.push("</think>b <tool").content, "b");
  EXPECT_EQ(parser.push("box").content, " <toolbox");
}

TEST(ReplyParser, ReadsTaggedJsonCalls) {
  EXPECT_EQ(parse(Tagged, "Wait.\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": \"5\"}}\n"
                          "</tool_call>\n<tool_call>{\"name\": \"g\"}</tool_call>\n"),
            R"(|Wait.|f{"n":5}|g{})");
  EXPECT_EQ(
      parse(Tagged, R"(<tool_call>{"name":"f","arguments":{"zip":"</tool_call>"}}</tool_call>)"),
      R"(||f{"zip":"</tool_call>"})");
  EXPECT_EQ(parse(Tagged, R"(<tool_call>{"name":"f","arguments":"{\"n\":1}"})"), R"(||f{"n":1})");
  EXPECT_EQ(parse(Tagged, R"(<think><tool_call>{"name":"f"}</tool_call></think>)"),
            R"(<tool_call>{"name":"f"}</tool_call>|)");
}

TEST(ReplyParser, ReadsListsOfCalls) {
  const std::string list = R"([{"name": "f", "arguments": {"n": "5"}}, {"name": "g", "id": "a"}])";
  for (const std::string tag :
       {"<|tool_call|>", "[TOOL_CALLS]", "<|tool_call_start|>", "<TOOLCALL>"}) {
    const ReplyFormat format = ReplyFormat::detect("available_tools" + tag, "");
    EXPECT_EQ(parse(format, "Wait." + tag + list), R"(|Wait.|f{"n":5}|g{})");
    EXPECT_EQ(parse(format, list), "|" + list);
    const std::string cutShort = tag + list.substr(0, list.find("}},") + 2);
    EXPECT_EQ(parse(format, cutShort), "|" + cutShort);
  }
}

TEST(ReplyParser, ReadsPythonCalls) {
  const ReplyFormat format = ReplyFormat::detect("<|tool_call_start|>", "");
  EXPECT_EQ(parse(format, "<|tool_call_start|>[f(zip='0), 1', on=True, list=[1, {\"a\": None}]), "
                          "g()]<|tool_call_end|>Asking."),
            R"(|Asking.|f{"zip":"0), 1","on":true,"list":[1,{"a":null}]}|g{})");
  const std::string positional = "<|tool_call_start|>[f(5)]<|tool_call_end|>";
  EXPECT_EQ(parse(format, positional), "|" + positional);
}

TEST(ReplyParser, ReadsMistralsNamedCallsAndThoughts) {
  const ReplyFormat format = ReplyFormat::detect("[THINK][TOOL_CALLS][ARGS]", "");
  EXPECT_EQ(parse(format, R"([THINK]r[/THINK]a[TOOL_CALLS]f[ARGS]{"zip": "[TOOL_CALLS]"})"
                          "[TOOL_CALLS]g[CALL_ID]abcdefghi[ARGS]{}"),
            R"(r|a|f{"zip":"[TOOL_CALLS]"}|g{})");
  EXPECT_EQ(parse(format, R"([TOOL_CALLS]f[ARGS]{"n": )"), R"(|[TOOL_CALLS]f[ARGS]{"n": )");
}

TEST(ReplyParser, DropsTheTagsAroundAnAnswerThatFollowsAThought) {
  const ReplyFormat format = ReplyFormat::detect("<think><response>", "");
  EXPECT_EQ(parse(format, "<think>r</think><response>a</response>\n"), "r|a");
  EXPECT_EQ(parse(format, "<think>r</think><response><response>a</response></response>"),
            "r|<response>a</response>");
  EXPECT_EQ(parse(format, "<response>a</response>"), "|<response>a</response>");
}

TEST(ReplyParser, ReadsKeysAndValues) {
  const ReplyFormat format = ReplyFormat::detect("<think><tool_call><arg_key>", "");
  EXPECT_EQ(parse(format,
                  "<think>r</think>\n<tool_call>f\n<arg_key>zip</arg_key>\n<arg_value>01"
                  "</arg_value>\n<arg_key>n</arg_key>\n<arg_value>5</arg_value>\n</tool_call>"
                  "<tool_call>f<arg_key>zip</arg_key><arg_value></tool_call></arg_value>"
                  "</tool_call>\n<tool_call>f</tool_call>"),
            R"(r||f{"zip":"01","n":5}|f{"zip":"</tool_call>"}|f{})");
  for (const std::string text :
       {"Write <tool_call>name</tool_call> to call.",
        "<tool_call>f<arg_key>zip</arg_key><arg_value>01",
        "<tool_call>f<arg_key>zip</arg_key><arg_value>0<arg_key>n</arg_key>"
        "<arg_value>5</arg_value></tool_call>"})
    EXPECT_EQ(parse(format, text), "|" + text);
}

TEST(ReplyParser, ReadsHarmonysChannels) {
  const ReplyFormat format = ReplyFormat::detect("<|channel|>final<|message|>", "");
  const std::string next = "<|end|><|start|>assistant";
  const std::string thought = "<|channel|>analysis<|message|>r" + next;
  EXPECT_EQ(parse(format, thought + "<|channel|>final<|message|>a <|"), "r|a <|");
  EXPECT_EQ(parse(format, thought + thought + "<|channel|>fin"), "r\n\nr|");
  EXPECT_EQ(parse(format, R"( to=functions.f<|message|>{"zip": "<|end|>"}<|end|>)"),
            R"(||f{"zip":"<|end|>"})");
  EXPECT_EQ(parse(format, "No header."), "|No header.");
  EXPECT_EQ(parse(format, std::string(2000, 'a')), "|" + std::string(2000, 'a'));
  for (const char *header : {"<|channel|>commentary to=functions.f <|constrain|>json",
                             "<|channel|>analysis to=functions.f<|constrain|>json",
                             " to=functions.f<|channel|>commentary json"}) {
    EXPECT_EQ(parse(format, thought + "<|channel|>commentary<|message|>Wait." + next + header +
                                R"(<|message|>{"n": "5"})"),
              R"(r|Wait.|f{"n":5})");
    EXPECT_EQ(parse(format, header + std::string(R"(<|message|>{"n": )")), R"(|{"n": )");
  }
}

TEST(ReplyParser, ReadsMessagesByTheirRecipients) {
  ReplyFormat format = ReplyFormat::detect("<atem:function_calls><|message|>", "");
  const std::string next = "<|eom|><|start|>assistant", thought = " to=self<|message|>r" + next;
  const auto call = [](const std::string &arguments) {
    return "<atem:function_calls>\n<atem:invoke name=\"f\">\n" + arguments +
           "</atem:invoke>\n</atem:function_calls>";
  };
  const auto argument = [](const std::string &key, const std::string &value) {
    return "<atem:parameter name=\"" + key + "\">" + value + "</atem:parameter>\n";
  };
  const std::string toF = " to=f<|message|>";
  EXPECT_EQ(parse(format, thought + " to=user<|message|>a"), "r|a");
  EXPECT_EQ(parse(format, thought + " to=commentary<|message|>Wait." + next + toF +
                              call(argument("zip", " 01\n") + argument("n", "5")) + next + toF +
                              call("")),
            R"(r|Wait.|f{"zip":" 01\n","n":5}|f{})");
  EXPECT_EQ(parse(format, toF + call(argument("zip", "a</atem:parameter>b<|eom|>"))),
            R"(||f{"zip":"a</atem:parameter>b<|eom|>"})");
  const std::string whole = call(argument("n", "5"));
  for (const std::string &broken : {whole.substr(0, whole.find("</atem:invoke>")), whole + "More.",
                                    call("<atem:parameter name=\"zip\">0\n" + argument("n", "5"))})
    EXPECT_EQ(parse(format, toF + broken), "|" + broken);
  format.tools = ToolSyntax::None;
  EXPECT_EQ(parse(format, thought + toF + whole), "r|" + whole);
}

TEST(ReplyParser, LeavesAnAnswerUnderAGrammarAsItIs) {
  ReplyFormat harmony = ReplyFormat::detect("<|channel|><|message|>", "");
  ReplyFormat glm = ReplyFormat::detect("<think><tool_call><arg_key>", "<|assistant|>");
  harmony.answerFollowsGrammar = glm.answerFollowsGrammar = true;
  EXPECT_EQ(parse(harmony, R"(<|channel|>final<|message|>"<|end|>")"), R"(|"<|end|>")");
  EXPECT_EQ(parse(glm, "\n<think>\nr</think>\n\n\"<think>\""), "r|\"<think>\"");
}

TEST(ReplyParser, KeepsAMalformedCallAsText) {
  EXPECT_EQ(parse(Tagged, R"(a <tool_call>{"name": "f", "argu)"),
            R"(|a <tool_call>{"name": "f", "argu)");
  EXPECT_EQ(parse(Tagged, R"(<tool_call>?</tool_call><tool_call>{"name":"f"}</tool_call>)"),
            "|<tool_call>?</tool_call>|f{}");
}

TEST(ReplyParser, TellsABareCallFromAnAnswerInJson) {
  EXPECT_EQ(
      parse(Bare, R"( {"name": "f", "parameters": {"zip": "}"}}; {"name": "f", "parameters": {}})"),
      R"(||f{"zip":"}"}|f{})");
  EXPECT_EQ(parse(Bare, R"({"name": "g", "parameters": {}})"),
            R"(|{"name": "g", "parameters": {}})");
  EXPECT_EQ(parse(Bare, R"({"name": "Ada"})"), R"(|{"name": "Ada"})");
  EXPECT_EQ(parse(Bare, "Use {braces}"), "|Use {braces}");
}

TEST(ReplyParser, TypesXmlArgumentsByTheSchema) {
  auto argument = [](const std::string &name, const std::string &text) {
    std::string call = parse(Xml, "<tool_call>\n<function=f>\n<parameter=" + name + ">\n" + text +
                                      "\n</parameter>\n</function>\n</tool_call>");
    return call.substr(name.size() + 7, call.size() - name.size() - 8);
  };
  EXPECT_EQ(argument("zip", "02134"), R"("02134")");
  EXPECT_EQ(argument("zip", "12345"), R"("12345")");
  EXPECT_EQ(argument("code", "true"), R"("true")");
  EXPECT_EQ(argument("zip", " a\n</parameter> b\n"), R"(" a\n</parameter> b\n")");
  EXPECT_EQ(argument("n", "5.0"), "5");
  EXPECT_EQ(argument("n", "five"), R"("five")");
  EXPECT_EQ(argument("on", "True"), "true");
  EXPECT_EQ(argument("list", "[1, \"a\"]"), R"([1,"a"])");
  EXPECT_EQ(argument("maybe", "None"), "null");
  EXPECT_EQ(argument("maybe", "1.5"), "1.5");
}

TEST(ReplyParser, ReadsGemmasCalls) {
  EXPECT_EQ(parse(Gemma,
                  R"(<|tool_call>call:f{list:[1,{a:<|"|>x,"}<|"|>},null],n:5.0,on:true,zip:2134})"
                  R"(<tool_call|><|tool_call>call:g{}<tool_call|>)"),
            R"(||f{"list":[1,{"a":"x,\"}"},null],"n":5,"on":true,"zip":"2134"}|g{})");
}

TEST(ReplyParser, ACallEndsAThoughtOnlyIfTheReplyEndsWithIt) {
  const std::string call = R"(<tool_call>{"name":"f"}</tool_call>)";
  EXPECT_EQ(parse(Tagged, "<think>r\n" + call + "\n" + call + "\n"), "r||f{}|f{}");
  EXPECT_EQ(parse(Tagged, "<think>r " + call + " or not"), "r " + call + " or not|");
  ReplyParser cut(Tagged, Request);
  cut.push("<think>" + call);
  EXPECT_EQ(cut.finish(true).reasoning, call);
}

TEST(ReplyParser, DropsStrayMarkersAndKeepsProseAboutThem) {
  EXPECT_EQ(parse(Tagged, "<think><think>r</think>\n</think>\n<think>s</think>a"), "r\ns|a");
  EXPECT_EQ(parse(Gemma, "<|channel>r<channel|>a<channel|>"), "r|a");
  for (const std::string prose :
       {"Use <think>x</think> tags.", "So:\n```\n<think>\nx\n</think>\n```",
        "It ends with `</think>`", R"(Write `<tool_call>{"name":"f"}`)"})
    EXPECT_EQ(parse(Tagged, prose), "|" + prose);
}

TEST(ReplyParser, AnExampleInAValueIsNoCall) {
  const std::string example = "<tool_call>\n<function=f>\n<parameter=n>\n1\n</parameter>\n"
                              "</function>\n</tool_call>";
  const std::string cut = "<tool_call>\n<function=f>\n<parameter=zip>\n" + example;
  EXPECT_EQ(parse(Xml, cut), "|" + cut);
  EXPECT_EQ(parse(Xml, cut + "\n</parameter>\n</function>\n</tool_call>"),
            "||f" + Json({{"zip", example}}).dump());
}

TEST(ReplyParser, UnderAGrammarGivesArgumentsAsTheyCome) {
  const Json arguments = {{"zip", " é\n\"<x> "}, {"list", {1, "}</parameter>"}}, {"n", 5}};
  const std::pair<ReplyFormat, std::string> cases[] = {
      {Tagged, arguments.dump()},
      {Bare, arguments.dump()},
      {Xml, "<parameter=zip>\n é\n\"<x> \n</parameter>\n<parameter=list>\n[1,\"}</parameter>\"]\n"
            "</parameter>\n<parameter=n>\n5\n</parameter>\n"},
      {Gemma, "{zip:<|\"|> é\n\"<x> <|\"|>, list:[1,<|\"|>}</parameter><|\"|>],n:5}"}};
  for (auto [format, written] : cases) {
    format.callsFollowGrammar = format.answerFollowsGrammar = true;
    const CallFrame frame(format.tools, "f");
    EXPECT_EQ(parse(format, frame.head + written + frame.tail), "||f" + arguments.dump());
    const Reply early =
        ReplyParser(format, Request).push(frame.head + written.substr(0, written.find("é") + 2));
    ASSERT_EQ(early.toolCalls.size(), 1);
    EXPECT_EQ(early.toolCalls[0].arguments, R"({"zip":" é)");
  }
}

TEST(ReplyParser, UnderAGrammarTheAnswerHasNoMarkup) {
  ReplyFormat format = ReplyFormat::detect("<think>", "<think>\n");
  format.answerFollowsGrammar = true;
  EXPECT_EQ(parse(format, "r\n</think>\n\n\n <think></think> "), "r|\n <think></think> ");
}

TEST(ReplyParser, RandomMarkupParsesAlikeHoweverItIsCut) {
  const std::vector<std::string> parts{"<think>",
                                       "</think>",
                                       "<tool_call>",
                                       "</tool_call>",
                                       R"({"name":"f","parameters":{}})",
                                       "<function=f>",
                                       "</function>",
                                       "<parameter=n>",
                                       "</parameter>",
                                       "<|tool_call>call:f{",
                                       "}<tool_call|>",
                                       "<|\"|>",
                                       "n:",
                                       "[",
                                       "\n",
                                       " ",
                                       "a",
                                       "<"};
  std::mt19937 random(1);
  for (int round = 0; round < 600; ++round) {
    std::string text;
    for (size_t count = 1 + random() % 9; count > 0; --count)
      text += parts[random() % parts.size()];
    for (const ReplyFormat &format : {Tagged, Xml, Bare, Gemma})
      EXPECT_NE(parse(format, text + "!").find('!'), std::string::npos) << text;
  }
}

} // namespace
} // namespace mlxcel::text
