// How the engine drives a vision tower, which is a plan of its own.
//
// Its first entry takes a row for each patch of one picture, as one piece whose rows all see each
// other. The patches of a block are adjacent, row by row, and so are the blocks. A row's RoPE
// position is (0, the patch's row, its column).
//
// Its second entry takes the same values as a row for each block, and gives that token's embedding.
// The model reads it in place of the token's own, for a row whose token is `GivenEmbedding`.
#pragma once

#include <cstdint>

namespace mlxcel {

/// What a plan does with pictures.
enum class Vision {
  None,
  Embeddings, // A language model that takes a tower's.
  Tower,      // The checkpoint's tower in place of its model, for `Target::prefillRows` patches.
};

constexpr const char *EncodeEntry = "encode";
constexpr const char *PixelsBuffer = "pixels"; // To it: [channel][y][x].
/// To it: the rows of the table of places that add up to the patch's, and their weights.
constexpr const char *PlaceIdsBuffer = "place_ids", *PlaceWeightsBuffer = "place_weights";
constexpr const char *PatchesBuffer = "patches"; // From it.

constexpr const char *PoolEntry = "pool";
constexpr const char *BlocksBuffer = "blocks"; // To it.
/// From it, and to the model's own entry. Further runs of the model's width, if there are any, are
/// added after its first layers.
constexpr const char *EmbeddingsBuffer = "embeddings";

/// In the tower's `Plan::properties`.
constexpr const char *BlockPatchesProperty = "block_patches";
/// In the properties of a model whose rows see the whole of their picture. That must then lie in
/// one piece, and pieces hold at least so many rows.
constexpr const char *WholePictureRowsProperty = "whole_picture_rows";

constexpr int32_t GivenEmbedding = -1;

} // namespace mlxcel
