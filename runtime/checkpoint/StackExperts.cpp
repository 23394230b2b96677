#include "runtime/checkpoint/StackExperts.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace mlxcel {
namespace {

/// Each expert's place in the table, by its number.
using Experts = std::map<size_t, size_t>;

std::map<std::string, Experts> findStacks(const std::vector<TensorInfo> &tensors) {
  constexpr std::string_view Mark = ".experts.";
  std::map<std::string, Experts> stacks;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const std::string &name = tensors[index].name;
    const size_t mark = name.find(Mark);
    if (mark == std::string::npos)
      continue;
    const size_t start = mark + Mark.size();
    size_t number = 0;
    const auto [end, error] = std::from_chars(&name[start], &name[name.size()], number);
    if (error == std::errc() && *end == '.')
      stacks[name.substr(0, start) + name.substr(end + 1 - name.data())][number] = index;
  }
  return stacks;
}

bool canStack(const Experts &experts, const std::vector<TensorInfo> &tensors) {
  const TensorInfo &first = tensors[experts.begin()->second];
  return experts.rbegin()->first == experts.size() - 1 && first.shape.size() == 2 && first.bytes &&
         std::ranges::all_of(experts, [&](const auto &expert) {
           const TensorInfo &tensor = tensors[expert.second];
           return tensor.shape == first.shape && tensor.format == first.format;
         });
}

} // namespace

void stackExperts(TensorTable &table, const Path &place) {
  const std::vector<TensorInfo> tensors = std::exchange(table.tensors, {});
  const std::vector<StoredRows> rows = std::exchange(table.rows, {});
  table.indices.clear();

  std::vector<bool> isStacked(tensors.size());
  for (const auto &[name, experts] : findStacks(tensors)) {
    if (!canStack(experts, tensors))
      continue;
    std::vector<StoredRow> &parts = table.parts.emplace_back();
    for (const auto &[number, index] : experts) {
      parts.push_back(rows[index].first);
      isStacked[index] = true;
    }
    TensorInfo stack = tensors[experts.at(0)];
    StoredRows stored = rows[experts.at(0)];
    stored.parts = parts;
    stored.partRows = stack.rows();
    for (const auto &[number, index] : experts)
      if (tensors[index].columnOrder != stack.columnOrder)
        fail("{}: {} has a g_idx of its own, but routed experts must share one order of columns; "
             "use a checkpoint made without desc_act",
             place.string(), printable(tensors[index].name));
    stack.name = name;
    stack.shape.insert(stack.shape.begin(), std::ssize(parts));
    stack.bytes *= parts.size();
    checkShape(stack, place);
    table.add(std::move(stack), stored, place);
  }
  for (size_t index = 0; index < tensors.size(); ++index)
    if (!isStacked[index])
      table.add(tensors[index], rows[index], place);
}

} // namespace mlxcel
