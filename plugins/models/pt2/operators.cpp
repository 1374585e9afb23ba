#include "operators.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <trainhost/cpp/error.hpp>

#include "base/text.hpp"
#include "expression.hpp"

namespace trainhost::pt2 {
namespace {

/// Operators that start with an underscore often trust their caller to have checked sizes and
/// indices, so only those that export is known to write are let through.
bool is_allowed_private(const std::string& name) {
  static const std::vector<std::string> names = split(
      "_adaptive_avg_pool2d _adaptive_avg_pool3d _assert_async _assert_scalar _cdist_forward "
      "_conj _convolution _convolution_mode _fft_c2c _fft_c2r _fft_r2c _fused_rms_norm "
      "_linalg_check_errors _local_scalar_dense _log_softmax _native_batch_norm_legit "
      "_native_batch_norm_legit_functional _native_batch_norm_legit_no_training _pdist_forward "
      "_safe_softmax _sample_dirichlet _shape_as_tensor _softmax _standard_gamma _to_copy _unique2 "
      "_unsafe_view _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d "
      "_upsample_nearest_exact2d _upsample_nearest_exact3d _weight_norm _is_all_true _is_any_true",
      " ");
  return name.starts_with("__") || std::ranges::find(names, name) != names.end();
}

bool is_allowed(const std::string& name) {
  if (name.starts_with('_')) return is_allowed_private(name);
  // These reach files, or change the memory behind a tensor.
  static const std::set<std::string> refused{"from_file", "save",    "set",       "set_",
                                             "set_data",  "resize_", "resize_as_"};
  // These are one back end's inner kernels, or work on kinds of tensor that we do not load.
  const auto is_inner = [&](const char* part) { return name.find(part) != std::string::npos; };
  return !refused.contains(name) &&
         std::ranges::none_of(
             std::initializer_list<const char*>{"backward", "mkldnn", "cudnn", "miopen", "fbgemm",
                                                "sparse", "quantized_", "batch_norm_"},
             is_inner);
}

using c10::IValue;

int64_t whole(const IValue& value) {
  return value.isBool() ? int64_t{value.toBool()} : value.toInt();
}
double real(const IValue& value) {
  return value.isDouble() ? value.toDouble() : static_cast<double>(whole(value));
}

int64_t answer(std::optional<int64_t> result) {
  if (!result) throw Error("a size is divided by zero, or overflows");
  return *result;
}

int64_t truncate(double value) {
  constexpr double limit = 0x1p63;
  return answer(std::abs(value) < limit ? std::optional(static_cast<int64_t>(value))
                                        : std::nullopt);
}

/// Wide enough for any sum or product of two sizes.
__extension__ using Wide = __int128;

IValue narrow(Wide value) {
  const auto result = static_cast<int64_t>(value);
  return answer(result == value ? std::optional(result) : std::nullopt);
}
IValue narrow(double value) { return value; }
IValue narrow(bool value) { return value; }

/// As in Python, the result is a float if either argument is.
template <class Operation>
IValue numeric(const IValue& a, const IValue& b) {
  if (a.isDouble() || b.isDouble()) return narrow(Operation{}(real(a), real(b)));
  return narrow(Operation{}(Wide{whole(a)}, Wide{whole(b)}));
}

template <class Operation>
IValue bitwise(const IValue& a, const IValue& b) {
  const int64_t result = Operation{}(whole(a), whole(b));
  return a.isBool() && b.isBool() ? IValue(result != 0) : IValue(result);
}

IValue floor_quotient(const IValue& a, const IValue& b) {
  if (a.isDouble() || b.isDouble()) return std::floor(real(a) / real(b));
  return answer(floor_divide(whole(a), whole(b)));
}

IValue modulo(const IValue& a, const IValue& b) {
  if (a.isDouble() || b.isDouble()) return real(a) - (real(b) * std::floor(real(a) / real(b)));
  return answer(floor_remainder(whole(a), whole(b)));
}

IValue power(const IValue& a, const IValue& b) {
  const double result = std::pow(real(a), real(b));
  return a.isDouble() || b.isDouble() || whole(b) < 0 ? IValue(result) : IValue(truncate(result));
}

using Unary = IValue (*)(const IValue&);
using Binary = IValue (*)(const IValue&, const IValue&);
using Arg = const IValue&;

const std::map<std::string, Unary> unary_functions{
    {"_operator.neg", [](Arg a) { return numeric<std::minus<>>(0, a); }},
    {"_operator.pos", [](Arg a) { return a; }},
    {"math.trunc", [](Arg a) { return IValue(truncate(real(a))); }},
    {"torch.sym_int", [](Arg a) { return IValue(truncate(real(a))); }},
    {"torch.sym_float", [](Arg a) { return IValue(real(a)); }},
    {"torch.sym_not", [](Arg a) { return IValue(real(a) == 0); }},
    {"torch._sym_sqrt", [](Arg a) { return IValue(std::sqrt(real(a))); }}};

const std::map<std::string, Binary> binary_functions{
    {"_operator.add", numeric<std::plus<>>},
    {"_operator.sub", numeric<std::minus<>>},
    {"_operator.mul", numeric<std::multiplies<>>},
    {"_operator.eq", numeric<std::equal_to<>>},
    {"_operator.ne", numeric<std::not_equal_to<>>},
    {"_operator.lt", numeric<std::less<>>},
    {"_operator.le", numeric<std::less_equal<>>},
    {"_operator.gt", numeric<std::greater<>>},
    {"_operator.ge", numeric<std::greater_equal<>>},
    {"_operator.and_", bitwise<std::bit_and<>>},
    {"_operator.or_", bitwise<std::bit_or<>>},
    {"_operator.floordiv", floor_quotient},
    {"_operator.mod", modulo},
    {"_operator.pow", power},
    {"_operator.truediv", [](Arg a, Arg b) { return IValue(real(a) / real(b)); }},
    {"_operator.lshift", [](Arg a, Arg b) { return numeric<std::multiplies<>>(a, power(2, b)); }},
    {"_operator.rshift", [](Arg a, Arg b) { return floor_quotient(a, power(2, b)); }},
    {"torch.sym_max", [](Arg a, Arg b) { return real(a) < real(b) ? b : a; }},
    {"torch.sym_min", [](Arg a, Arg b) { return real(b) < real(a) ? b : a; }}};

}  // namespace

std::optional<c10::OperatorHandle> find_aten_operator(const std::string& target) {
  // The checked operators that these stand for give the same results.
  if (target == "aten._unsafe_index.Tensor") return find_aten_operator("aten.index.Tensor");
  if (target == "aten._unsafe_index_put.default")
    return find_aten_operator("aten.index_put.default");
  const std::vector<std::string> parts = split(target, ".");
  if (parts.size() != 3 || parts[0] != "aten" || !is_allowed(parts[1])) return std::nullopt;
  return c10::Dispatcher::singleton().findSchema(
      {"aten::" + parts[1], parts[2] == "default" ? "" : parts[2]});
}

ScalarFunction find_scalar_function(const std::string& target, size_t argument_count) {
  using torch::jit::Stack;
  if (argument_count == 1 && unary_functions.contains(target)) {
    return [function = unary_functions.at(target)](Stack& stack) { stack = {function(stack[0])}; };
  }
  if (argument_count == 2 && binary_functions.contains(target)) {
    return [function = binary_functions.at(target)](Stack& stack) {
      stack = {function(stack[0], stack[1])};
    };
  }
  if (argument_count == 3 && target == "torch.sym_ite") {
    return [](Stack& stack) { stack = {stack[real(stack[0]) != 0 ? 1 : 2]}; };
  }
  return {};
}

}  // namespace trainhost::pt2
