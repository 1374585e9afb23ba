#include "lib/tasks/common/named_columns.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trainhost::tasks {

NamedColumns::NamedColumns(const Request& request, const rows::PeekedSource& source)
    : request_(request), source_(source), remaining_(source.info().columns) {
  const std::vector<std::string>& all = source.info().columns;
  for (const std::string& name : request.ignored_columns) {
    std::string key = find(name);
    const int64_t position = rows::column_position(name, all.size());
    if (key.empty()) key = position < 0 ? name : all[position];
    std::erase(remaining_, key);
    ignored_.push_back(key);
  }
}

std::string NamedColumns::find(const std::string& name) const {
  if (std::ranges::count(remaining_, name) > 0) return name;
  const auto key = std::ranges::find(remaining_, to_lower(name),
                                     [](const std::string& each) { return to_lower(trim(each)); });
  return key == remaining_.end() ? "" : *key;
}

const Json& NamedColumns::example(const std::string& name) const {
  static const Json none;
  return has(name) ? source_.first_row()[find(name)] : none;
}

std::string NamedColumns::take(const std::string& name) {
  std::string key = find(name);
  if (!key.empty() && std::erase(remaining_, key) > 1)
    refuse(fmt::format("two columns are called {}. Rename one of them", quote(key)));
  return key;
}

std::string NamedColumns::require(const std::string& name, const char* setting) {
  if (!has(name)) refuse_absent(name, setting);
  return take(name);
}

std::string NamedColumns::take_target() {
  if (request_.label_columns.empty()) return take(has("labels") ? "labels" : "label");
  const std::string& name = request_.label_columns.front();
  return request_.needs_labels() ? require(name, "label_column") : take(name);
}

bool NamedColumns::expects_row_label() const {
  const Schema& trained = request_.trained;
  return !request_.label_columns.empty() || trained.columns.contains("labels") ||
         (!trained.task.empty() && trained.task != "causal_lm");
}

std::vector<std::string> NamedColumns::remaining_texts() const {
  std::vector<std::string> texts = remaining_;
  std::erase_if(texts,
                [&](const std::string& key) { return !source_.first_row()[key].is_string(); });
  return texts;
}

void NamedColumns::check_ignored() const {
  for (const std::string& key : ignored_) {
    if (!request_.is_trained && !source_.first_row().contains(key))
      refuse_absent(key, "data.ignore_columns");
  }
}

void NamedColumns::refuse(std::string_view cause) const {
  throw input_error("{}: {}", source_.first_place(), cause);
}

std::string NamedColumns::listed() const {
  const std::vector<std::string>& all = source_.info().columns;
  return all.empty() ? "none" : fmt::format("{:.300}", join(all));
}

void NamedColumns::refuse_absent(const std::string& name, const char* setting) const {
  refuse(fmt::format("{} names \"{}\", and the columns are {}{}", setting, name, listed(),
                     suggest(name, source_.info().columns)));
}

}  // namespace trainhost::tasks
