#include "tests/reference/Table.h"

#include "runtime/support/Error.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mlxcel::reference {

std::vector<double> rowErrors(const Table &got, const Table &expected) {
  if (got.width != expected.width || got.rows() != expected.rows() || !got.rows())
    fail("expected [{}, {}], found [{}, {}]", expected.rows(), expected.width, got.rows(),
         got.width);
  std::vector<double> errors;
  for (int64_t row = 0; row < got.rows(); ++row) {
    const std::span<const double> want = expected[row];
    const double mean = std::accumulate(want.begin(), want.end(), 0.0) / expected.width;
    double distance = 0, spread = 0;
    for (int64_t column = 0; column < got.width; ++column) {
      distance += std::pow(got[row][column] - want[column], 2);
      spread += std::pow(want[column] - mean, 2);
    }
    errors.push_back(!std::isfinite(distance) ? INFINITY
                     : distance == 0          ? 0
                                              : std::sqrt(distance / spread));
  }
  return errors;
}

double worstError(const Table &got, const Table &expected) {
  return std::ranges::max(rowErrors(got, expected));
}

} // namespace mlxcel::reference
