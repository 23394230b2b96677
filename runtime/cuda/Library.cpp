#include "runtime/cuda/Library.h"

#include "runtime/support/Error.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <vector>

namespace mlxcel::cuda {
namespace {

std::vector<Path> toolkitFolders() {
  std::vector<Path> folders;
  const std::initializer_list<const char *> roots = {
      std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"), MLXCEL_CUDA_TOOLKIT, "/usr/local/cuda"};
  for (const char *root : roots)
    for (const char *below : {"lib64", "lib", "extras/CUPTI/lib64"})
      if (root && *root)
        folders.push_back(Path(root) / below);
  return folders;
}

void *open(const Path &path) { return dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL); }

} // namespace

Library::Library(const std::string &file, std::string_view advice) {
  if (const char *chosen = std::getenv("MLXCEL_CUDA_LIBRARY"); chosen && *chosen) {
    substitute = true;
    handle = open(chosen);
    if (!handle)
      fail("MLXCEL_CUDA_LIBRARY: {}", dlerror());
  } else {
    handle = open(file);
    const std::string reason = handle ? "" : dlerror();
    for (const Path &folder : toolkitFolders())
      if (!handle)
        handle = open(folder / file);
    if (!handle)
      fail("{}; {}", reason, advice);
  }
  const link_map *map = nullptr;
  location = dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void *>(&map)) ? file : map->l_name;
}

void *Library::find(const char *symbol) const {
  void *address = dlsym(handle, symbol);
  if (!address)
    fail("{} has no {}: it is older than this build needs", location.string(), symbol);
  return address;
}

} // namespace mlxcel::cuda
