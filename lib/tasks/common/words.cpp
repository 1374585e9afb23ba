#include "lib/tasks/common/words.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "base/text.hpp"
#include "lib/rows/spelling.hpp"

namespace trainhost::tasks {
namespace {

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
      throw InputError(fmt::format("{}: {}{}", place(i), rows::explain_missing(word),
                                   word.empty() ? "" : "; if it is a class, set data.classes"));
    }
    const auto [known, is_new] = spellings.try_emplace(without_slips(word), word);
    if (known->second != word) {
      throw InputError(
          fmt::format("{}: the label {} is nearly the same as {} above it. Spell them alike, or "
                      "list every class in data.classes",
                      place(i), quote(word), quote(known->second)));
    }
    if (std::ssize(spellings) > max_classes) {
      throw InputError(
          fmt::format("{}: there are more than {} different labels. Check label_column", place(i),
                      max_classes));
    }
  }
  std::vector<std::string> classes;
  classes.reserve(spellings.size());
  for (auto& [core, word] : spellings) classes.push_back(std::move(word));
  std::ranges::sort(classes);
  return classes;
}

}  // namespace

std::vector<int64_t> number_words(const std::vector<std::string>& labels, const Request& request,
                                  const Place& place, Schema& schema) {
  std::vector<std::string> names = known_classes(request);
  if (names.empty()) names = discover_classes(labels, place);
  if (request.model_labels > 0 && std::ssize(names) > std::max<int64_t>(request.model_labels, 2)) {
    throw InputError(
        fmt::format("{} has {} classes, {}, but the model has {}. Use data and a model that match",
                    request.path, names.size(), quote(names), request.model_labels));
  }
  std::unordered_map<std::string, int64_t> numbers;
  for (int64_t number = 0; const std::string& name : names)
    numbers.emplace(rows::composed(name), number++);

  std::vector<int64_t> classes;
  classes.reserve(labels.size());
  for (const std::string& label : labels) {
    const auto found = numbers.find(rows::composed(label));
    if (found == numbers.end()) {
      throw InputError(fmt::format(
          "{}: {}", place(classes.size()),
          label.empty() ? rows::explain_missing(label)
                        : fmt::format("the label {} is not one of the classes {}. Correct it, or "
                                      "train with every class listed in data.classes{}",
                                      quote(label), quote(names), suggest(label, names))));
    }
    classes.push_back(found->second);
  }
  schema.task = "classification";
  schema.num_labels = std::ssize(names);
  schema.label_names = std::move(names);
  return classes;
}

}  // namespace trainhost::tasks
