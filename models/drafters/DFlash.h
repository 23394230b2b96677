#pragma once

#include "models/drafters/Drafter.h"
#include "models/families/Qwen3.h"

namespace mlxcel::models {

/// Also the base of DFlash2, which changes its layers and how it chooses tokens.
class DFlash : public Drafter {
public:
  DFlash(const Source &target, const Checkpoint &checkpoint);

  Tensor observe(std::span<const Tensor> residuals, Tensor hidden) const override;
  void buildEntries(IrModule &module) const override;

protected:
  /// From the block's tokens to its drafts.
  virtual void fillBlock(Qwen3 &network, LanguageModel &trunk) const;

  Config config;

private:
  void buildContext(IrModule &module) const;
  void buildBlock(IrModule &module) const;

  std::vector<double> taps;
};

} // namespace mlxcel::models
