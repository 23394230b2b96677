// What rank 0 tells the others. Most orders are an executor's calls, so every GPU runs the same
// programs on the same steps. Activations never pass here: NCCL moves those.
#pragma once

#include "runtime/plan/Executor.h"

namespace mlxcel::ranks {

/// With the arguments that follow it, and then the answer if it has one.
enum class Order : uint8_t {
  Post,           // For a child: its rank, checkpoints, bundle, GPU, threads and memory.
  Agree,          // The release, the GPU and the checkpoints, as in Agreement.h -> nothing.
  Join,           // The group's name -> nothing.
  Prepare,        // `CompileOptions`, and the rows that a bundle must have.
  Available,      // -> bytes.
  Load,           // The plan's outline, `Capacity` -> nothing.
  Submit,         // Program, step.
  SubmitJoint,    // Piece, step.
  SubmitRound,    // Stages, orders, step.
  SubmitAdvanced, // Program.
  GiveMasks,      // Masks -> whether they came in time.
  Collect,        // The tokens that rank 0 collected last, if they meant anything.
  FinishLoading,  // -> nothing.
  Profile,        // Program. All ranks must capture their graphs anew together.
  EndProfile,     //
  Commit,         // Buffer, bytes -> whether there was memory.
  Write,          // Range, bytes.
  Copy,           // To, from, bytes.
  Stash,          // Number, spans.
  Restore,        // Number, spans.
  Forget,         // Number.
};

/// A round's stage, whose program goes by its place in the plan.
struct StageOrder {
  int program, rows;
  kernels::RoundTurn::Kind turn;
  int link;
};

/// Plain data as it lies in memory, which all ranks lay out alike, and lists of it.
class Message {
public:
  explicit Message(std::string received) : text(std::move(received)) {}

  static std::string of(const auto &...values) {
    Message message("");
    (message.put(values), ...);
    return std::move(message.text);
  }

  template <typename Value>
  Value take() {
    Value value{};
    get(value);
    return value;
  }

private:
  template <typename Value>
  void put(const Value &value) {
    if constexpr (std::same_as<Value, Step>) {
      const auto &[segments, rows, ropePositions, draws, tokenMasks] = value;
      text += of(segments, rows, ropePositions, draws, tokenMasks);
    } else if constexpr (!std::ranges::range<Value>) {
      putPlain(&value, 1);
    } else {
      put(uint64_t(value.size()));
      if constexpr (std::is_trivially_copyable_v<std::ranges::range_value_t<Value>>)
        putPlain(value.data(), value.size());
      else
        for (const auto &element : value)
          put(element);
    }
  }

  template <typename Value>
  void get(Value &value) {
    if constexpr (std::same_as<Value, Step>) {
      auto &[segments, rows, ropePositions, draws, tokenMasks] = value;
      get(segments), get(rows), get(ropePositions), get(draws), get(tokenMasks);
    } else if constexpr (!std::ranges::range<Value>) {
      getPlain(&value, 1);
    } else {
      value.resize(checked(take<uint64_t>()));
      if constexpr (std::is_trivially_copyable_v<typename Value::value_type>)
        getPlain(value.data(), value.size());
      else
        for (auto &element : value)
          get(element);
    }
  }

  template <typename Plain>
    requires std::is_trivially_copyable_v<Plain>
  void putPlain(const Plain *values, size_t count) {
    text.append(reinterpret_cast<const char *>(values), count * sizeof(Plain));
  }

  template <typename Plain>
    requires std::is_trivially_copyable_v<Plain>
  void getPlain(Plain *values, size_t count) {
    at += text.copy(reinterpret_cast<char *>(values), checked(count * sizeof(Plain)), at);
  }

  uint64_t checked(uint64_t bytes) const {
    if (bytes > text.size() - at)
      fail("a message between the ranks ends too early");
    return bytes;
  }

  std::string text;
  size_t at = 0;
};

} // namespace mlxcel::ranks
