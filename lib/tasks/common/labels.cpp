#include "lib/tasks/common/labels.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "base/text.hpp"
#include "lib/tasks/common/large_values.hpp"

namespace trainhost::tasks {
namespace {

bool is_whole(double value) { return value == std::floor(value); }

/// Whole numbers spread as thinly as prices or years are unlikely to number classes.
void refuse_if_ambiguous(std::span<const double> values, const Place& place) {
  const auto largest = std::ranges::max_element(values);
  constexpr double plainly_classes = 100;
  if (*largest < plainly_classes) return;
  const size_t distinct = std::unordered_set(values.begin(), values.end()).size();
  if (*largest < 2.0 * static_cast<double>(distinct)) return;
  throw input_error(
      "{}: the labels are whole numbers up to {} with only {} different values, so they could be "
      "quantities or classes. Set loss to mse for regression, or to cross_entropy for classes",
      place(largest - values.begin()), *largest, distinct);
}

bool are_classes(const Array& stored, std::span<const double> values, const Request& request,
                 const Place& place) {
  if (!request.trained.task.empty()) return request.trained.task == "classification";
  if (request.loss == "mse") return false;
  const bool one_each = stored.row_length() == 1;
  // Rows of probabilities, for either loss, stay as they are.
  if (request.loss == "cross_entropy") return one_each || !stored.type.is_float();
  if (!one_each) return false;
  if (!request.classes.empty()) return true;
  if (!std::ranges::all_of(values, is_whole)) return false;
  if (request.loss.empty() && request.model_labels == 0) refuse_if_ambiguous(values, place);
  return true;
}

/// Each class by its value, if all the names are numbers, as in [-1, 1]; otherwise nothing.
std::unordered_map<double, int64_t> classes_by_value(const std::vector<std::string>& names) {
  std::unordered_map<double, int64_t> classes;
  for (int64_t index = 0; const std::string& name : names) {
    const std::optional<double> value = rows::parse_number<double>(name);
    if (!value) return {};
    classes.emplace(*value, index++);
  }
  return classes;
}

int64_t known_class_count(const Request& request) {
  if (!known_classes(request).empty()) return std::ssize(known_classes(request));
  if (request.trained.num_labels > 0) return request.trained.num_labels;
  return request.model_labels == 1 ? 2 : request.model_labels;  // one logit tells two apart
}

std::vector<int64_t> number_classes(std::span<const double> values, const Request& request,
                                    const Place& place, Schema& schema) {
  schema.label_names = known_classes(request);
  const auto by_value = classes_by_value(schema.label_names);
  const int64_t known = known_class_count(request);
  const auto limit = static_cast<double>(known > 0 ? std::min(known, max_classes) : max_classes);
  std::vector<int64_t> classes;
  classes.reserve(values.size());
  for (const double value : values) {
    if (const auto named = by_value.find(value); named != by_value.end()) {
      classes.push_back(named->second);
    } else if (value == ignored_label) {
      classes.push_back(ignored_label);
    } else if (!by_value.empty()) {
      throw input_error(
          "{}: the label {} is not one of the classes {}. Correct it, or train with it in "
          "data.classes",
          place(classes.size()), value, quote(schema.label_names));
    } else if (is_whole(value) && value >= 0 && value < limit) {
      classes.push_back(static_cast<int64_t>(value));
    } else if (known > 0) {
      throw input_error(
          "{}: the label {} is out of range, as the model's classes are 0 to {}. Correct it, or "
          "train with every class listed in data.classes",
          place(classes.size()), value, known - 1);
    } else {
      throw input_error(
          "{}: the label {} is not a class number, a whole number from 0 to {}. List the classes "
          "in data.classes, as in [-1, 1]; for regression set loss to mse, or store the labels as "
          "floats",
          place(classes.size()), value, max_classes - 1);
    }
  }
  const int64_t largest = std::ranges::max(classes);
  if (largest == ignored_label && request.needs_labels()) {
    throw input_error(
        "{}: this label and all the others are {}, which means unlabelled. Use a file with labels",
        place(0), ignored_label);
  }
  schema.num_labels = known > 0 ? known : largest + 1;
  return classes;
}

/// What is left of a word without the differences that are usually slips. A single letter keeps its
/// case: "a" and "A" are two classes of handwriting.
std::string without_slips(const std::string& word) {
  std::string core = rows::folded(word);
  if (std::ranges::count_if(word, [](char byte) { return (byte & 0xC0) != 0x80; }) == 1)
    return word;
  while (core.ends_with('.')) core.pop_back();
  return core;
}

std::vector<std::string> discover_classes(const std::vector<std::string>& labels,
                                          const Place& place) {
  std::unordered_map<std::string, std::string> spellings;
  for (size_t i = 0; i < labels.size(); ++i) {
    const std::string word = rows::composed(labels[i]);
    if (rows::is_missing(word)) {
      throw input_error("{}: {}{}", place(i), rows::explain_missing(word),
                        word.empty() ? "" : "; if it is a class, set data.classes");
    }
    const auto [known, is_new] = spellings.try_emplace(without_slips(word), word);
    if (known->second != word) {
      throw input_error(
          "{}: the label {} is nearly the same as {} above it. Spell them alike, or list every "
          "class in data.classes",
          place(i), quote(word), quote(known->second));
    }
    if (std::ssize(spellings) > max_classes) {
      throw input_error("{}: there are more than {} different labels. Check label_column", place(i),
                        max_classes);
    }
  }
  std::vector<std::string> classes;
  classes.reserve(spellings.size());
  for (auto& [core, word] : spellings) classes.push_back(std::move(word));
  std::ranges::sort(classes);
  return classes;
}

}  // namespace

const std::vector<std::string>& known_classes(const Request& request) {
  const std::vector<std::string>& listed = request.classes;
  const std::vector<std::string>& trained = request.trained.label_names;
  if (listed.empty()) return trained;
  if (std::unordered_set(listed.begin(), listed.end()).size() != listed.size()) {
    throw InputError("data.classes names a class twice. Keep one of them");
  }
  if (!trained.empty() && trained != listed) {
    throw input_error(
        "data.classes differs from the classes that the model was trained on, {}. Leave it out",
        quote(trained));
  }
  return listed;
}

Array encode_labels(const Array& stored, const Request& request, const Place& place,
                    Schema& schema) {
  std::vector<double> values(stored.count());
  stored.copy_to(0, values);
  Array labels{stored.origin, float32, stored.shape};
  if (are_classes(stored, values, request, place)) {
    schema.task = "classification";
    labels.type = rows::int64;
    if (stored.row_length() == 1) labels.shape.resize(1);
    labels.own(number_classes(values, request, place, schema));
    return labels;
  }
  if (!request.classes.empty()) {
    throw input_error(
        "data.classes is set, but the labels of {} are not read as classes. Leave it out, or use "
        "one label a row and the loss cross_entropy",
        stored.origin);
  }
  if (request.loss == "bce" || request.loss == "cross_entropy") {
    const auto odd = std::ranges::find_if(values, [](double each) { return each < 0 || each > 1; });
    if (odd != values.end()) {
      throw input_error("{}: the loss {} needs targets from 0 to 1, not {}. Correct it, or use mse",
                        place(odd - values.begin()), request.loss, *odd);
    }
  }
  schema.task = "regression";
  if (needs_float64(request, schema.large_targets, stored)) {
    labels.type = float64;
    labels.own(std::move(values));
  } else {
    labels.own(std::vector<float>(values.begin(), values.end()));
  }
  return labels;
}

Array encode_labels(const Array& stored, const Request& request, Schema& schema) {
  require_rows(stored);
  require_finite(stored);
  return encode_labels(stored, request, [&](size_t at) { return stored.place(at); }, schema);
}

std::vector<int64_t> number_words(const std::vector<std::string>& labels, const Request& request,
                                  const Place& place, Schema& schema) {
  std::vector<std::string> names = known_classes(request);
  if (names.empty()) names = discover_classes(labels, place);
  if (request.model_labels > 0 && std::ssize(names) > std::max<int64_t>(request.model_labels, 2)) {
    throw input_error(
        "{} has {} classes, {}, but the model has {}. Use data and a model that match",
        request.path, names.size(), quote(names), request.model_labels);
  }
  std::unordered_map<std::string, int64_t> numbers;
  for (int64_t number = 0; const std::string& name : names)
    numbers.emplace(rows::composed(name), number++);

  std::vector<int64_t> classes;
  classes.reserve(labels.size());
  for (const std::string& label : labels) {
    const auto found = numbers.find(rows::composed(label));
    if (found == numbers.end()) {
      throw input_error("{}: {}", place(classes.size()),
                        label.empty()
                            ? rows::explain_missing(label)
                            : fmt::format("the label {} is not one of the classes {}. Correct it, "
                                          "or train with every class listed in data.classes{}",
                                          quote(label), quote(names), suggest(label, names)));
    }
    classes.push_back(found->second);
  }
  schema.task = "classification";
  schema.num_labels = std::ssize(names);
  schema.label_names = std::move(names);
  return classes;
}

std::string describe_labels(const Schema& schema) {
  if (schema.task.empty()) return "no labels";
  if (schema.task == "regression") return "numeric targets";
  return fmt::format("{} classes", schema.num_labels);
}

}  // namespace trainhost::tasks
