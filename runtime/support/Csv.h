#pragma once

#include "runtime/support/File.h"

#include <string>
#include <vector>

namespace mlxcel {

using CsvRow = std::vector<std::string>;

/// With its line end. A cell that a spreadsheet would run as a formula gets a leading apostrophe.
std::string csvLine(const CsvRow &row);

/// A table that grows by a row at a time, from any number of processes.
class CsvFile {
public:
  /// Fails if the file is there and has other columns, or is in UTF-16 or UTF-32.
  CsvFile(const Path &path, const CsvRow &columns);

  void append(const CsvRow &row) const;

private:
  Path path;
};

} // namespace mlxcel
