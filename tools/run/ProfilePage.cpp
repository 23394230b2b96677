// Gathers the page's data, whose types page/data.js lists. The scripts there do all the drawing.
#include "tools/run/ProfilePage.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace mlxcel {
namespace {

constexpr std::string_view DataMarker = "PROFILE_DATA";

/// Null for what runs on the CPU or in a library.
Json resourcesOf(const Plan &plan, const TimedStage &stage) {
  const Kernel &kernel = plan.kernels[stage.kernel];
  const Phase &phase = kernel.phases[stage.phase];
  if (!plan.target.isCuda() || kernel.onHost || phase.gemm)
    return {};
  const Function &function = plan.functions[phase.function];
  return {{"registers", function.registers},
          {"spill_bytes", function.spillBytes},
          {"shared_bytes", function.sharedBytes + function.staticSharedBytes},
          {"threads", function.threads}};
}

Json timelineOf(const Profile &profile) {
  Json timeline = Json::array();
  for (const StageRun &run : profile.timeline)
    timeline.push_back(
        {{"stage", run.stage}, {"scope", run.scope}, {"start", run.start}, {"end", run.end}});
  return timeline;
}

/// The compiler's kernels that the profiled programs launch, each with the sources that those use.
Json codeOf(const Profile &profile, const Json &description) {
  Json code = Json::object();
  for (const Json &described : description.at("programs")) {
    const auto isIt = [&](const Program *program) {
      return described.at("prefill") == (program->mode == Mode::Prefill) &&
             described.at("rows") == program->rows;
    };
    if (std::ranges::none_of(profile.programs, isIt))
      continue;
    for (const auto &[name, index] : described.at("modules").items()) {
      // What moves data to and from the CPU has source and no IR.
      if (!code.contains(name)) {
        code[name] = description.at("kernels").value(name, Json::object());
        code[name]["sources"] = Json::object();
      }
      if (index.is_null())
        continue;
      const Json &module = description.at("modules").at(index.get<size_t>());
      code[name]["sources"][module.at("name").get<std::string>()] = module.at("source");
    }
  }
  return code;
}

/// Without a '<', no text can end the element that holds it. In JSON they stand only in strings.
std::string asScriptText(const Json &data) {
  std::string text;
  for (const char letter : compactJson(data))
    text += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  return text;
}

} // namespace

std::string profileAsPage(const Profile &profile, const Json &figures, const Json &description) {
  Json data = figures;
  data["subject"] = profile.subject();
  for (size_t stage = 0; stage < profile.stages.size(); ++stage)
    data["kernels"][stage]["resources"] = resourcesOf(profile.plan, profile.stages[stage]);
  data["timeline"] = timelineOf(profile);
  data["code"] = description.is_null() ? Json::object() : codeOf(profile, description);
  data["layers"] = description.is_null() ? Json::array() : description.at("layers");

  std::string page(ProfilePageTemplate);
  return page.replace(page.find(DataMarker), DataMarker.size(), asScriptText(data));
}

} // namespace mlxcel
