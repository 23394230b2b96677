#include "runtime/checkpoint/StackExperts.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace mlxcel {
namespace {

/// Each part's place in the table, by its number.
using Parts = std::map<size_t, size_t>;

/// How a file cuts a tensor up.
struct Cut {
  std::string_view mark, joinedMark; // What precedes a part's number, and stands for both.
  bool addsDimension;
};

std::map<std::string, Parts> findStacks(const std::vector<TensorInfo> &tensors, const Cut &cut) {
  std::map<std::string, Parts> stacks;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const std::string &name = tensors[index].name;
    const size_t mark = name.find(cut.mark);
    if (mark == std::string::npos)
      continue;
    const size_t start = mark + cut.mark.size();
    size_t number = 0;
    const auto [end, error] = std::from_chars(&name[start], &name[name.size()], number);
    if (error == std::errc() && *end == '.')
      stacks[name.substr(0, mark).append(cut.joinedMark) + name.substr(end + 1 - name.data())]
            [number] = index;
  }
  return stacks;
}

bool canStack(const Parts &parts, const std::vector<TensorInfo> &tensors, const Cut &cut) {
  const TensorInfo &first = tensors[parts.begin()->second];
  return parts.rbegin()->first == parts.size() - 1 && first.shape.size() == 2 && first.bytes &&
         std::ranges::all_of(parts, [&](const auto &part) {
           const TensorInfo &tensor = tensors[part.second];
           const bool mayBeShorter = !cut.addsDimension && part.first == parts.size() - 1;
           return tensor.shape.size() == 2 && tensor.columns() == first.columns() &&
                  tensor.format == first.format &&
                  (mayBeShorter ? tensor.rows() <= first.rows() : tensor.rows() == first.rows());
         });
}

void join(TensorTable &table, const Cut &cut, const Path &place) {
  const std::vector<TensorInfo> tensors = std::exchange(table.tensors, {});
  const std::vector<StoredRows> rows = std::exchange(table.rows, {});
  table.indices.clear();

  std::vector<bool> isStacked(tensors.size());
  for (const auto &[name, members] : findStacks(tensors, cut)) {
    if (!canStack(members, tensors, cut))
      continue;
    std::vector<StoredRow> &parts = table.parts.emplace_back();
    int64_t allRows = 0;
    uint64_t allBytes = 0;
    for (const auto &[number, index] : members) {
      parts.push_back(rows[index].first);
      allRows += tensors[index].rows();
      allBytes += tensors[index].bytes;
      isStacked[index] = true;
    }
    TensorInfo stack = tensors[members.at(0)];
    StoredRows stored = rows[members.at(0)];
    stored.parts = parts;
    stored.partRows = stack.rows();
    for (const auto &[number, index] : members)
      if (tensors[index].columnOrder != stack.columnOrder)
        fail("{}: {} has a g_idx of its own, but routed experts must share one order of columns; "
             "use a checkpoint made without desc_act",
             place.string(), printable(tensors[index].name));
    stack.name = name;
    if (cut.addsDimension)
      stack.shape.insert(stack.shape.begin(), std::ssize(parts));
    else
      stack.shape.front() = allRows;
    stack.bytes = allBytes;
    checkShape(stack, place);
    table.add(std::move(stack), stored, place);
  }
  for (size_t index = 0; index < tensors.size(); ++index)
    if (!isStacked[index])
      table.add(tensors[index], rows[index], place);
}

} // namespace

void stackExperts(TensorTable &table, const Path &place) {
  join(table, {".experts.", ".experts.", true}, place);
}

void joinShards(TensorTable &table, const Path &place) {
  join(table, {".shard_", ".", false}, place);
}

} // namespace mlxcel
