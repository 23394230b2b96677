#include "runtime/ranks/ChildRank.h"

#include "runtime/bundle/CompileJob.h"
#include "runtime/support/Error.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

namespace mlxcel::ranks {

ChildRank::ChildRank(Socket &toChild) {
  const std::optional<Path> program = findOwnProgram("mlxcel-run");
  if (!program)
    fail("the other ranks need mlxcel-run, which is neither beside this program nor on the PATH");
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
    fail("cannot start another rank: {}", std::strerror(errno));
  toChild = Socket(ends[0]);
  const Socket toParent(ends[1]);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, toParent.get(), STDIN_FILENO);
  // NCCL logs to standard output, which holds the reply.
  posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
  // In a session of its own it does not get the Ctrl-C that only stops a reply.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  std::string path = *program, flag = "--follow";
  char *const arguments[] = {path.data(), flag.data(), nullptr};
  const int status = posix_spawn(&process, path.c_str(), &files, &attributes, arguments, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (status)
    fail("cannot run {}: {}", path, std::strerror(status));
}

ChildRank::~ChildRank() {
  kill(process, SIGKILL);
  while (waitpid(process, nullptr, 0) < 0 && errno == EINTR)
    continue;
}

} // namespace mlxcel::ranks
