#include "codegen/PrintShape.h"

#include "kernels/common/Arguments.h"
#include "runtime/support/Text.h"

#include <fmt/core.h>

namespace mlxcel {
namespace {

/// Of a template. Hooks and operands go by their names, and so need no label.
struct Argument {
  Argument(std::string text) : text(std::move(text)) {}
  Argument(const std::optional<HookShape> &hook) : text(hook ? hook->name : "Absent") {}
  Argument(const HookShape &hook) : text(hook.name) {}
  Argument(const char *label, auto value) : text(fmt::format("/*{}=*/{}", label, value)) {}

  std::string text;
};

std::string instance(const char *name, const std::vector<Argument> &arguments,
                     const char *gap = " ") {
  std::vector<std::string> texts;
  texts.reserve(arguments.size());
  for (const Argument &argument : arguments)
    texts.push_back(argument.text);
  return fmt::format("{}<{}>", name, join(texts, std::string(",") + gap));
}

class ShapePrinter {
public:
  ShapePrinter(const ScheduleRequest &request, const OperandNames &operands)
      : request(request), operands(operands) {}

  std::string operator()(const MapShape &shape) const { return instance("MapShape", {shape.body}); }

  std::string operator()(const GatherShape &shape) const {
    std::vector<Argument> arguments = {std::string(shape.format.decoder()),
                                       operands.at(shape.tableOperand),
                                       {"Rows", shape.rows},
                                       shape.epilogue};
    if (shape.idsOperand >= 0)
      arguments.insert(arguments.end(), {operands.at(shape.idsOperand), {"Count", shape.count}});
    return instance("GatherShape", arguments);
  }

  std::string operator()(const HashGatherShape &shape) const {
    return instance("HashGatherShape",
                    {shape.input,
                     shape.epilogue,
                     operands.at(shape.tableOperand),
                     {"Rows", shape.rows},
                     {"Heads", shape.heads},
                     operands.at(shape.multipliersOperand),
                     operands.at(shape.sizesOperand),
                     operands.at(shape.offsetsOperand)},
                    Lines);
  }

  std::string operator()(const TopKShape &shape) const {
    return instance("TopKShape", {shape.input,
                                  {"Count", shape.count},
                                  {"Softmax", shape.softmax},
                                  operands.at(shape.idsOperand),
                                  operands.at(shape.valuesOperand)});
  }

  std::string operator()(const FindCachedShape &shape) const {
    return instance("FindCachedShape", {{"Count", shape.count},
                                        operands.at(shape.idsOperand),
                                        operands.at(shape.tableOperand),
                                        operands.at(shape.placesOperand),
                                        operands.at(shape.missedOperand)});
  }

  std::string operator()(const CollectShape &shape) const {
    return instance(
        "CollectShape",
        {shape.epilogue, {"Width", shape.width}, {"Ranks", shape.ranks}, {"Summed", shape.summed}});
  }

  std::string operator()(const MatmulShape &shape) const {
    std::vector<Argument> arguments = {instance("List", {shape.inputs.begin(), shape.inputs.end()}),
                                       routing(shape)};
    for (const MatmulPart &part : shape.parts) {
      std::vector<Argument> members = {part.epilogue};
      for (const MatmulTerm &each : part.terms)
        members.emplace_back(term(each));
      arguments.emplace_back(instance("Part", members, "\n         "));
    }
    return instance("MatmulShape", arguments, Lines);
  }

  std::string operator()(const TopRunsShape &shape) const {
    return instance("TopRunsShape",
                    {shape.query,
                     shape.key,
                     operands.at(shape.keysOperand),
                     operands.at(shape.idsOperand),
                     {"Count", shape.count},
                     {"Span", shape.span}},
                    Lines);
  }

  std::string operator()(const AttentionShape &shape) const {
    const std::string softmax =
        instance("SoftmaxShape", {{"Score", shape.hasScore ? "ScoreHook" : "Absent"},
                                  {"Mask", shape.hasMask ? "MaskHook" : "Absent"},
                                  {"Sinks", operands.at(shape.sinksOperand)}});
    const std::string runs = instance(
        "RunsShape",
        {{"Ids", operands.at(shape.runsOperand)}, {"Count", shape.runs}, {"Span", shape.span}});
    return instance("AttentionShape",
                    {shape.query,
                     shape.key,
                     shape.value,
                     shape.epilogue,
                     operands.at(shape.cacheOperand),
                     {"CacheBits", shape.cacheBits},
                     {"Sides", shape.sides},
                     {"Heads", shape.heads},
                     {"KvHeads", shape.kvHeads},
                     {"HeadSize", shape.headSize},
                     {"Window", shape.window},
                     {"RingBlocks", kernels::ringBlocks(shape.window, request.target.prefillRows)},
                     softmax,
                     runs},
                    Lines);
  }

  std::string operator()(const RecurrenceShape &shape) const {
    return instance("RecurrenceShape",
                    {shape.query,
                     shape.key,
                     shape.value,
                     shape.decay,
                     shape.rate,
                     shape.epilogue,
                     operands.at(shape.stateOperand),
                     {"KeyHeads", shape.keyHeads},
                     {"Heads", shape.heads},
                     {"KeySize", shape.keySize},
                     {"ValueSize", shape.valueSize},
                     {"Tiled", shape.tiledHeads},
                     {"LogRing", kernels::logRing(request.sequenceRows)}},
                    Lines);
  }

  std::string operator()(const ExtendHeadShape &shape) const {
    return instance("ExtendHeadShape",
                    {std::string(shape.format.decoder()),
                     operands.at(shape.tableOperand),
                     {"Rows", shape.rows},
                     {"Columns", shape.columns},
                     {"Cut", shape.cut},
                     operands.at(shape.inputOperand),
                     operands.at(shape.logitsOperand),
                     operands.at(shape.tokensOperand),
                     operands.at(shape.resultOperand)},
                    Lines);
  }

  std::string operator()(const SampleShape &shape) const {
    return instance("SampleShape",
                    {operands.at(shape.logitsOperand),
                     {"Vocabulary", shape.vocabulary},
                     {"Settings", operands.at(shape.settingsOperand)},
                     {"Tokens", operands.at(shape.tokensOperand)},
                     {"Proposals", operands.at(shape.proposalsOperand)},
                     {"Candidates", operands.at(shape.candidatesOperand)}},
                    Lines);
  }

private:
  static constexpr const char *Lines = "\n    ";

  std::string routing(const MatmulShape &shape) const {
    if (shape.topK)
      return (*this)(*shape.topK);
    return shape.chosen ? instance("StoredRouting", {{"Count", shape.chosen},
                                                     operands.at(shape.idsOperand),
                                                     {"Partial", shape.isPartial}})
                        : "NoRouting";
  }

  std::string term(const MatmulTerm &term) const {
    constexpr const char *Routings[] = {"Routed::No", "Routed::Each", "Routed::Summed"};
    return instance("Term", {std::string(term.format.decoder()),
                             operands.at(term.weightOperand),
                             {"Experts", term.experts},
                             {"Rows", term.rows},
                             {"Columns", term.columns},
                             {"Input", term.input},
                             std::string(Routings[int(term.routing)]),
                             {"Heads", term.heads}});
  }

  const ScheduleRequest &request;
  const OperandNames &operands;
};

} // namespace

std::string printShape(const KernelShape &shape, const ScheduleRequest &request,
                       const OperandNames &operands) {
  return std::visit(ShapePrinter(request, operands), shape);
}

} // namespace mlxcel
