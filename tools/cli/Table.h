#pragma once

#include <string>
#include <vector>

namespace mlxcel {

/// Text in aligned columns.
class Table {
public:
  /// The first `textColumns` are aligned left, and the rest, which hold numbers, right.
  Table(std::vector<std::string> headings, size_t textColumns)
      : rows{std::move(headings)}, textColumns(textColumns) {}

  /// A row may end early.
  void add(std::vector<std::string> cells) { rows.push_back(std::move(cells)); }
  std::string text() const;

private:
  std::vector<std::vector<std::string>> rows;
  size_t textColumns;
};

} // namespace mlxcel
