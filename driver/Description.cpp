#include "driver/Description.h"

#include "driver/Explanation.h"
#include "runtime/plan/Stages.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace mlxcel {
namespace {

struct Layer {
  std::string name;
  std::vector<const RecordedLaunch *> launches;
  int count = 1; // Of the layers that launch the same kernels.

  bool isLike(const Layer &other) const {
    return std::ranges::equal(launches, other.launches, {}, &RecordedLaunch::kernel,
                              &RecordedLaunch::kernel);
  }
};

std::vector<Layer> distinctLayers(const FusionRecord &record) {
  std::vector<Layer> layers, distinct;
  for (const RecordedLaunch &launch : record.launches) {
    const std::string &name = layerOf(record, launch);
    if (launch.entry != MainEntry || name.empty())
      continue;
    auto layer = std::ranges::find(layers, name, &Layer::name);
    if (layer == layers.end())
      layer = layers.insert(layer, {name});
    layer->launches.push_back(&launch);
  }
  for (const Layer &layer : layers) {
    const auto like =
        std::ranges::find_if(distinct, [&](const Layer &other) { return other.isLike(layer); });
    if (like == distinct.end())
      distinct.push_back(layer);
    else
      ++like->count;
  }
  return distinct;
}

Json describeOp(const FusionRecord &record, const RecordedLaunch::Member &member) {
  const RecordedOp &op = record.ops[member.op];
  Json inputs = Json::array(), sources = Json::array();
  for (const RecordedOp::Operand &operand : op.operands)
    if (operand.op < 0)
      sources.push_back(operand.source);
    else
      inputs.push_back(operand.op);
  return {{"id", member.op},     {"name", op.name},  {"result", op.result},
          {"role", member.role}, {"inputs", inputs}, {"sources", sources}};
}

Json describeLayers(const FusionRecord &record) {
  Json layers = Json::array();
  for (const Layer &layer : distinctLayers(record)) {
    Json launches = Json::array();
    for (const RecordedLaunch *launch : layer.launches) {
      Json ops = Json::array();
      for (const RecordedLaunch::Member &member : launch->members)
        ops.push_back(describeOp(record, member));
      launches.push_back({{"kernel", launch->kernel}, {"ops", ops}});
    }
    layers.push_back({{"name", layer.name}, {"count", layer.count}, {"launches", launches}});
  }
  return layers;
}

Json describeKernels(const IrModule &fused, const FusionRecord &record) {
  Json kernels = Json::object();
  for (const auto &[name, kernel] : fused.printKernels())
    kernels[name] = {{"ir", kernel.text}, {"origin", kernel.origin}, {"ops", Json::array()}};
  for (const ExplainedKernel &kernel : explainKernels(record))
    for (const ExplainedOp &op : kernel.ops)
      if (op.role != AlreadyFused)
        kernels[kernel.name]["ops"].push_back(
            {{"role", op.role}, {"equation", op.equation}, {"refusals", op.refusals}});
  return kernels;
}

Json describePrograms(const Plan &plan) {
  Json programs = Json::array();
  for (const Program &program : plan.programs) {
    if (program.entry != Entry::Kind::Generate || program.mode == Mode::Score)
      continue;
    Json modules = Json::object();
    for (const Launch &launch : program.launches) {
      const Kernel &kernel = plan.kernels[launch.kernel];
      Json &index = modules[kernel.name]; // It stays null if no launch has a module.
      if (const std::optional<int> module = moduleOf(plan, kernel))
        index = *module;
    }
    programs.push_back(
        {{"prefill", program.mode == Mode::Prefill}, {"rows", program.rows}, {"modules", modules}});
  }
  return programs;
}

} // namespace

Json describePlan(const Plan &plan, const IrModule &fused, const FusionRecord &record) {
  Json modules = Json::array();
  for (const Module &module : plan.modules)
    modules.push_back({{"name", module.name}, {"source", module.source}});
  return {{"kernels", describeKernels(fused, record)},
          {"modules", modules},
          {"programs", describePrograms(plan)},
          {"layers", describeLayers(record)}};
}

} // namespace mlxcel
