#include "plugins/callbacks/uploader/index.hpp"

#include <algorithm>
#include <functional>

#include "base/errors.hpp"
#include "base/files.hpp"

namespace trainhost::uploader {
namespace {

constexpr int document_format = 1;

/// Returns `read(json)`. A missing or mistyped field throws an InputError that names `origin`.
template <class Read>
auto read_document(std::string_view text, const std::string& origin, Read read) {
  const Json json = parse_json(text, origin);
  try {
    if (json.at("format") != document_format) {
      throw InputError(origin +
                       " has a format that this version of trainhost does not know. Use "
                       "the version that wrote it, or a later one");
    }
    return read(json);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    throw InputError(origin + " is not as trainhost writes it:" +
                     std::string(cause.substr(cause.find(']') + 1)));
  }
}

/// Json::get would take any double, even one that no integer can hold.
int64_t whole_number(const Json& value) {
  return static_cast<int64_t>(value.get_ref<const Json::number_unsigned_t&>());
}

void check_plain_name(const std::string& name, const std::string& origin) {
  if (!stays_inside_folder(name) || name.find('/') != std::string::npos) {
    throw input_error("{} names {:?}, which is not in its folder", origin, name);
  }
}

// These names decide what is deleted, so they are held to the layout that we write.
FileNames checked_files(const std::string& folder, const Json& files, const std::string& origin) {
  check_plain_name(folder, origin);
  if (!folder.starts_with("checkpoint-")) {
    throw input_error("{} lists {:?}, which is no checkpoint", origin, folder);
  }
  auto names = files.get<FileNames>();
  for (const std::string& name : names) check_plain_name(name, origin);
  return names;
}

}  // namespace

Index Index::parse(std::string_view text, const std::string& origin) {
  return read_document(text, origin, [&](const Json& json) {
    Index index{json.at("run_id")};
    for (const Json& each : json.at("checkpoints").get_ref<const Json::array_t&>()) {
      const std::string name = each.at("name");
      index.entries.push_back(
          {name, whole_number(each.at("global_step")), each.at("keep"), each.at("manifest_sha256"),
           checked_files(name, each.at("files"), origin), whole_number(each.at("branched_at"))});
    }
    if (!index.points_to(json.at("latest"))) {
      throw InputError(origin + R"( was edited: "latest" must be the last of its "checkpoints")");
    }
    return index;
  });
}

std::string Index::text() const {
  const Json json = {{"format", document_format},
                     {"run_id", run_id},
                     {"latest", entries.back().name},
                     {"global_step", entries.back().global_step},
                     {"checkpoints", entries}};
  return dump_json(json, 2) + "\n";
}

const Index::Entry* Index::find(const std::string& name) const {
  const auto found = std::ranges::find(entries, name, &Entry::name);
  return found == entries.end() ? nullptr : &*found;
}

std::vector<Index::Entry> Index::add(const Entry& entry, int64_t limit) {
  const auto is_same_step = [&](const Entry& each) {
    return each.global_step == entry.global_step;
  };
  const auto same_step = std::ranges::find_if(entries, is_same_step);
  if (same_step != entries.end() && same_step->place() > entry.place()) return {};

  std::vector<Entry> dropped;
  const auto drop_if = [&](auto is_dropped) {
    const auto tail = std::ranges::stable_partition(entries, std::not_fn(is_dropped));
    dropped.insert(dropped.end(), tail.begin(), tail.end());
    entries.erase(tail.begin(), tail.end());
  };
  drop_if(is_same_step);
  entries.insert(std::ranges::upper_bound(entries, entry.place(), {}, &Entry::place), entry);

  FileNames surplus;
  int64_t counted = 0;
  for (auto each = entries.rbegin(); limit > 0 && each != entries.rend(); ++each) {
    if (!each->keep && ++counted > limit) surplus.insert(each->name);
  }
  drop_if([&](const Entry& each) { return surplus.contains(each.name); });
  return dropped;
}

Unfinished Unfinished::parse(std::string_view text, const std::string& origin) {
  return read_document(text, origin, [&](const Json& json) {
    Unfinished unfinished{json.at("run_id")};
    for (const auto& [name, files] : json.at("folders").get_ref<const Json::object_t&>()) {
      unfinished.folders[name] = checked_files(name, files, origin);
    }
    return unfinished;
  });
}

std::string Unfinished::text() const {
  return dump_json({{"format", document_format}, {"run_id", run_id}, {"folders", folders}}, 2) +
         "\n";
}

}  // namespace trainhost::uploader
