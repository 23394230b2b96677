// How the engine's pieces take the pictures of a prompt.
#include "runtime/engine/Engine.h"
#include "runtime/engine/vision/Tower.h"
#include "runtime/plan/Vision.h"

#include <algorithm>

namespace mlxcel::engine {

void Engine::setPictures(Sequence sequence, std::vector<Picture> pictures) {
  states[sequence].pictures = std::move(pictures);
}

void Engine::encodePictures(Sequence sequence, int first, int end) {
  for (const Picture &picture : states[sequence].pictures)
    if (picture.first < end && picture.end() > first && picture.content->embeddings.empty()) {
      if (!tower)
        fail("this model reads no images");
      picture.content->embeddings = tower->encode(picture.content->pixels);
    }
}

void Engine::embedPictures(Sequence sequence, Step &piece) {
  const std::span<const Picture> pictures = states[sequence].pictures;
  const int first = piece.rows[0].position, end = first + piece.size();
  encodePictures(sequence, first, end);
  for (int row = 0; row < piece.size() && !pictures.empty(); ++row)
    piece.ropePositions[row] = ropePositionOf(pictures, first + row);

  for (const Picture &picture : pictures) {
    const int from = std::max(first, picture.first), to = std::min(end, picture.end());
    if (from >= to)
      continue;
    for (Row &row : std::span(piece.rows).subspan(from - first, to - from)) {
      row.token = GivenEmbedding;
      row.end = picture.isSeenWhole ? picture.end() : row.end;
    }
    const int buffer = compiled.findBuffer(EmbeddingsBuffer);
    const uint64_t rowBytes = compiled.buffers[buffer].rowBytes;
    executor().write({buffer, (from - first) * rowBytes},
                     std::as_bytes(std::span(picture.content->embeddings))
                         .subspan((from - picture.first) * rowBytes, (to - from) * rowBytes));
  }
}

void Engine::dropEmbeddings(Sequence sequence) {
  for (const Picture &picture : states[sequence].pictures)
    if (picture.end() <= length(sequence))
      picture.content->embeddings = std::vector<float>();
}

/// Scoring takes too few rows at a time for a picture whose rows see each other. So prefill first
/// leaves that picture's keys in the cache, and its rows are then run again.
int Engine::prepareScoring(Sequence sequence, std::span<const int32_t> tokens, bool isFirstPiece) {
  const int first = length(sequence);
  const int rows = std::min(std::max(1, mostRows(Mode::Score)), int(tokens.size()));
  const Picture *divided = wholePictureAround(states[sequence].pictures, first + rows);
  if (!divided)
    return rows;
  if (divided->first > first)
    return divided->first - first;
  if (divided->first == first || isFirstPiece)
    submitPiece(Mode::Prefill, makePiece(sequence, tokens.first(divided->end() - first)));
  return rows;
}

} // namespace mlxcel::engine
