#include "runtime/support/Leftovers.h"

#include <poll.h>
#include <semaphore.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <thread>

namespace mlxcel {
namespace {

constexpr int PatienceMilliseconds = 2000;

std::mutex listMutex;
sem_t signalled;
std::atomic<int> fatalSignal;

/// A handler may do next to nothing, so it wakes a thread.
void onSignal(int number) {
  fatalSignal = number;
  sem_post(&signalled);
}

void clearAfterSignal() {
  while (sem_wait(&signalled) != 0)
    continue;
  const LockedLeftovers leftovers;
  for (const auto &[group, pipe] : leftovers->processGroups)
    kill(-group, SIGTERM);
  // They have files of their own to remove, and may still write into our folders.
  for (const auto &[group, pipe] : leftovers->processGroups) {
    pollfd hangUp{.fd = pipe};
    while (poll(&hangUp, 1, PatienceMilliseconds) < 0 && errno == EINTR)
      continue;
  }
  std::error_code ignored;
  for (const Path &folder : leftovers->folders)
    std::filesystem::remove_all(folder, ignored);
  std::signal(fatalSignal, SIG_DFL);
  std::raise(fatalSignal);
  // The first process of a container survives a signal that it does not handle.
  std::_Exit(128 + fatalSignal);
}

} // namespace

LockedLeftovers::LockedLeftovers() : lock(listMutex) {
  static auto *const Only = new Leftovers; // It outlives every static that holds a folder.
  list = Only;
}

void clearLeftoversOnSignals() {
  sem_init(&signalled, 0, 0);
  std::thread(clearAfterSignal).detach();
  for (const int number : {SIGINT, SIGTERM, SIGHUP})
    if (std::signal(number, onSignal) == SIG_IGN) // As under nohup.
      std::signal(number, SIG_IGN);
}

} // namespace mlxcel
