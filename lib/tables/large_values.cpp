#include "lib/tables/large_values.hpp"

#include <algorithm>
#include <cmath>

namespace trainhost::tables {
namespace {

bool keeps_digits(const Request& request) {
  return request.model_scales && request.trained.format >= 2;
}

}  // namespace

void Ranges::add(std::span<const double> row) {
  if (row.size() > least_.size()) {
    least_.resize(row.size(), HUGE_VAL);
    most_.resize(row.size(), -HUGE_VAL);
  }
  for (size_t i = 0; i < row.size(); ++i) {
    least_[i] = std::min(least_[i], row[i]);
    most_[i] = std::max(most_[i], row[i]);
  }
}

bool Ranges::are_large() const {
  for (size_t i = 0; i < least_.size(); ++i) {
    const double width = most_[i] - least_[i];
    if (width > 0 && std::abs(most_[i]) > 1024 * width) return true;
  }
  return false;
}

bool needs_float64(const Request& request, std::optional<bool>& is_large,
                   const std::function<Ranges()>& measure) {
  if (!keeps_digits(request)) return false;
  if (!is_large) is_large = measure().are_large();
  return *is_large;
}

bool needs_float64(const Request& request, std::optional<bool>& is_large, const Array& values) {
  return needs_float64(request, is_large, [&] {
    Ranges ranges;
    if (values.type == float32 || values.type.bits < 32) return ranges;  // nothing to lose
    std::vector<double> row(values.row_length());
    for (size_t first = 0; first < values.count(); first += row.size()) {
      values.copy_to(first, row);
      ranges.add(row);
    }
    return ranges;
  });
}

Features::Features(const Request& request)
    : may_be_large_(keeps_digits(request) && request.trained.large_inputs.value_or(true)) {}

void Features::add(double value) {
  const auto rounded = static_cast<float>(value);
  if (!exact_.empty()) {
    exact_.push_back(value);
  } else if (may_be_large_ && rounded != value) {
    exact_.reserve(rounded_.capacity());
    exact_.assign(rounded_.begin(), rounded_.end());
    exact_.push_back(value);
  }
  rounded_.push_back(rounded);
}

Array Features::finish(int64_t rows, const Request& request, Schema& schema) {
  Array array{request.path, float64, {rows, std::ssize(rounded_) / rows}};
  if (!exact_.empty()) {
    array.own(std::move(exact_));
    if (needs_float64(request, schema.large_inputs, array)) return array;
  }
  array.type = float32;
  array.own(std::move(rounded_));
  return array;
}

}  // namespace trainhost::tables
