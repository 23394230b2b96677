#include "tests/fuzz/Targets.h"

#include "runtime/bundle/Archive.h"
#include "runtime/bundle/Bundle.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Digest.h"
#include "runtime/support/OutputFile.h"
#include "runtime/text/ChatTemplate.h"
#include "runtime/text/ReplyParser.h"
#include "runtime/text/Tokenizer.h"
#include "tests/checkpoint/Samples.h"

#include <nlohmann/json.hpp>

namespace mlxcel {
namespace {

using namespace samples;
using Seeds = std::vector<std::string>;

/// Separates the parts of an input that stands for two files.
constexpr std::string_view Divider = "\n====\n";

std::pair<std::string_view, std::string_view> divide(std::string_view input) {
  const size_t at = input.find(Divider);
  if (at == std::string_view::npos)
    return {"{}", input};
  return {input.substr(0, at), input.substr(at + Divider.size())};
}

std::string joinParts(std::string first, const std::string &second) {
  return first.append(Divider).append(second);
}

Path place(const char *name, std::string_view bytes) {
  static const TemporaryFolder Scratch;
  Path path = Scratch.path() / name;
  OutputFile file(path);
  file.write(0, bytes);
  file.resize(bytes.size());
  return path;
}

void readTensors(const Checkpoint &checkpoint) {
  checkpoint.fingerprint();
  for (const TensorInfo &tensor : checkpoint.tensors())
    checkpoint.readFloats(tensor);
}

void useTokenizer(const Checkpoint &checkpoint) {
  const text::Tokenizer tokenizer(checkpoint);
  if (!tokenizer.empty())
    tokenizer.decode(tokenizer.encodePrompt("<s>ab abc  é한\n\n123 \xff</s>"));
}

void runGguf(std::string_view input) {
  const Checkpoint checkpoint(place("model.gguf", input));
  readTensors(checkpoint);
  if (checkpoint.config().contains("tokenizer.ggml.model"))
    useTokenizer(checkpoint);
}

Seeds ggufSeeds() {
  std::string tokens;
  for (const char *token : {"<s>", "</s>", "a", "b", "ab", "c"})
    tokens += ggufString(token);
  const std::string types =
      bytesOf(3) + bytesOf(3) + bytesOf(1) + bytesOf(1) + bytesOf(1) + bytesOf(4);
  return {typicalGguf(), gguf({ggufEntry("tokenizer.ggml.model", 8, ggufString("gpt2")),
                               ggufEntry("tokenizer.ggml.pre", 8, ggufString("llama-bpe")),
                               ggufArray("tokenizer.ggml.tokens", 8, 6, tokens),
                               ggufArray("tokenizer.ggml.token_type", 5, 6, types),
                               ggufArray("tokenizer.ggml.merges", 8, 1, ggufString("a b")),
                               ggufInteger("tokenizer.ggml.bos_token_id", 0),
                               ggufInteger("tokenizer.ggml.eos_token_id", 1)},
                              {{"k", "12", {1, 256}, std::string(144, '\3')}})};
}

void runSafetensors(std::string_view input) {
  const auto [config, weights] = divide(input);
  place("weights/config.json", config);
  readTensors(Checkpoint(place("weights/model.safetensors", weights).parent_path()));
}

Seeds safetensorsSeeds() {
  return {
      safetensors({{"a", "BF16", {2, 3}, randomFloats(3)}, {"b", "F32", {}, randomFloats(1)}}),
      joinParts(
          R"({"limit": Infinity, "quantization": {"bits": 4, "group_size": 64, "q": {"bits": 3}}})",
          safetensors(affineLayer("q", 3, 64))),
      joinParts(
          R"({"quantization_config": {"quant_method": "gptq", "group_size": 32, "weights": {"type": "int", "num_bits": 4}}})",
          safetensors({{"g.qweight", "I32", {8, 8}, randomFloats(64)},
                       {"g.qzeros", "I32", {2, 1}, randomFloats(2)},
                       {"g.scales", "F16", {2, 8}, randomFloats(8)},
                       {"f.weight", "F8_E4M3", {2, 64}, randomFloats(32)},
                       {"f.weight_scale", "F32", {2, 2}, randomFloats(4)},
                       {"n.weight", "U8", {2, 16}, randomFloats(8)},
                       {"n.weight_scale", "F8_E4M3", {2, 2}, randomFloats(1)},
                       {"n.weight_scale_2", "F32", {}, randomFloats(1)}}))};
}

void runTokenizer(std::string_view input) {
  const auto [config, description] = divide(input);
  place("tokenizer/tokenizer_config.json", config);
  useTokenizer(Checkpoint(place("tokenizer/tokenizer.json", description).parent_path()));
}

Seeds tokenizerSeeds() {
  return {
      joinParts(R"({"bos_token": "<s>", "eos_token": {"content": "</s>"}, "add_bos_token": true})",
                R"json({
"added_tokens": [{"id": 4, "content": "<s>", "special": true},
                 {"id": 5, "content": "</s>", "special": true, "lstrip": true}],
"normalizer": {"type": "NFC"},
"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
  {"type": "Split", "pattern": {"Regex": "\\p{L}+|\\s+(?!\\S)"}, "behavior": "Isolated", "invert": false},
  {"type": "Digits", "individual_digits": true}, {"type": "ByteLevel", "use_regex": false}]},
"post_processor": {"type": "TemplateProcessing",
  "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
  "special_tokens": {"<s>": {"id": "<s>", "ids": [4]}}},
"decoder": {"type": "ByteLevel"},
"model": {"type": "BPE", "ignore_merges": true, "vocab": {"a": 0, "b": 1, "ab": 2, "Ġ": 3},
          "merges": ["a b"]}})json"),
      R"json({
"normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
"decoder": {"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
                                             {"type": "ByteFallback"}, {"type": "Fuse"}]},
"model": {"type": "BPE", "byte_fallback": true, "unk_token": "<unk>", "fuse_unk": true,
          "vocab": {"a": 0, "▁": 1, "▁a": 2, "<0x0A>": 3, "<unk>": 4}, "merges": [["▁", "a"]]}})json"};
}

const Json &request() {
  static const Json Request = parseJson(R"({
"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": " Hé\n"},
  {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "f", "arguments": "{\"a\": 1}"}}]},
  {"role": "tool", "content": "2"}],
"tools": [{"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": {
  "a": {"type": "integer"}, "s": {"type": "string"}, "o": {"type": ["object", "null"]}}}}}]})",
                                        "the request");
  return Request;
}

void runJinja(std::string_view input) {
  const Checkpoint checkpoint(place("chat/chat_template.jinja", input).parent_path());
  text::ChatTemplate(checkpoint).render(request());
}

Seeds jinjaSeeds() {
  return {
      R"({%- set ns = namespace(n=0) %}{# note #}
{%- for m in messages[::-1] if m.role != 'tool' %}{% set ns.n = ns.n + loop.index0 %}
  {%- if loop.last or m.content is not string %}{% break %}{% elif 'H' in m['content'] %}{% continue %}{% endif -%}
  {{ m.content.strip().split(' ')[-1] | trim ~ "a" "b" }}{% else %}none{% endfor %}{{ ns.n }})",
      R"({% macro show(x, d=1) %}{{ x | tojson(indent=2) }}{{ d * 2 // 3 % 4 - 1.5 }}{% endmacro %}
{% for k, v in tools[0].function | dictsort %}{{ show(v) }}{% endfor %}{% set t %}x{% endset %}
{{ messages | selectattr('role', 'equalto', 'user') | map(attribute='content') | list | join(',') | upper }}
{{ range(1, 9, 2) | list | length if t.startswith('x') else {'a': (1, none)}.get('a') }}
{{ u | default('é\n') | replace('é', 'e') }}{{ 'ab' * 3 }}{{ '7' | int + 2 ** 3 }}{{ [3, 1][0:1] + [true] }})",
      // Short ones, since one error hides all that follows it.
      R"({{ [2, 1.5, 2] | unique | sort(reverse=true) | reverse | sum }}{{ 'ba' | min }}{{ [0] | last }})",
      R"({{ 2.5 | round(1, 'ceil') | abs | float }}{{ '<a\nb' | e | indent(2, true) | title }})",
      R"({{ '{}{a}{{'.format(1, a=[2]) }}{{ '%s%r%d%%' % ('a', {1: none}, 3) }}{{ 7 / -2 <= 1 }})",
      R"({{ 'a é'.rsplit(' ', 1) }}{{ 'é\r\n'.splitlines() }}{{ 'aé'.rfind('é') }}{{ 'aé'.rstrip('é') }})",
      R"({{ dict([[1, 2]], b=3).values() | reject('odd') | first }}{{ [1].index(1) is divisibleby 2 }})",
      R"({% for c in 'aé' %}{{ loop.cycle(1, 2) ~ loop.previtem }}{% endfor %}{{ strftime_now('%Y') }})",
      R"({{ {'é': [1e9, ()]} | tojson(true, separators=(',', ':'), sort_keys=true) }})"};
}

/// The first byte picks the syntax and how the reply is cut. Cutting must not change the result.
void runToolCalls(std::string_view input) {
  if (input.empty())
    return;
  const auto choice = static_cast<unsigned char>(input[0]);
  const text::ReplyFormat format{.reasoning = {"<think>", "", "</think>", "\n\n"},
                                 .thought =
                                     choice >= 128 ? text::Thought::Open : text::Thought::MayOpen,
                                 .tools = static_cast<text::ToolSyntax>(choice % 5)};
  const auto parse = [&](size_t step) {
    text::ReplyParser parser(format, request());
    text::Reply reply;
    for (size_t at = 1; at < input.size(); at += step)
      reply.append(parser.push(input.substr(at, step)));
    reply.append(parser.finish());
    return std::tuple(reply.reasoning, reply.content, reply.toolCalls.size());
  };
  if (parse(input.size()) != parse(1 + choice / 5 % 7))
    throw std::logic_error("the reply depends on how it was cut");
}

Seeds toolCallSeeds() {
  return {
      R"(={"name": "f", "parameters": {"a": 1}})",
      R"(><think>r</think> a <tool_call>{"name": "f", "arguments": {"s": "</tool_call>"}}</tool_call>)",
      "?<tool_call>\n<function=f>\n<parameter=a>\n5.0\n</parameter>\n<parameter=o>{}</parameter>"
      "</function>\n</tool_call>",
      R"(@<|tool_call>call:f{a:1,s:<|"|>x<|"|>,o:{l:[true,null]}}<tool_call|>)"};
}

/// A manifest, and a plan's fields. The plan gets a right checksum, or no change would pass it.
void runBundle(std::string_view input) {
  const auto [manifest, fields] = divide(input);
  parsePlan(sealEnvelope("plan", ArchiveVersion, fields));
  readBundle(place("bundle/mlxcel-bundle.json", manifest).parent_path());
}

Seeds bundleSeeds() {
  const TemporaryFolder folder;
  StoredPlan stored{.origin = {.fingerprints = {"checkpoint"}}};
  Plan &plan = stored.plan;
  plan.target = stored.origin.options.target = namedTarget("sm_89");
  plan.buffers = {{.kind = Buffer::Kind::Weight,
                   .name = "w",
                   .slice = {.tensor = "w", .rows = 2, .columns = 32}},
                  {.kind = Buffer::Kind::Constant, .values = {1, 2}}};
  plan.modules = {{.name = "m", .binary = folder.path() / (digest({"code"}) + ".so")}};
  publishFile(plan.modules[0].binary, "code");
  plan.functions = {{.name = "f"}};
  plan.kernels = {
      {.name = "k", .tiles = {{"rows", 4}}, .phases = {{.function = 0}, {.gemm = Gemm{}}}}};
  plan.programs = {{.launches = {{.operands = {{0}, {1}}}}}};

  Bundle bundle{.folder = folder.path() / "bundle"};
  bundle.model = {
      folder.path(), "name", {.targets = {"sm_89"}, .cpuMoeLayers = 1, .run = {{"temp", {"1"}}}}};
  writeBundle(bundle, {&stored, 1});
  const std::string file = readFile(bundle.folder / "sm_89.plan");
  return {joinParts(readFile(bundle.folder / "mlxcel-bundle.json"),
                    file.substr(file.find('\n', file.find('\n') + 1) + 1))};
}

constexpr FuzzTarget Targets[] = {
    {"gguf", runGguf, ggufSeeds},
    {"safetensors", runSafetensors, safetensorsSeeds},
    {"tokenizer", runTokenizer, tokenizerSeeds},
    {"jinja", runJinja, jinjaSeeds},
    {"tool_calls", runToolCalls, toolCallSeeds},
    {"bundle", runBundle, bundleSeeds},
};

} // namespace

std::span<const FuzzTarget> fuzzTargets() { return Targets; }

} // namespace mlxcel
