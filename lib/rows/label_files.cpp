#include "lib/rows/label_files.hpp"

#include <algorithm>
#include <cctype>

#include "base/errors.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "lib/rows/spelling.hpp"

namespace trainhost::rows {
namespace {

/// Where `word` last stands in `name` with no letter on either side, or npos.
size_t find_word(const std::string& name, std::string_view word) {
  const auto is_letter = [&](size_t at) {
    return at < name.size() && std::isalpha(static_cast<unsigned char>(name[at])) != 0;
  };
  size_t at = name.rfind(word);
  while (at != std::string::npos && (is_letter(at - 1) || is_letter(at + word.size()))) {
    at = at == 0 ? std::string::npos : name.rfind(word, at - 1);
  }
  return at;
}

std::string without_gz(const std::string& name) {
  return name.ends_with(".gz") ? name.substr(0, name.size() - 3) : name;
}

}  // namespace

std::vector<trainhost_option> label_file_options(const trainhost_option& other) {
  const auto file = [](const char* name, const char* help) {
    return option(name, TRAINHOST_TYPE_STRING, nullptr, help, TRAINHOST_OPTION_PATH);
  };
  return {file("train_labels", "The labels of train_file. Unset: found by name"),
          file("validation_labels", "The labels of validation_file. Unset: found by name"),
          file("test_labels", "The labels of test_file. Unset: found by name, if there are any"),
          other};
}

std::vector<std::string> label_file_names(const std::string& name) {
  std::string inputs = without_gz(to_lower(name));
  if (const size_t at = inputs.rfind("idx"); at != std::string::npos) {
    // The digit in an IDX file's name is its number of axes.
    if (std::isdigit(static_cast<unsigned char>(inputs[at + 3])) != 0) inputs[at + 3] = '1';
  }
  std::vector<std::string> names;
  for (const std::string_view word : {"images", "inputs", "features", "x", "data"}) {
    const size_t at = find_word(inputs, word);
    if (at == std::string::npos) continue;
    for (const char* replacement : {"labels", "y", "targets"}) {
      names.push_back(std::string(inputs).replace(at, word.size(), replacement));
    }
    if (word == "x") std::swap(names[0], names[1]);
    break;
  }
  const fs::path path(inputs);
  for (const char* suffix : {"_labels", "-labels", ".labels"}) {
    names.push_back(path.stem().string() + suffix + path.extension().string());
  }
  return names;
}

std::optional<fs::path> find_label_file(Host host, const trainhost_data_request& request,
                                        std::string_view other_advice) {
  for (const std::string each : {"train", "validation", "test"}) {
    if (host.option((each + "_labels").c_str()).is_set() &&
        !host.argument((each + "_file").c_str()).is_set()) {
      throw input_error("data.{0}_labels is set, and {0}_file is not. Set both", each);
    }
  }
  const std::string split = request.split;
  const std::string option_name = split + "_labels";
  if (const Value named = host.option(option_name.c_str()); named.is_set())
    return expand_home(named.text());

  const fs::path inputs = fs::absolute(request.path);
  const std::vector<std::string> names = label_file_names(inputs.filename());
  std::vector<std::string> found;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(inputs.parent_path(), unreadable)) {
    const std::string name = entry.path().filename();
    if (std::ranges::count(names, without_gz(to_lower(name))) > 0) found.push_back(name);
  }
  std::ranges::sort(found);
  // A file and the archive that it was unpacked from are the same labels.
  const auto copies = std::ranges::unique(found, {}, without_gz);
  found.erase(copies.begin(), copies.end());

  if (found.size() == 1) return inputs.parent_path() / found[0];
  if (found.size() > 1) {
    throw input_error("{}: its labels could be any of {}. Name one in data.{}", request.path,
                      quote(found), option_name);
  }
  if (split == "test") return std::nullopt;
  throw input_error("{}: there is no label file beside it, such as {}. Name one in data.{}{}",
                    request.path, quote(names[0]), option_name, other_advice);
}

}  // namespace trainhost::rows
