#include "runtime/measure/Doctor.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Text.h"
#include "tools/cli/Output.h"
#include "tools/cli/Table.h"
#include "tools/run/Command.h"
#include "tools/run/ModelFlags.h"

#include <nlohmann/json.hpp>

namespace mlxcel {
namespace {

void doctor(Settings &settings) {
  const bool printsJson = settings.isOn("json");
  Json json = {{"cache", cacheFolder().string()}};
  Table findings({"part", "found", "detail"}, 3);
  const auto record = [&](const char *group, const std::vector<Finding> &all) {
    for (const auto &[name, found, detail] : all) {
      json[group].push_back({{"name", name}, {"found", found}, {"detail", detail}});
      findings.add({name, found ? "yes" : "no", detail});
    }
  };
  record("devices", findDevices(int(settings.integer("threads").value_or(0))));
  record("libraries", findLibraries());
  if (!printsJson)
    printText(fmt::format("{}the cache is {}\n\n", findings.text(), cacheFolder().string()));

  std::vector<KernelCheck> checks;
  if (settings.has("model")) {
    const LocatedModel located = locateModel(settings);
    checks = checkModel(located, loadOptions(settings));
  }
  Table kernels({"kernel", "result", "error"}, 2);
  std::vector<std::string> failed;
  json["kernels"] = Json::array();
  for (const KernelCheck &check : checks) {
    json["kernels"].push_back(
        {{"name", check.name}, {"ok", check.passes()}, {"error", check.error}});
    kernels.add(
        {check.name, check.passes() ? "ok" : "DIFFERS", fmt::format("{:.1e}", check.error)});
    if (!check.passes())
      failed.push_back(check.name);
  }
  if (printsJson)
    printJson(json);
  else
    printText(checks.empty() ? "no kernel was checked: that takes a GPU and -m MODEL\n"
                             : kernels.text());
  if (!failed.empty())
    fail("the GPU and the CPU disagree in {}", join(failed, ", "));
}

} // namespace

Command doctorCommand() {
  return {"doctor",
          "List the devices and libraries, and check a model's GPU kernels against the CPU's",
          {"mlxcel-run doctor", "mlxcel-run doctor -m model.gguf"},
          optionsOf(OptionGroup::Model),
          doctor};
}

} // namespace mlxcel
