#include "runtime/cuda/Library.h"

#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <sstream>

namespace mlxcel::cuda {
namespace {

/// Each of NVIDIA's wheels has a folder in Python's package `nvidia`, or shares one.
std::vector<Path> wheelFolders() {
  std::vector<Path> folders;
  std::istringstream packages(environmentText("MLXCEL_NVIDIA_WHEELS"));
  for (std::string package; std::getline(packages, package, ':');) {
    std::error_code missing;
    for (const auto &wheel : std::filesystem::directory_iterator(package, missing))
      folders.push_back(wheel.path() / "lib");
  }
  return folders;
}

/// Wheels come first: PyTorch may share the process, and needs the very ones that came with it.
std::vector<Path> placesOf(const std::string &file) {
  std::vector<Path> places;
  for (const Path &folder : wheelFolders())
    places.push_back(folder / file);
  places.emplace_back(file); // Wherever the loader looks.
  for (const std::string &toolkit :
       {environmentText("CUDA_HOME"), environmentText("CUDA_PATH"),
        std::string(MLXCEL_CUDA_TOOLKIT), std::string("/usr/local/cuda")})
    for (const char *below : {"lib64", "lib", "extras/CUPTI/lib64"})
      if (!toolkit.empty())
        places.push_back(Path(toolkit) / below / file);
  return places;
}

bool isOnDisk(const Path &place) {
  std::error_code missing;
  return place.has_parent_path() && exists(place, missing);
}

void *open(const Path &path) { return dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL); }

void *openFirst(const WantedLibrary &wanted) {
  std::string reason = fmt::format("{} was not found", join(wanted.files, " or "));
  for (const std::string &file : wanted.files)
    for (const Path &place : placesOf(file)) {
      if (void *handle = open(place))
        return handle;
      // The loader names a file that it did not find as it was asked for, and any other in full.
      if (const std::string why = dlerror();
          isOnDisk(why.substr(0, why.find(": "))) || isOnDisk(place))
        reason = why;
    }
  fail("{}; {}", reason, wanted.advice);
}

} // namespace

Library::Library(const WantedLibrary &wanted) {
  const std::string chosen = environmentText("MLXCEL_CUDA_LIBRARY");
  substitute = !chosen.empty();
  handle = substitute ? open(chosen) : openFirst(wanted);
  if (!handle)
    fail("MLXCEL_CUDA_LIBRARY: {}", dlerror());
  const link_map *map = nullptr;
  location = dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void *>(&map)) ? wanted.files.front()
                                                                        : map->l_name;
}

void Library::require(const WantedLibrary &wanted) {
  for (const std::string &file : wanted.files)
    if (std::ranges::any_of(placesOf(file), isOnDisk))
      return;
  const Library loaded(wanted);
}

void *Library::find(const char *symbol) const {
  void *address = dlsym(handle, symbol);
  if (!address)
    fail("{} has no {}: it is older than this build needs", location.string(), symbol);
  return address;
}

} // namespace mlxcel::cuda
