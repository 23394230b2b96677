// What a tower's file defines: the two entries that runtime/plan/Vision.h describes.
#pragma once

#include "catalog/PictureRecipe.h"
#include "ir/Module.h"
#include "models/Scope.h"

#include <memory>

namespace mlxcel::models {

class Tower {
public:
  /// Its tensors lie under the first of `prefixes` that safetensors have, or under "v." in a GGUF.
  Tower(const Checkpoint &checkpoint, std::initializer_list<std::string_view> prefixes,
        std::span<const Spelling> tensors);
  virtual ~Tower() = default;

  void build(IrModule &module);

protected:
  /// From each patch's pixels, as [channel][y][x], to what `pool` takes of it.
  virtual Tensor encode(const Scope &tower, Tensor pixels) = 0;
  /// From a block's patches, side by side, to its token's embedding.
  virtual Tensor pool(const Scope &tower, Tensor block) const = 0;

  /// The tensors of what joins the tower to the model: as for the constructor, but "mm." in a GGUF.
  Scope projector(const Scope &tower, std::initializer_list<std::string_view> prefixes) const;
  /// `list` is what safetensors call the layers.
  std::vector<Scope> layers(const Scope &tower, std::string_view list) const;

  /// A convolution over each whole patch, which is repeated for `frames` if it was made for video.
  Tensor convolve(const Scope &tower, std::string_view name, Tensor pixels,
                  int64_t frames = 1) const;
  /// [channel][y][x] -> [y][x][channel]
  Tensor channelsLast(Tensor pixels) const;
  /// What the table of places says of where each patch lies.
  Tensor place(const Scope &tower, std::string_view table) const;
  /// Over all the picture's patches.
  Tensor attend(Tensor queries, Tensor keys, Tensor values, int64_t headSize);
  /// The mean of a block's patches.
  Tensor average(Tensor block) const;
  /// The activation of an MLP, which every tower has in common.
  Tensor activate(Tensor x) const;
  /// For a head of which half turns with the row and half with the column: `size` / 4 frequencies.
  std::vector<double> planarFrequencies(int64_t size, double base) const;

  const Checkpoint &checkpoint;
  PictureRecipe recipe;
  Config config;
  int64_t hiddenSize, blockPatches, modelSize;

private:
  Scope scope(ir::Builder &builder) const;

  std::string prefix;
  std::span<const Spelling> tensors;
  ir::State cache; // The layers take turns with it.
};

/// Over each run of `span` columns, or the whole row.
Tensor layerNorm(const Scope &w, std::string_view name, Tensor x, int64_t span = 0);

std::unique_ptr<Tower> makeQwenTower(const Checkpoint &checkpoint);
std::unique_ptr<Tower> makeGemma3Tower(const Checkpoint &checkpoint);
std::unique_ptr<Tower> makeGemma4Tower(const Checkpoint &checkpoint);
std::unique_ptr<Tower> makeGemma4UnifiedTower(const Checkpoint &checkpoint);
std::unique_ptr<Tower> makeIdefics3Tower(const Checkpoint &checkpoint);

} // namespace mlxcel::models
