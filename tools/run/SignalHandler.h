#pragma once

#include <csignal>

namespace mlxcel {

/// Handles a signal while it lives. With `interruptsCalls`, a blocked read fails with EINTR.
class SignalHandler {
public:
  SignalHandler(int number, void (*handler)(int), bool interruptsCalls = false) : number(number) {
    struct sigaction action{};
    action.sa_handler = handler;
    action.sa_flags = interruptsCalls ? 0 : SA_RESTART;
    sigaction(number, &action, &previous);
  }
  ~SignalHandler() { sigaction(number, &previous, nullptr); }
  SignalHandler(const SignalHandler &) = delete;
  SignalHandler &operator=(const SignalHandler &) = delete;

private:
  int number;
  struct sigaction previous{};
};

} // namespace mlxcel
