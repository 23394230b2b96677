// What a program must not leave behind when a signal ends it: temporary folders and child
// processes.
#pragma once

#include "runtime/support/File.h"

#include <sys/types.h>

#include <map>
#include <mutex>
#include <set>

namespace mlxcel {

struct Leftovers {
  std::set<Path> folders;
  /// Each process group, with the pipe that all its members hold open.
  std::map<pid_t, int> processGroups;
};

/// Gives the process's one list. No signal ends the program while this lives, and once one has
/// come, making this waits for the end.
class LockedLeftovers {
public:
  LockedLeftovers();
  Leftovers *operator->() const { return list; }

private:
  std::unique_lock<std::mutex> lock;
  Leftovers *list;
};

/// From now on SIGINT, SIGTERM and SIGHUP clear the leftovers away before they end the program. A
/// library must not call this: the signals are its host's.
void clearLeftoversOnSignals();

} // namespace mlxcel
