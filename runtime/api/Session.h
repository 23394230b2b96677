// A model behind the C API. One thread loads it, runs its scheduler and frees it.
#pragma once

#include "runtime/engine/Model.h"
#include "runtime/settings/Settings.h"

#include <condition_variable>
#include <thread>

namespace mlxcel::api {

struct Loaded {
  /// `settings` is as for `mlxcelOpen`.
  explicit Loaded(std::string_view settings);

  Settings settings;
  engine::Model model;
  engine::Request defaults;
  std::unique_ptr<engine::Scheduler> scheduler;
  /// Held while one call submits all its requests, which get a new group.
  std::mutex submitting;
  uint64_t lastGroup = 0;
};

class Session {
public:
  explicit Session(std::string settings);

  /// Waits for the load, and runs `work` unless that failed. Threads may call this at once.
  void use(const std::function<void(Loaded &)> &work);
  /// Cancels all work, and returns once the model is freed.
  void close();

private:
  void run(const std::string &settings);
  void serve(Loaded &model);
  void refuseFromNow(std::string_view reason);

  std::mutex mutex;
  std::condition_variable_any changed;
  Loaded *loaded = nullptr;
  std::optional<std::string> failure;
  int users = 0;
  std::jthread thread; // Last, so that it starts after the others and ends before them.
};

} // namespace mlxcel::api
