// The texts that have been read, so that a later one computes only what is new. A node is one page
// of them. Texts share nodes up to the page in which they part.
//
//   [system] - [system] -+- [system, question A] - [reply A]*
//                        +- [system, question B]*                  * has a snapshot
//
// The tree keeps nothing for itself: the pool and the snapshot store ask it to forget when they
// are short of room.
#pragma once

#include "runtime/state/PagePool.h"
#include "runtime/state/SnapshotStore.h"

namespace mlxcel::state {

/// Stands for one position. Equal symbols from the start must mean state that may be shared.
using Symbol = uint64_t;

/// How much of a text is known, and what it takes to bring a sequence there.
struct Prefix {
  int shared = 0; // Leading symbols that some text in the tree has too.
  int length = 0; // Of those, how many can be reused.
  std::vector<PageRef> pages;
  /// Can be rewound to `length`. Null if the model needs none. Valid until the next allocation.
  const Snapshot *snapshot = nullptr;
};

class PrefixTree {
public:
  /// A pool and a store have one tree at a time.
  PrefixTree(const Plan &plan, PagePool &pool, SnapshotStore &store);
  ~PrefixTree();
  PrefixTree(const PrefixTree &) = delete;
  PrefixTree &operator=(const PrefixTree &) = delete;

  bool empty() const { return nodes.empty(); }

  /// The longest prefix that can be reused.
  Prefix find(std::span<const Symbol> text);

  /// `pages` hold the text, and from now on nobody may overwrite its part of them. `snapshot`, if
  /// there is one, can be rewound to its end.
  void insert(std::span<const Symbol> text, std::span<const PageRef> pages,
              std::unique_ptr<Snapshot> snapshot = nullptr);

private:
  struct Node;
  /// A snapshot, and where in the tree it was taken.
  struct Mark {
    Node *node;
    int length; // How far it is true of its node's text.
    std::unique_ptr<Snapshot> snapshot;
  };
  /// The least recently used first, as `nodes` are.
  using Marks = std::list<Mark>;

  struct Node {
    Node *parent = nullptr;
    int first = 0;               // The position of its first symbol.
    std::vector<Symbol> symbols; // A whole page's, unless it has no children.
    PageRef page;
    std::vector<Node *> children; // None is a prefix of another.
    std::vector<Marks::iterator> marks;
    std::list<Node>::iterator self;
  };

  Node &childFor(Node &parent, int first, std::span<const Symbol> symbols, const PageRef &page);
  void touch(Node *node);
  int worthOf(const Mark &mark) const;
  void erase(Marks::iterator mark);
  bool forgetPage();
  bool forgetSnapshot();

  const Plan &plan;
  PagePool &pool;
  SnapshotStore &store;
  Node root;
  std::list<Node> nodes;
  Marks marks;
};

} // namespace mlxcel::state
