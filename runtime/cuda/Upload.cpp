#include "runtime/cuda/Upload.h"

#include "runtime/cuda/StagingRing.h"
#include "runtime/cuda/Tiling.h"
#include "runtime/plan/DeviceLayout.h"
#include "runtime/plan/Tensors.h"
#include "runtime/support/Parallel.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <thread>

namespace mlxcel::cuda {
namespace {

using kernels::TileRows;

/// Pinning memory is slow, and a piece this size is still in the cache when it is copied.
constexpr uint64_t PieceBytes = 1 << 20;

/// Some whole tiles of one matrix.
struct Piece {
  const WeightRows *source;
  int64_t firstRow, rows;
  std::byte *destination;
  uint64_t bytes;
};

void addPieces(const WeightRows &source, std::byte *destination, std::vector<Piece> &pieces) {
  const TensorSlice &slice = source.slice;
  const uint64_t tileBytes = deviceTileBytes(slice.format, slice.columns);
  const auto pieceRows = int64_t(std::max<uint64_t>(PieceBytes / tileBytes, 1) * TileRows);
  for (int64_t expert = 0; expert < slice.experts; ++expert)
    for (int64_t row = 0; row < slice.rows; row += pieceRows) {
      const int64_t rows = std::min(pieceRows, slice.rows - row);
      const uint64_t bytes = kernels::ceilDiv(int(rows), TileRows) * tileBytes;
      pieces.push_back({&source, source.rowOf(expert, row), rows, destination, bytes});
      destination += bytes;
    }
}

/// Pinned buffers that threads take in turn, the one longest in flight first.
class StagingPool {
public:
  StagingPool(size_t count, uint64_t bytes) : memory(count * bytes) {
    for (size_t index = 0; index < count; ++index)
      idle.push_back({memory.data() + index * bytes, makeEvent()});
  }

  void upload(const Piece &piece) {
    Slot slot = take();
    const auto giveBack = [this](Slot *used) { give(std::move(*used)); };
    const std::unique_ptr<Slot, decltype(giveBack)> loan(&slot, giveBack);

    const WeightRows &source = *piece.source;
    driver().cuEventSynchronize(slot.copied.get());
    writeTiles(source.slice.format, source.slice.columns, source.stored, piece.firstRow, piece.rows,
               slot.data, source.slice.columnShare);
    driver().cuMemcpyHtoDAsync(deviceAddress(piece.destination), slot.data, piece.bytes, stream);
    driver().cuEventRecord(slot.copied.get(), stream);
    source.release(piece.firstRow, piece.rows);
  }

  void finish() const { driver().cuStreamSynchronize(stream); }

private:
  struct Slot {
    std::byte *data;
    Owned<CUevent> copied;
  };

  Slot take() {
    std::unique_lock lock(mutex);
    returned.wait(lock, [&] { return !idle.empty(); });
    Slot slot = std::move(idle.front());
    idle.pop_front();
    return slot;
  }

  void give(Slot slot) {
    const std::lock_guard lock(mutex);
    idle.push_back(std::move(slot));
    returned.notify_one();
  }

  PinnedMemory memory;
  std::mutex mutex;
  std::condition_variable returned;
  std::deque<Slot> idle;
  Stream stream;
};

void uploadPieces(const Context &context, std::span<const Piece> pieces) {
  if (pieces.empty())
    return;
  const size_t slots = 2 * std::clamp(std::thread::hardware_concurrency(), 1U, 24U);
  StagingPool pool(std::min(slots, pieces.size()),
                   std::ranges::max(pieces, {}, &Piece::bytes).bytes);
  parallelFor(pieces.size(), [&](size_t index) {
    context.enter();
    pool.upload(pieces[index]);
  });
  pool.finish();
}

} // namespace

void uploadWeights(const Context &context, const Plan &plan,
                   std::span<const Checkpoint *const> checkpoints, const DeviceBuffers &buffers) {
  StagingRing ring;
  const Stream stream;
  std::deque<WeightRows> sources;
  std::vector<Piece> pieces;
  for (size_t index = 0; index < plan.buffers.size(); ++index) {
    const Buffer &buffer = plan.buffers[index];
    std::byte *destination = buffers.address(int(index));
    if (buffer.onHost)
      continue;
    if (buffer.kind == Buffer::Kind::Weight) {
      addPieces(sources.emplace_back(buffer.slice, checkpoints), destination, pieces);
    } else if (buffer.kind == Buffer::Kind::Parameter) {
      const std::vector<float> values = parameterValues(buffer, checkpoints);
      ring.upload(destination, std::as_bytes(std::span(values)), stream);
    } else if (buffer.kind == Buffer::Kind::Constant) {
      ring.upload(destination, std::as_bytes(std::span(buffer.values)), stream);
    }
  }
  uploadPieces(context, pieces);
  driver().cuStreamSynchronize(stream);
}

} // namespace mlxcel::cuda
