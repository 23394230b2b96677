#include "runtime/text/tokenizer/Bpe.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"
#include "runtime/text/Utf8.h"

#include <algorithm>
#include <bit>

namespace mlxcel::text {
namespace {

constexpr size_t WindowSymbols = 256;

} // namespace

void addMerge(StringTable &merges, std::string_view merge) {
  size_t space = merge.find(' ', 1);
  if (space == std::string_view::npos)
    fail("merge {} of the tokenizer is not a pair", merges.size() / 2);
  merges.set(merges.size(), merge.substr(0, space));
  merges.set(merges.size(), merge.substr(space + 1));
}

Bpe::Bpe(BpeModel description) : model(std::move(description)) {
  for (int byte = 0; byte < 256; ++byte)
    byteTokens[byte] = model.byteFallback ? findPlain(fmt::format("<0x{:02X}>", byte)) : NoToken;
  for (char32_t code = 0; code < characterTokens.size(); ++code) {
    std::string spelling;
    appendUtf8(spelling, code);
    characterTokens[code] = findPlain(spelling);
  }

  int32_t count = model.merges.size() / 2;
  mergeSlots.resize(std::bit_ceil(static_cast<size_t>(count) * 3 / 2 + 2));
  std::string joined;
  for (int32_t rank = 0; rank < count; ++rank) {
    std::string_view left = model.merges[2 * rank], right = model.merges[2 * rank + 1];
    joined.assign(left).append(right);
    Merge merge{vocabulary().find(left), vocabulary().find(right), findPlain(joined),
                static_cast<float>(rank)};
    if (merge.left != NoToken && merge.right != NoToken && merge.id != NoToken)
      mergeSlots[slotFor(merge.left, merge.right)] = merge;
  }
  model.merges = {};
}

int32_t Bpe::findPlain(std::string_view spelling) const {
  int32_t id = vocabulary().find(spelling);
  return isControl(id) ? NoToken : id;
}

size_t Bpe::slotFor(int32_t left, int32_t right) const {
  uint64_t key = static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
  size_t mask = mergeSlots.size() - 1;
  size_t at = key * 0x9E3779B97F4A7C15 >> std::countl_zero(mask);
  while (mergeSlots[at].id != NoToken &&
         (mergeSlots[at].left != left || mergeSlots[at].right != right))
    at = (at + 1) & mask;
  return at;
}

Bpe::Merge Bpe::findMerge(int32_t left, int32_t right, Workspace &work) const {
  if (model.scores.empty())
    return mergeSlots[slotFor(left, right)];
  work.joined.assign(vocabulary().spelling(left)).append(vocabulary().spelling(right));
  int32_t id = findPlain(work.joined);
  return {left, right, id, id == NoToken ? 0 : -model.scores[id]};
}

void Bpe::splitIntoSymbols(std::string_view spelling, std::vector<int32_t> &symbols) const {
  symbols.clear();
  while (!spelling.empty()) {
    Utf8Character next = readUtf8(spelling);
    std::string_view bytes = spelling.substr(0, next.size);
    spelling.remove_prefix(next.size);
    int32_t id = next.code < characterTokens.size() ? characterTokens[next.code] : findPlain(bytes);
    if (id != NoToken)
      symbols.push_back(id);
    else if (std::ranges::all_of(bytes, [&](uint8_t byte) { return byteTokens[byte] != NoToken; }))
      for (uint8_t byte : bytes)
        symbols.push_back(byteTokens[byte]);
    else if (model.unknown != NoToken &&
             !(model.fuseUnknown && !symbols.empty() && symbols.back() == model.unknown))
      symbols.push_back(model.unknown);
  }
}

/// Leaves the result in `work.nodes`, as a list that starts at node 0.
void Bpe::mergeAll(std::span<const int32_t> symbols, Workspace &work) const {
  using Candidate = Workspace::Candidate;
  auto &nodes = work.nodes;
  auto &heap = work.heap;
  auto count = static_cast<int32_t>(symbols.size());
  auto later = [](const Candidate &a, const Candidate &b) {
    return a.rank != b.rank ? a.rank > b.rank : a.left > b.left;
  };
  auto propose = [&](int32_t left) {
    if (left < 0 || nodes[left].next == count)
      return;
    const Workspace::Node &right = nodes[nodes[left].next];
    Merge merge = findMerge(nodes[left].id, right.id, work);
    if (merge.id == NoToken)
      return;
    heap.push_back({merge.rank, left, right.next, merge.id});
    std::push_heap(heap.begin(), heap.end(), later);
  };

  nodes.resize(count);
  for (int32_t i = 0; i < count; ++i)
    nodes[i] = {symbols[i], i - 1, i + 1};
  for (int32_t i = 0; i < count; ++i)
    propose(i);
  while (!heap.empty()) {
    std::pop_heap(heap.begin(), heap.end(), later);
    Candidate best = heap.back();
    heap.pop_back();
    Workspace::Node &left = nodes[best.left];
    if (left.id == NoToken || left.next == count || nodes[left.next].next != best.end)
      continue; // One of its halves has since merged with something else.
    nodes[left.next].id = NoToken;
    left.id = best.id;
    left.next = best.end;
    if (best.end < count)
      nodes[best.end].previous = best.left;
    propose(left.previous);
    propose(best.left);
  }
}

// A row of tokens is the encoding of its text exactly when each adjacent pair is the encoding of
// its own. So a long word is merged a window at a time, starting a few tokens back: if the first of
// those comes out the same again, every pair is known to be right.
void Bpe::encode(std::string_view spelling, Workspace &work, std::vector<int32_t> &ids) const {
  if (int32_t whole = model.ignoreMerges ? findPlain(spelling) : NoToken; whole != NoToken) {
    ids.push_back(whole);
    return;
  }
  splitIntoSymbols(spelling, work.symbols);
  std::span<const int32_t> symbols = work.symbols;
  auto &tokens = work.tokens;
  tokens.clear();
  size_t window = WindowSymbols;
  for (size_t done = 0; done < symbols.size();) {
    size_t end = std::min(symbols.size(), done + window), kept, begin;
    for (size_t back = 2;; back *= 2) {
      kept = tokens.size() - std::min(back, tokens.size());
      begin = kept ? tokens[kept - 1].end : 0;
      mergeAll(symbols.subspan(begin, end - begin), work);
      if (!kept || begin + work.nodes[0].next == tokens[kept].end)
        break;
    }
    tokens.resize(kept);
    for (size_t at = 0; at < end - begin; at = work.nodes[at].next)
      tokens.push_back({work.nodes[at].id, begin + work.nodes[at].next});
    window = std::max(window, 4 * (done - begin)); // Keeps the repeated work a small share.
    done = end;
  }
  for (const Workspace::Token &token : tokens)
    ids.push_back(token.id);
}

} // namespace mlxcel::text
