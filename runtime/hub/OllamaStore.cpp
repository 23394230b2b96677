#include "runtime/hub/OllamaStore.h"

#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Json.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace mlxcel {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view Prefix = "ollama:";

struct Manifest {
  Path store, file;
  std::string fullName;  // "HOST/NAMESPACE/NAME:TAG"
  std::string shortName; // Without the host, and without the namespace of Ollama's own models.
};

/// The user's own, and that of the system's service.
std::vector<std::string> stores() {
  if (const std::string chosen = environmentText("OLLAMA_MODELS"); !chosen.empty())
    return {fs::absolute(expandHome(chosen))};
  return {expandHome("~/.ollama/models"), "/usr/share/ollama/.ollama/models"};
}

std::vector<Manifest> listManifests(const Path &store) {
  std::vector<Manifest> manifests;
  const Path root = store / "manifests";
  std::error_code error;
  for (fs::recursive_directory_iterator
           entry(root, fs::directory_options::follow_directory_symlink, error),
       end;
       !error && entry != end; entry.increment(error)) {
    const Path relative = entry->path().lexically_relative(root);
    const std::vector<std::string> parts(relative.begin(), relative.end());
    if (parts.size() != 4)
      continue;
    entry.disable_recursion_pending();
    const std::string own = parts[2] + ":" + parts[3];
    manifests.push_back({store, entry->path(), fmt::format("{}/{}/{}", parts[0], parts[1], own),
                         parts[1] == "library" ? own : parts[1] + "/" + own});
  }
  if (error && error != std::errc::no_such_file_or_directory)
    note("warning: cannot read {}: {}", root.string(), error.message());
  std::ranges::sort(manifests, {}, &Manifest::fullName);
  return manifests;
}

Manifest findManifest(std::string_view model) {
  std::string wanted = lowerCase(model.substr(Prefix.size()));
  if (wanted.find(':', wanted.rfind('/') + 1) == std::string::npos)
    wanted += ":latest";
  std::string listed;
  for (const std::string &store : stores())
    for (const Manifest &manifest : listManifests(store)) {
      if (wanted == lowerCase(manifest.shortName) ||
          (wanted.find('/') != std::string::npos &&
           lowerCase("/" + manifest.fullName).ends_with("/" + wanted)))
        return manifest;
      listed += fmt::format("\n  {}{}", Prefix, printable(manifest.shortName));
    }
  fail("{} is not in Ollama's store, {} (OLLAMA_MODELS names another). Fetch it with `ollama "
       "pull`{}",
       printable(model), join(stores(), " or "),
       listed.empty() ? "" : ", or choose one of these:" + listed);
}

Path blobOf(const Json &layer, const Manifest &manifest) {
  constexpr std::string_view Algorithm = "sha256:";
  const Json &field = jsonMember(layer, "digest");
  const std::string digest = field.is_string() ? field.get<std::string>() : "";
  if (!digest.starts_with(Algorithm) ||
      digest.find_first_not_of("0123456789abcdefABCDEF", Algorithm.size()) != std::string::npos)
    fail("{}: a layer has no valid digest", manifest.file.string());
  return manifest.store / "blobs" / ("sha256-" + digest.substr(Algorithm.size()));
}

} // namespace

bool isOllamaName(std::string_view model) { return model.starts_with(Prefix); }

OllamaModel findOllamaModel(std::string_view model) {
  const Manifest manifest = findManifest(model);
  const Json contents = readJsonFile(manifest.file);
  OllamaModel found{.name = fmt::format("{}-{}", manifest.file.parent_path().filename().native(),
                                        manifest.file.filename().native())};
  for (const Json &layer : jsonMember(contents, "layers")) {
    const auto is = [&](const std::string &kind) {
      return jsonMember(layer, "mediaType") == "application/vnd.ollama.image." + kind;
    };
    if (is("model") && found.weights.empty())
      found.weights = blobOf(layer, manifest);
    else if (is("projector"))
      found.projector = blobOf(layer, manifest);
    else if (is("params"))
      found.parameters = blobOf(layer, manifest);
    else if (is("adapter"))
      fail("{} has a LoRA adapter, which is not supported", printable(model));
    else if (is("system"))
      note("note: the system message of {} is not used; it is in {}", printable(model),
           blobOf(layer, manifest).string());
  }
  if (found.weights.empty())
    fail("{} has no GGUF in Ollama's store: it runs in their cloud, or is in another format",
         printable(model));
  return found;
}

} // namespace mlxcel
