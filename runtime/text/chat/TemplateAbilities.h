#pragma once

#include "runtime/support/Json.h"

#include <functional>
#include <string>
#include <vector>

namespace mlxcel::text {

/// What a template renders without losing text or refusing, found by trying it.
struct TemplateAbilities {
  /// Gives the prompt for a request, or nothing if the template fails.
  using Render = std::function<std::string(const Json &request)>;

  TemplateAbilities() = default;
  explicit TemplateAbilities(const Render &render);

  /// The level of `reasoning_effort` to use in place of this one. Empty leaves it unset.
  std::string_view nearestEffort(std::string_view asked) const;

  bool readsStrings = true;
  bool readsParts = false; // Content as a list of parts.
  bool readsSystem = true;
  bool readsLoneSystem = true;  // With no user message after it.
  bool readsLaterSystem = true; // In its place, when it is not the first message.
  bool repeatsRoles = true;     // Two user messages in a row.
  bool readsCalls = true;
  bool readsManyCalls = true;       // In one message.
  bool readsTextWithCalls = true;   // Before their results.
  bool readsLoneResult = true;      // With no call just before it.
  bool readsUserAfterResult = true; // If not, it wants roles to alternate with calls left out.
  bool needsShortCallIds = false;   // Of nine letters and digits, as Mistral's are.
  bool needsWholeFunctions = false; // With a description and parameters, which clients may omit.

private:
  bool takesAnyEffort = true;
  std::vector<std::string_view> efforts;
};

} // namespace mlxcel::text
