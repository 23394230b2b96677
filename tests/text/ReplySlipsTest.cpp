// A model drops, doubles or misspells one marker of a reply, or is cut off. The reply must then
// give its right calls or none, however it is streamed.
#include "runtime/text/ReplyParser.h"
#include "runtime/text/Strings.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <random>

namespace mlxcel::text {
namespace {

const Json Request = parseJson(R"({"tools": [{"function": {"name": "run", "parameters": {
  "properties": {"command": {"type": "string"}, "note": {"type": "string"},
                 "timeout": {"type": "integer"}, "flags": {"type": "array"}}}}}]})",
                               "the test");

/// A reply in pieces, some of which are markers.
struct Script {
  void mark(std::string_view marker) { pieces.emplace_back(marker, true); }
  void say(std::string_view text) { pieces.emplace_back(text, false); }

  std::string text(size_t slipAt = SIZE_MAX, const std::string &slip = "") const {
    std::string whole;
    for (size_t index = 0; index < pieces.size(); ++index) {
      whole += index == slipAt ? slip : pieces[index].first;
      // A dropped tag takes its line with it: a blank one would be the end of the value.
      index += index == slipAt && slip.empty() && pieces[index].first == ParameterTags.close;
    }
    return whole;
  }

  std::vector<std::pair<std::string, bool>> pieces;
  std::vector<ToolCall> calls;
};

Json randomArguments(std::mt19937 &random) {
  const char *texts[] = {"pwd", "ls -l, then: x", "a\n  b", "007", "if (a < b) {", "it's \"so\""};
  Json arguments = {{"command", texts[random() % std::size(texts)]}};
  if (random() % 2)
    arguments["timeout"] = random() % 100;
  if (random() % 2)
    arguments["flags"] = {1, 2};
  if (random() % 2)
    arguments["note"] = texts[random() % std::size(texts)];
  return arguments;
}

void writeXml(Script &script, const Json &arguments) {
  const auto open = [&](std::string_view tag, std::string_view name) {
    script.mark(tag);
    script.say(name);
    script.mark(">");
    script.say("\n");
  };
  script.say("\n");
  open("<function=", "run");
  for (const auto &member : arguments.items()) {
    open("<parameter=", member.key());
    script.say(
        (member.value().is_string() ? member.value().get<std::string>() : member.value().dump()) +
        "\n");
    script.mark("</parameter>");
    script.say("\n");
  }
  script.mark("</function>");
  script.say("\n");
}

void writeObject(Script &script, const Json &arguments, bool isGemma) {
  script.mark("{");
  for (const auto &member : arguments.items()) {
    if (member.key() != "command")
      script.mark(",");
    script.say(isGemma ? member.key() : '"' + member.key() + '"');
    script.mark(":");
    if (!member.value().is_string()) {
      script.say(member.value().dump());
      continue;
    }
    const std::string quoted = member.value().dump();
    script.mark(isGemma ? GemmaQuote : "\"");
    script.say(isGemma ? member.value().get<std::string>() : quoted.substr(1, quoted.size() - 2));
    script.mark(isGemma ? GemmaQuote : "\"");
  }
  script.mark("}");
}

void writeCall(Script &script, ToolSyntax syntax, const Json &arguments) {
  script.mark(callSyntax(syntax).tags.open);
  if (syntax == ToolSyntax::Xml) {
    writeXml(script, arguments);
  } else if (syntax == ToolSyntax::Gemma) {
    script.mark("call:");
    script.say("run");
    writeObject(script, arguments, true);
  } else {
    script.mark("{");
    script.mark(R"("name")");
    script.say(R"(: "run", )");
    script.mark(syntax == ToolSyntax::BareJson ? R"("parameters")" : R"("arguments")");
    script.say(": ");
    writeObject(script, arguments, false);
    script.mark("}");
  }
  script.mark(callSyntax(syntax).tags.close);
  script.say(syntax == ToolSyntax::Gemma ? "" : "\n");
  script.calls.push_back({"run", arguments.dump()});
}

Script randomScript(const ReplyFormat &format, unsigned seed) {
  std::mt19937 random(seed);
  Script script;
  if (!format.reasoning.open.empty() && seed % 2) {
    script.mark(format.reasoning.open);
    script.mark(format.reasoning.label);
    script.say("\nHm.\n");
    script.mark(format.reasoning.close);
    script.say(format.reasoning.gap);
  }
  if (format.tools != ToolSyntax::BareJson && seed % 3 == 0)
    script.say("One moment.\n");
  for (unsigned call = 0; call <= seed / 2 % 2; ++call)
    writeCall(script, format.tools, randomArguments(random));
  return script;
}

std::vector<std::string> slipsOf(const std::string &marker) {
  std::vector<std::string> slips{"", marker + marker};
  for (size_t at = 0; marker.size() > 1 && at < marker.size(); ++at)
    for (const std::string &letters : {std::string(), std::string(2, marker[at]), std::string("x")})
      slips.push_back(std::string(marker).replace(at, 1, letters));
  if (marker.size() > 1)
    slips.push_back(marker + "\n" + marker);
  // These two are a right quote beside a value's own letter.
  std::erase(slips, fmt::format("<{}", GemmaQuote));
  std::erase(slips, fmt::format("{}>", GemmaQuote));
  return slips;
}

Reply parse(const ReplyFormat &format, std::string_view text, size_t first, size_t step) {
  ReplyParser parser(format, Request);
  Reply reply = parser.push(text.substr(0, first));
  for (size_t at = first; at < text.size(); at += step)
    reply.append(parser.push(text.substr(at, step)));
  reply.append(parser.finish());
  return reply;
}

void expectAlike(const Reply &a, const Reply &b) {
  EXPECT_EQ(std::tie(a.reasoning, a.content), std::tie(b.reasoning, b.content));
  EXPECT_TRUE(a.toolCalls == b.toolCalls);
}

/// Gives whether all the calls were read.
bool expectRightOrText(const ReplyFormat &format, const Script &script, const std::string &text) {
  SCOPED_TRACE(text);
  const Reply whole = parse(format, text, text.size(), 1);
  expectAlike(parse(format, text, 0, 1), whole);
  for (const ToolCall &call : whole.toolCalls)
    EXPECT_TRUE(std::ranges::count(script.calls, call)) << call.name << call.arguments;
  return whole.toolCalls == script.calls;
}

class Slips : public testing::TestWithParam<const char *> {
protected:
  const ReplyFormat format = ReplyFormat::detect(GetParam(), "");
};

TEST_P(Slips, OneWrongMarkerNeverGivesAWrongCall) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    const Script script = randomScript(format, seed);
    ASSERT_TRUE(expectRightOrText(format, script, script.text()));
    for (size_t index = 0; index < script.pieces.size(); ++index) {
      if (const auto &[marker, isMarker] = script.pieces[index]; !isMarker || marker.empty())
        continue;
      for (const std::string &slip : slipsOf(script.pieces[index].first)) {
        const std::string text = script.text(index, slip);
        const Reply reply = parse(format, text, text.size(), 1);
        if (!expectRightOrText(format, script, text))
          EXPECT_TRUE(contains(reply.content + reply.reasoning, "command")) << "lost: " << text;
      }
    }
  }
}

TEST_P(Slips, ADroppedOrDoubledTagIsMended) {
  const Script script = randomScript(format, 1);
  const auto [open, close] = callSyntax(format.tools).tags;
  int mended = 0;
  for (size_t index = 0; index < script.pieces.size(); ++index) {
    const std::string &marker = script.pieces[index].first;
    // JSON without its opening tag may be an answer, so that stays text.
    const bool mayDrop = marker != open || format.tools != ToolSyntax::TaggedJson;
    if (marker != open && marker != close && !marker.starts_with("</") && marker != ">")
      continue;
    EXPECT_TRUE(expectRightOrText(format, script, script.text(index, marker + marker))) << marker;
    EXPECT_EQ(expectRightOrText(format, script, script.text(index, "")), mayDrop) << marker;
    ++mended;
  }
  EXPECT_GE(mended, 2);
}

TEST_P(Slips, AReplyMayBeCutOrSplitAtAnyByte) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    const Script script = randomScript(format, seed);
    const std::string text = script.text();
    for (size_t at = 0; at < text.size(); ++at) {
      expectRightOrText(format, script, text.substr(0, at));
      expectAlike(parse(format, text, at, text.size()), parse(format, text, 0, text.size()));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Families, Slips,
                         testing::Values("<think><tool_call>", "<think><tool_call><function=",
                                         "<|channel>thought<|tool_call>", "ipython"));

} // namespace
} // namespace mlxcel::text
