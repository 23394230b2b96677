#include "runtime/constraint/Diagnostics.h"

#include "runtime/support/Error.h"

namespace mlxcel::constraint {
namespace {

thread_local std::vector<std::string> *collected = nullptr;

/// XGrammar writes a failed check as "Check failed: (the C++ condition) is false: the cause".
std::string causeOf(const std::string &message) {
  constexpr std::string_view AfterCondition = ") is false: ";
  const size_t found = message.find(AfterCondition);
  return found == std::string::npos ? message : message.substr(found + AfterCondition.size());
}

} // namespace

Warnings::Warnings() : outer(std::exchange(collected, &messages)) {}
Warnings::~Warnings() { collected = outer; }

void Warnings::failIfAny() const {
  if (!messages.empty())
    throw Error(messages.front());
}

} // namespace mlxcel::constraint

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): XGrammar declares these.
namespace xgrammar {

[[noreturn]] void LogFatalImpl(const std::string &, int, const std::string &message) {
  throw mlxcel::Error(mlxcel::constraint::causeOf(message));
}

void LogMessageImpl(const std::string &, int, int, const std::string &message) {
  if (mlxcel::constraint::collected)
    mlxcel::constraint::collected->push_back(message);
}

} // namespace xgrammar
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
