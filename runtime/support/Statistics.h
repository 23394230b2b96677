#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace mlxcel {

/// Of at least one value.
inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// The median distance of the values from their median.
inline double spread(std::vector<double> values) {
  const double middle = median(values);
  for (double &value : values)
    value = std::abs(value - middle);
  return median(std::move(values));
}

} // namespace mlxcel
