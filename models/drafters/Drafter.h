// A drafter's network, as further entries of its target's module. runtime/plan/Drafting.h says how
// the engine drives them.
#pragma once

#include "models/LanguageModel.h"

namespace mlxcel::models {

class Drafter {
public:
  /// `own` is the checkpoint that holds the drafter's tensors.
  Drafter(const Source &target, const Source &own) : target(target), own(own) {}
  virtual ~Drafter() = default;

  /// What the target gives out, from the residual stream as it leaves each layer and the last one
  /// after the final norm.
  virtual Tensor observe(std::span<const Tensor>, Tensor hidden) const { return hidden; }
  virtual void buildEntries(IrModule &module) const = 0;

protected:
  [[noreturn]] void misfit(std::string_view reason) const;
  void expectEqual(std::string_view what, int64_t ofDrafter, int64_t ofTarget) const;

  Source target, own;
};

/// With no checkpoint, the head is the one inside the target's.
std::unique_ptr<Drafter> makeQwen35Mtp(const Source &target, const Checkpoint *checkpoint);
std::unique_ptr<Drafter> makeDFlash(const Source &target, const Checkpoint &checkpoint);
bool isDFlash2(const Checkpoint &checkpoint);
std::unique_ptr<Drafter> makeDFlash2(const Source &target, const Checkpoint &checkpoint);
std::unique_ptr<Drafter> makeEagle3(const Source &target, const Checkpoint &checkpoint);
std::unique_ptr<Drafter> makeGemma4Assistant(const Source &target, const Checkpoint &checkpoint);

} // namespace mlxcel::models
