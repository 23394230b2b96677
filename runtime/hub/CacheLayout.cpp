#include "runtime/hub/CacheLayout.h"

#include "runtime/hub/HubClient.h"
#include "runtime/support/Environment.h"

namespace mlxcel {

constexpr std::string_view FolderPrefix = "models--";

Path hubCacheFolder() {
  std::string cache = environmentText("HF_HUB_CACHE");
  if (cache.empty())
    cache = environmentText("HUGGINGFACE_HUB_CACHE");
  return std::filesystem::absolute(cache.empty() ? hubHome() / "hub" : expandHome(cache));
}

Path repositoryFolder(const std::string &repository) {
  return hubCacheFolder() / (std::string(FolderPrefix) +
                             std::string(repository).replace(repository.find('/'), 1, "--"));
}

std::optional<std::string> repositoryIn(const Path &folder) {
  std::string name = folder.filename();
  const size_t slash = name.find("--", FolderPrefix.size());
  if (!name.starts_with(FolderPrefix) || slash == std::string::npos)
    return {};
  name.replace(slash, 2, "/").erase(0, FolderPrefix.size());
  return repositoryFolder(name) == folder ? std::optional(name) : std::nullopt;
}

} // namespace mlxcel
