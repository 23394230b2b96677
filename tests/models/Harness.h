#pragma once

#include "models/Registry.h"
#include "runtime/support/Error.h"
#include "tests/reference/Evaluator.h"
#include "tests/reference/Synthetic.h"

#include <gmock/gmock.h>

namespace mlxcel::reference {

/// float32 in transformers, and six decimals in twins.json.
constexpr double Exact = 2e-5;

inline Evaluator evaluatorOf(const std::vector<const Checkpoint *> &checkpoints,
                             std::string_view drafter = "") {
  return {buildModel(checkpoints, drafter), checkpoints};
}

/// How far a checkpoint's logits are from those that transformers gives the twin.
inline double errorOf(const Checkpoint &checkpoint, const Twin &twin) {
  Evaluator evaluator = evaluatorOf({&checkpoint});
  const std::span<const int> tokens = twin.tokens;
  const int cut = static_cast<int>(tokens.size() - twin.logits.rows());
  evaluator.run(rowsOf(tokens.first(cut)));
  return worstError(evaluator.run(rowsOf(tokens.subspan(cut), cut)), twin.logits);
}

inline double errorOf(const Twin &twin) { return errorOf(*twin.checkpoint.writeFolder(), twin); }

inline Twin patched(const std::string &name, std::string_view patch) {
  Twin twin = loadTwin(name);
  twin.checkpoint.patch(patch);
  return twin;
}

/// The message with which building fails, or "".
inline std::string refusalOf(const std::vector<const Checkpoint *> &checkpoints,
                             std::string_view drafter = "") {
  try {
    buildModel(checkpoints, drafter);
  } catch (const Error &error) {
    return error.what();
  }
  return "";
}

inline std::string refusalOf(const Twin &twin) {
  return refusalOf({twin.checkpoint.writeFolder().get()});
}

/// What the converters do to Hugging Face's files.
Synthetic qwen35AsMlx(Synthetic model);
Synthetic qwen35AsGguf(Synthetic model);
Synthetic llamaAsGguf(Synthetic model);
Synthetic gemma4MoeAsGguf(Synthetic model);
/// Of a GGUF, as with the converter's --fuse-qkv.
Synthetic withStackedQkv(Synthetic model);
void renameTensors(Synthetic &model, std::string_view from, std::string_view to);

} // namespace mlxcel::reference
