#include "runtime/bundle/Bundle.h"

#include "kernels/common/Arguments.h"
#include "runtime/bundle/Binaries.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Digest.h"
#include "runtime/support/Error.h"
#include "runtime/support/Json.h"
#include "runtime/support/OutputFile.h"
#include "runtime/support/Process.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

#include <set>

namespace mlxcel {
namespace {

namespace fs = std::filesystem;

constexpr int ManifestVersion = 1;
constexpr const char *ManifestFile = "mlxcel-bundle.json";
constexpr std::string_view WeightsPrefix = "weights-", TemplatePrefix = "template-",
                           IrPrefix = "ir-";
constexpr const char *TemplateKey = "chat_template_file", *DrafterKey = "draft_model";

bool isNamedAsWeights(const Path &name) {
  return name.native().starts_with(WeightsPrefix) &&
         isDigest(name.stem().string().substr(WeightsPrefix.size()));
}

std::string planFileName(const CompileOptions &options) {
  if (options.vision == Vision::Tower)
    return fmt::format("{}-tower-{}.plan", options.target.deviceName(), options.target.prefillRows);
  return options.target.deviceName() + (options.drafter.empty() ? "" : "-") + options.drafter +
         (options.ranks > 1 ? fmt::format("-rank{}", options.rank) : "") + ".plan";
}

Bundle parseManifest(const Json &manifest, const Path &folder) {
  const auto count = [&](const char *key) {
    const Json &value = manifest.at(key);
    if (!value.is_number_unsigned() || value.get<uint64_t>() > INT32_MAX)
      fail("{} is damaged: '{}' is not an integer from 0 to {}", (folder / ManifestFile).string(),
           key, INT32_MAX);
    return value.get<int>();
  };
  if (const int version = count("format"); version != ManifestVersion)
    fail("{} has format version {}, and this program reads {}: compile it again", folder.string(),
         version, ManifestVersion);
  Bundle bundle{.folder = folder, .isFromIr = manifest.at("from_ir")};
  bundle.model.name = manifest.at("name");
  ModelSettings &settings = bundle.model.settings;
  settings.source = manifest.at("source");
  settings.revision = manifest.at("revision");
  settings.quantize = manifest.at("quantize");
  manifest.at("targets").get_to(settings.targets);
  manifest.at("run").get_to(settings.run);
  if (const auto files = settings.run.find(TemplateKey); files != settings.run.end())
    for (std::string &file : files->second)
      file = folder / file;
  if (const auto drafters = settings.run.find(DrafterKey); drafters != settings.run.end())
    for (std::string &drafter : drafters->second)
      if (isNamedAsWeights(Path(drafter).parent_path()))
        drafter = folder / drafter;
  manifest.at("plans").get_to(bundle.planFiles);
  if (manifest.contains("ir"))
    manifest.at("ir").get_to(bundle.irFiles);
  settings.images = manifest.value("images", false);
  bundle.model.mmproj = manifest.value("mmproj", "");
  if (manifest.contains("cpu_moe"))
    settings.cpuMoeLayers = count("cpu_moe");
  for (const Json &place : manifest.at("checkpoint")) {
    const Path path = place.get<std::string>();
    if (path.is_absolute())
      bundle.compiledWith = path;
    if (std::error_code missing; bundle.model.checkpoint.empty())
      bundle.model.checkpoint = fs::canonical(folder / path, missing);
  }
  return bundle;
}

std::string printManifest(const Bundle &bundle, const std::vector<std::string> &places) {
  const ModelSettings &settings = bundle.model.settings;
  Json manifest = {{"format", ManifestVersion},
                   {"name", bundle.model.name},
                   {"source", settings.source},
                   {"revision", settings.revision},
                   {"quantize", settings.quantize},
                   {"checkpoint", places},
                   {"targets", settings.targets},
                   {"from_ir", bundle.isFromIr},
                   {"plans", bundle.planFiles},
                   {"ir", bundle.irFiles},
                   {"run", settings.run}};
  if (settings.cpuMoeLayers)
    manifest["cpu_moe"] = *settings.cpuMoeLayers;
  if (settings.images)
    manifest["images"] = true;
  if (!bundle.model.mmproj.empty())
    manifest["mmproj"] = bundle.model.mmproj.string();
  return manifest.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

/// And not a hub id, a model.toml or a bundle.
bool isCheckpoint(const Path &path) {
  return path.is_absolute() &&
         fs::exists(path.extension() == ".gguf" ? path : path / "config.json");
}

/// Its folder may hold much else, such as the weights in another format, or the bundle.
std::set<Path> filesOfDrafter(const Path &checkpoint) {
  const std::vector<Path> weights = Checkpoint(checkpoint).weightFiles();
  std::set<Path> files(weights.begin(), weights.end());
  if (fs::is_directory(checkpoint))
    std::ranges::copy_if(fs::directory_iterator(checkpoint), std::inserter(files, files.end()),
                         [](const Path &file) { return file.extension() == ".json"; });
  return files;
}

/// Copies those parts of a checkpoint, and gives the copy's path within the bundle.
Path copyWeights(const Path &checkpoint, const std::set<Path> &parts, const Path &bundle) {
  if (checkpoint.parent_path().parent_path() == bundle)
    return checkpoint.lexically_relative(bundle);
  std::string identities;
  for (const Path &part : parts)
    identities += fileIdentity(part);
  const Path name = std::string(WeightsPrefix) + digest({identities});
  if (!fs::exists(bundle / name)) {
    const Path partial = bundle / (name.string() + ".partial");
    fs::remove_all(partial);
    for (const Path &part : parts) {
      const Path copy = partial / part.lexically_relative(checkpoint.parent_path());
      fs::create_directories(copy.parent_path());
      fs::copy(part, copy, fs::copy_options::recursive);
    }
    fs::rename(partial, bundle / name);
  }
  return name / checkpoint.filename();
}

/// Whether some run of `writeBundle` made it, even one that was killed.
bool isOurs(const Path &path) {
  const std::string name = path.filename();
  if (name.starts_with(WeightsPrefix))
    return isNamedAsWeights(name);
  const Path published = name.ends_with(".partial") ? path.stem().stem() : path.filename();
  for (const auto &[prefix, extension] : {std::pair(TemplatePrefix, ".jinja"), {IrPrefix, ".mlir"}})
    if (name.starts_with(prefix) && published.extension() == extension)
      return isDigest(published.stem().string().substr(prefix.size()));
  if (published.extension() == ".plan")
    return fs::is_regular_file(path) && readFile(path).starts_with("mlxcel plan ");
  return isBinaryName(published.native()) || published == ManifestFile;
}

void writeFiles(Bundle &bundle, std::span<const StoredPlan> plans) {
  fs::create_directories(bundle.folder / BinariesFolder);
  const Path folder = fs::canonical(bundle.folder);
  OutputFile turn(folder / ".lock");
  turn.lock("waiting for another compile into the same bundle");
  std::set<Path> current = {folder / ManifestFile};

  // Relative first, for a bundle that moves together with its checkpoint.
  const Path &checkpoint = bundle.model.checkpoint;
  std::vector<std::string> places = {fs::relative(checkpoint, folder), checkpoint};
  RunSettings &run = bundle.model.settings.run;
  if (!bundle.model.settings.quantize.empty()) {
    const auto hold = [&](const Path &weights, const std::set<Path> &parts) {
      const Path copy = copyWeights(weights, parts, folder);
      current.insert(folder / copy.parent_path());
      return copy.string();
    };
    places = {hold(checkpoint, {checkpoint})};
    if (const auto drafters = run.find(DrafterKey); drafters != run.end())
      for (std::string &drafter : drafters->second)
        if (isCheckpoint(drafter)) {
          // A hub's cache links each file to one with no extension, so only a folder is resolved.
          const Path path = fs::is_directory(drafter) ? fs::canonical(drafter) : Path(drafter);
          drafter = hold(path, filesOfDrafter(path));
        }
  }
  if (const auto files = run.find(TemplateKey); files != run.end())
    for (std::string &file : files->second) {
      const std::string text = readFile(file);
      file = fmt::format("{}{}.jinja", TemplatePrefix, digest({text}));
      publishFile(folder / file, text);
      current.insert(folder / file);
    }
  bundle.planFiles.clear();
  bundle.irFiles.clear();
  for (const StoredPlan &stored : plans) {
    for (const Module &module : stored.plan.modules)
      current.insert(storeBinary(folder / BinariesFolder, readFile(module.binary),
                                 Path(module.binary).extension().string()));
    const Path path = folder / bundle.planFiles.emplace_back(planFileName(stored.origin.options));
    publishFile(path, serializePlan(stored));
    current.insert(path);
    const Path ir = folder / bundle.irFiles.emplace_back(
                                 fmt::format("{}{}.mlir", IrPrefix, digest({stored.ir})));
    publishFile(ir, stored.ir);
    current.insert(ir);
  }
  publishFile(folder / ManifestFile, printManifest(bundle, places));

  for (const Path &parent : {folder, folder / BinariesFolder})
    for (const Path &path : std::vector<Path>(fs::directory_iterator(parent), {}))
      if (isOurs(path) && !current.contains(path))
        fs::remove_all(path);
}

} // namespace

bool isBundle(const Path &path) {
  std::error_code ignored;
  return !path.empty() && fs::exists(path / ManifestFile, ignored);
}

Bundle readBundle(const Path &folder) {
  try {
    return parseManifest(readJsonFile(folder / ManifestFile), fs::absolute(folder));
  } catch (const Json::exception &error) {
    fail("{} is damaged: {}", (folder / ManifestFile).string(), error.what());
  }
}

BundledPlan readBundledPlan(const Bundle &bundle, const PlanOrigin &wanted) {
  std::vector<std::string> reasons;
  for (size_t index = 0; index < bundle.planFiles.size(); ++index) {
    const std::string &file = bundle.planFiles[index];
    try {
      StoredPlan stored = parsePlan(readFile(bundle.folder / Path(file).filename()));
      if (const std::string why = whyUnfit(stored.origin, wanted); !why.empty())
        fail("{}", why);
      // No release has such a contract. Its kernels would misread a row's flags.
      if (const size_t known = stored.plan.contract.argumentBytes;
          known > offsetof(kernels::Arguments, pages) &&
          known <= offsetof(kernels::Arguments, round))
        fail("it is from a development build");
      locateBinaries(stored.plan, std::array{bundle.folder / BinariesFolder});
      const bool hasIr = index < bundle.irFiles.size();
      return {std::move(stored.plan), stored.origin.options,
              hasIr ? bundle.folder / Path(bundle.irFiles[index]).filename() : Path()};
    } catch (const Error &error) {
      reasons.push_back(fmt::format("{}: {}", printable(file), error.what()));
    }
  }
  fail("{} has no plan for this run on {} ({})", bundle.folder.string(),
       wanted.options.target.deviceName(), join(reasons, "; "));
}

void writeBundle(Bundle bundle, std::span<const StoredPlan> plans) {
  try {
    writeFiles(bundle, plans);
  } catch (const fs::filesystem_error &error) {
    fail("cannot write the bundle {}: {}", bundle.folder.string(), error.code().message());
  }
}

} // namespace mlxcel
