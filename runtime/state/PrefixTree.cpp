#include "runtime/state/PrefixTree.h"

#include <algorithm>

namespace mlxcel::state {
namespace {

using kernels::CacheBlock;

/// Four million tokens. It bounds a search where pages are so small that memory does not.
constexpr size_t MostNodes = 1 << 16;

int commonLength(std::span<const Symbol> one, std::span<const Symbol> other) {
  return int(std::ranges::mismatch(one, other).in1 - one.begin());
}

} // namespace

PrefixTree::PrefixTree(const Plan &plan, PagePool &pool, SnapshotStore &store)
    : plan(plan), pool(pool), store(store) {
  pool.forgetPage = [this] { return forgetPage(); };
  store.forgetSnapshot = [this] { return forgetSnapshot(); };
}

PrefixTree::~PrefixTree() {
  pool.forgetPage = nullptr;
  store.forgetSnapshot = nullptr;
}

/// Parents last, so that a text is forgotten from its end.
void PrefixTree::touch(Node *node) {
  for (; node != &root; node = node->parent)
    nodes.splice(nodes.end(), nodes, node->self);
}

Prefix PrefixTree::find(std::span<const Symbol> text) {
  Prefix best;
  Node *bestNode = &root;
  std::optional<Marks::iterator> bestMark;
  // Each with the symbols that its parent's text shares. The search goes on past the parting,
  // since a later snapshot may rewind to it.
  std::vector<std::pair<Node *, int>> open;
  open.reserve(root.children.size());
  for (Node *child : root.children)
    open.emplace_back(child, 0);
  while (!open.empty()) {
    auto [node, shared] = open.back();
    open.pop_back();
    if (shared == node->first)
      shared += commonLength(node->symbols, text.subspan(shared));
    best.shared = std::max(best.shared, shared);

    if (!store.isNeeded() && shared > best.length) {
      best.length = shared;
      bestNode = node;
    }
    for (const auto mark : node->marks)
      if (const int length = std::min(shared, mark->length);
          length > best.length && mark->snapshot->cursor.canRewind(plan, length)) {
        best.length = length;
        bestNode = node;
        bestMark = mark;
      }
    if (shared == node->first + CacheBlock || (store.isNeeded() && shared > best.length))
      for (Node *child : node->children)
        open.emplace_back(child, shared);
  }

  while (bestNode != &root && bestNode->first >= best.length)
    bestNode = bestNode->parent;
  touch(bestNode);
  for (const Node *node = bestNode; node != &root; node = node->parent)
    best.pages.push_back(node->page);
  std::ranges::reverse(best.pages);
  if (bestMark) {
    marks.splice(marks.end(), marks, *bestMark);
    best.snapshot = (*bestMark)->snapshot.get();
  }
  return best;
}

PrefixTree::Node &PrefixTree::childFor(Node &parent, int first, std::span<const Symbol> symbols,
                                       const PageRef &page) {
  const auto found = std::ranges::find_if(parent.children, [&](const Node *child) {
    return size_t(commonLength(child->symbols, symbols)) ==
           std::min(child->symbols.size(), symbols.size());
  });
  Node *node = found == parent.children.end() ? nullptr : *found;
  if (!node) {
    const auto added = nodes.insert(nodes.end(), {.parent = &parent, .first = first});
    added->self = added;
    node = parent.children.emplace_back(&*added);
  }
  if (symbols.size() > node->symbols.size()) {
    node->symbols.assign(symbols.begin(), symbols.end());
    node->page = page;
    page->published = std::max(page->published, int(symbols.size()));
  }
  return *node;
}

void PrefixTree::insert(std::span<const Symbol> text, std::span<const PageRef> pages,
                        std::unique_ptr<Snapshot> snapshot) {
  const int length = int(text.size());
  Node *node = &root;
  for (int first = 0; first < length; first += CacheBlock)
    node = &childFor(*node, first, text.subspan(first, std::min(CacheBlock, length - first)),
                     pages[first / CacheBlock]);
  touch(node);
  if (snapshot && node != &root) {
    const auto lengthOf = [](Marks::iterator mark) { return mark->length; };
    if (const auto same = std::ranges::find(node->marks, length, lengthOf);
        same != node->marks.end())
      erase(*same);
    node->marks.push_back(marks.insert(marks.end(), {node, length, std::move(snapshot)}));
  }
  while (nodes.size() > MostNodes && forgetPage()) {
  }
}

void PrefixTree::erase(Marks::iterator mark) {
  std::erase(mark->node->marks, mark);
  marks.erase(mark);
}

bool PrefixTree::forgetPage() {
  const auto oldest = std::ranges::find_if(
      nodes, [](const Node &node) { return node.children.empty() && node.page->sequences == 0; });
  if (oldest == nodes.end())
    return false;
  while (!oldest->marks.empty())
    erase(oldest->marks.back());
  std::erase(oldest->parent->children, &*oldest);
  nodes.erase(oldest);
  return true;
}

/// The tokens that would be computed again without it: those since the snapshot before it.
int PrefixTree::worthOf(const Mark &mark) const {
  int before = 0;
  for (const Node *node = mark.node; node && before == 0; node = node->parent)
    for (const auto other : node->marks)
      if (other->length < mark.length)
        before = std::max(before, other->length);
  return mark.length - before;
}

/// Of the older half, the one worth least: many short requests must not push out one long
/// conversation.
bool PrefixTree::forgetSnapshot() {
  if (marks.empty())
    return false;
  const auto older = std::next(marks.begin(), (std::ssize(marks) + 1) / 2);
  erase(std::ranges::min_element(marks.begin(), older, {},
                                 [&](const Mark &mark) { return worthOf(mark); }));
  return true;
}

} // namespace mlxcel::state
