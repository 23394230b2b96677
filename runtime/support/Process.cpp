#include "runtime/support/Process.h"

#include "runtime/support/Cancellation.h"
#include "runtime/support/Error.h"
#include "runtime/support/Leftovers.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace mlxcel {
namespace {

constexpr int CannotExecute = 127;

bool isExecutable(const Path &path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

std::string readToEnd(int descriptor, const std::function<bool(std::string_view)> &takeLine) {
  std::string text;
  size_t line = 0;
  char block[4096];
  for (;;) {
    const ssize_t count = read(descriptor, block, sizeof block);
    if (count > 0)
      text.append(block, count);
    else if (count == 0 || errno != EINTR)
      return text;
    for (size_t end; takeLine && (end = text.find('\n', line)) != text.npos;)
      if (takeLine(std::string_view(text).substr(line, end - line)))
        text.erase(line, end + 1 - line);
      else
        line = end + 1;
  }
}

/// It leads a process group, so that one signal also reaches what it starts, as g++ does cc1plus.
class Child {
public:
  explicit Child(const std::vector<std::string> &arguments) {
    const std::optional<Path> program = findProgram(arguments.at(0));
    if (!program)
      fail("cannot run {}: no such program", arguments[0]);
    std::vector<char *> pointers(arguments.size() + 1);
    for (size_t i = 0; i < arguments.size(); ++i)
      pointers[i] = const_cast<char *>(arguments[i].c_str());

    const LockedLeftovers leftovers;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
      fail("cannot run {}: {}", arguments[0], std::strerror(errno));
    // posix_spawn cannot tie the child's life to ours. Until it execs, the child calls the kernel
    // only.
    id = fork();
    if (id == 0) {
      std::signal(SIGTERM, SIG_DFL);
      setpgid(0, 0);
      prctl(PR_SET_PDEATHSIG, SIGTERM);
      dup2(ends[1], STDOUT_FILENO);
      dup2(ends[1], STDERR_FILENO);
      execv(program->c_str(), pointers.data());
      _exit(CannotExecute);
    }
    const int cause = errno;
    close(ends[1]);
    output = ends[0];
    if (id < 0) {
      close(output);
      fail("cannot run {}: {}", arguments[0], std::strerror(cause));
    }
    setpgid(id, id); // Whichever of the two runs first.
    leftovers->processGroups[id] = output;
  }

  ~Child() {
    if (output < 0)
      return;
    terminate();
    wait();
  }
  Child(const Child &) = delete;
  Child &operator=(const Child &) = delete;

  std::string readOutput(const std::function<bool(std::string_view)> &takeLine) const {
    const std::stop_callback onCancel(threadCancellation, [this] { terminate(); });
    return readToEnd(output, takeLine);
  }

  int wait() {
    LockedLeftovers()->processGroups.erase(id); // Before the id is free for another process.
    close(std::exchange(output, -1));
    int status = 0;
    while (waitpid(id, &status, 0) < 0 && errno == EINTR)
      continue;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }

private:
  void terminate() const { kill(-id, SIGTERM); }

  pid_t id;
  int output;
};

} // namespace

ProcessResult runProcess(const std::vector<std::string> &arguments,
                         const std::function<bool(std::string_view)> &takeLine) {
  Child child(arguments);
  ProcessResult result{.output = child.readOutput(takeLine)};
  result.status = child.wait();
  throwIfCancelled();
  return result;
}

std::optional<Path> findProgram(std::string_view name) {
  if (name.find('/') != std::string_view::npos)
    return isExecutable(name) ? std::optional<Path>(name) : std::nullopt;
  const char *variable = std::getenv("PATH");
  std::string_view folders = variable ? variable : "/usr/bin:/bin";
  while (!folders.empty()) {
    const std::string_view folder = folders.substr(0, folders.find(':'));
    if (Path candidate = Path(folder) / name; !folder.empty() && isExecutable(candidate))
      return candidate;
    folders.remove_prefix(std::min(folders.size(), folder.size() + 1));
  }
  return std::nullopt;
}

Path programPath() { return std::filesystem::read_symlink("/proc/self/exe"); }

Path runtimePath() {
  Dl_info symbol{};
  link_map *object = nullptr;
  const bool found = dladdr1(reinterpret_cast<void *>(&runtimePath), &symbol,
                             reinterpret_cast<void **>(&object), RTLD_DL_LINKMAP);
  return found && *object->l_name ? std::filesystem::weakly_canonical(object->l_name)
                                  : programPath();
}

std::string fileIdentity(const Path &path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0)
    return {};
  return fmt::format("{} {} {}.{}", path.string(), status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec);
}

std::string fileVersion(const Path &path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0)
    return {};
  // No program can set the time at which the inode last changed.
  return fmt::format("{} {}.{}", fileIdentity(path), status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

} // namespace mlxcel
