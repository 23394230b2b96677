#include "runtime/support/Environment.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

namespace mlxcel {
namespace {

Path homeFolder() {
  if (std::string home = environmentText("HOME"); !home.empty())
    return home;
  if (const passwd *user = getpwuid(getuid()))
    return user->pw_dir;
  fail("cannot find the home folder: HOME is not set");
}

} // namespace

std::string environmentText(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

bool environmentFlag(const char *name) {
  const std::string value = lowerCase(environmentText(name));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

Path expandHome(std::string_view path) {
  return path == "~" || path.starts_with("~/") ? homeFolder() += path.substr(1) : Path(path);
}

Path userCacheFolder() {
  const std::string folder = environmentText("XDG_CACHE_HOME");
  return expandHome(folder.empty() ? "~/.cache" : folder);
}

Path cacheFolder() {
  const std::string folder = environmentText("MLXCEL_CACHE_DIR");
  return std::filesystem::absolute(folder.empty() ? userCacheFolder() / "mlxcel"
                                                  : expandHome(folder));
}

} // namespace mlxcel
