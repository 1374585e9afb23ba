#include "plugins/sources/hub/datasets.hpp"

#include "base/text.hpp"
#include "plugins/sources/hub/remote.hpp"
#include "plugins/sources/hub/splits.hpp"

namespace trainhost::hub {
namespace {

class Dataset final : public Datasets {
 public:
  Dataset(const Host& host, const Request& request) : name_(request.name), folder_(name_) {
    std::vector<std::string> paths;
    if (fs::is_regular_file(name_)) {
      folder_.clear();
      splits_["train"] = {name_};
      return;
    }
    if (fs::is_directory(name_)) {
      for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder_)) {
        if (entry.is_regular_file()) paths.push_back(entry.path().lexically_relative(folder_));
      }
      splits_ = request.is_one_split ? Splits{{"train", files_of_one_split(name_, paths)}}
                                     : find_image_splits(paths);
      if (!splits_.empty()) return;
    } else {
      paths = list_on_hub(host);
    }
    const bool has_card = std::ranges::count(paths, "README.md") > 0;
    const std::string card =
        has_card ? decode_text(read_file(fetch("README.md")), name_ + "/README.md") : "";
    splits_ = find_splits(name_, std::move(paths), card, request.config);
  }

  [[nodiscard]] std::vector<std::string> split_names() const override {
    std::vector<std::string> names;
    for (const auto& [name, files] : splits_) names.push_back(name);
    return names;
  }

  [[nodiscard]] std::vector<fs::path> files_of(const std::string& split) override {
    std::vector<fs::path> files;
    for (const std::string& path : splits_.at(split)) files.push_back(fetch(path));
    return files;
  }

 private:
  std::vector<std::string> list_on_hub(const Host& host) {
    const RepositoryCache& cache = cache_.emplace(cache_root(host), name_, "datasets");
    commit_ = cache.commit_of("main").value_or("");
    const bool has_copy = !commit_.empty() && fs::exists(cache.listing(commit_));
    try {
      if (!is_offline()) {
        const auto [commit, paths] =
            remote_.emplace(host, name_, find_token(), has_copy, true).describe_dataset();
        if (!fs::exists(cache.listing(commit)))
          write_with_folders(cache.listing(commit), dump_json(paths));
        cache.set_commit("main", commit_ = commit);
      }
    } catch (const UnreachableError& error) {
      if (!has_copy)
        throw input_error(
            "\"{}\" is no path that exists, and the Hub cannot be reached: {}. Check the spelling "
            "and the network",
            name_, error.what());
      host.warn(fmt::format("{}; using the cached copy of {}", error.what(), name_));
      remote_.reset();
    }
    if (!remote_ && !has_copy) refuse_offline(name_);
    folder_ = cache.snapshot(commit_);
    return read_json_file(cache.listing(commit_));
  }

  [[noreturn]] void refuse_offline(const std::string& what) const {
    throw input_error(
        "\"{}\" is neither a path that exists nor in the cache {}, and the Hub is offline. Check "
        "the spelling, the network and HF_HUB_OFFLINE",
        what, cache_->root().string());
  }

  fs::path fetch(const std::string& path) {
    if (cache_ && !fs::exists(folder_ / path)) {
      if (!remote_) refuse_offline(name_ + "/" + path);
      remote_->store(remote_->look_up(commit_, path), commit_, *cache_);
    }
    return folder_ / path;
  }

  std::string name_;
  fs::path folder_;
  Splits splits_;
  // For one on the Hub.
  std::optional<RepositoryCache> cache_;
  std::optional<Remote> remote_;
  std::string commit_;
};

}  // namespace

std::unique_ptr<Datasets> open_dataset(const Host& host, const Datasets::Request& request) {
  return std::make_unique<Dataset>(host, request);
}

}  // namespace trainhost::hub
