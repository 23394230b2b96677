#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace mlxcel::reference {

/// A tensor's values: one row for each token.
struct Table {
  int64_t width = 0;
  std::vector<double> values;

  Table() = default;
  Table(int64_t rows, int64_t width) : width(width), values(rows * width) {}

  int64_t rows() const { return width ? std::ssize(values) / width : 0; }
  std::span<double> operator[](int64_t row) { return {&values[row * width], size_t(width)}; }
  /// A parameter's single row stands for every row.
  std::span<const double> operator[](int64_t row) const {
    return {&values[rows() == 1 ? 0 : row * width], size_t(width)};
  }

  Table rowsFrom(int64_t first, int64_t count) const {
    Table part;
    for (int64_t row = first; row < first + count; ++row)
      part.append((*this)[row]);
    return part;
  }
  void append(std::span<const double> row) {
    width = std::ssize(row);
    values.insert(values.end(), row.begin(), row.end());
  }
  bool operator==(const Table &) const = default;
};

/// For each row, |got - expected| / |expected - mean(expected)|, as the conformance cases measure
/// error. A row that is not finite has an infinite error.
std::vector<double> rowErrors(const Table &got, const Table &expected);
double worstError(const Table &got, const Table &expected);

} // namespace mlxcel::reference
