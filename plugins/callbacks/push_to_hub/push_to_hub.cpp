// Uploads the final model to the Hugging Face Hub.
#include <optional>

#include "base/text.hpp"
#include "lib/pretrained/folder.hpp"
#include "plugins/callbacks/push_to_hub/model_card.hpp"
#include "plugins/callbacks/push_to_hub/repository.hpp"

namespace trainhost::hub {
namespace {

/// Only these leave the machine: no checkpoint, log or data.
std::map<std::string, fs::path> model_files(const fs::path& folder) {
  std::map<std::string, fs::path> files;
  for (const auto& [name, bytes] : read_tokenizer_files(folder)) files[name] = folder / name;
  for (const char* name : {weights_name, "config.json", generation_config_name,
                           adapter_weights_name, "adapter_config.json", "README.md"}) {
    if (fs::exists(folder / name)) files[name] = folder / name;
  }
  return files;
}

class PushToHub {
 public:
  explicit PushToHub(Host host) : host_(host) {}

  /// A wrong token or name should not wait for the end of the training.
  void on_init_end(Event& /*event*/) {
    if (host_.argument("hub_strategy").text_or("end") != "end")
      host_.info("the model is pushed at the end alone. The uploader plugin copies checkpoints");
    const std::string token_path = host_.option("token_path").text_or("");
    repository_.emplace(
        host_.argument("hub_model_id").text_or(folder_.filename()),
        host_.argument("hub_revision").text_or("main"),
        configured_endpoint(host_.option("endpoint").text_or("")),
        token_path.empty() ? find_token() : std::string(trim(read_file(token_path))));
    repository_->create(host_.argument("hub_private_repo").json() != "false");
  }

  void on_exit(Event& event) {
    const bool has_ended = event->exit_reason == TRAINHOST_EXIT_FINISHED ||
                           event->exit_reason == TRAINHOST_EXIT_STOPPED;
    if (!repository_ || !has_ended) return;
    if (!fs::exists(folder_ / "run_ending.json") || !fs::exists(weights_file(folder_)))
      return host_.warn(folder_.string() + " has no model of a finished run, so nothing is pushed");
    std::map<std::string, fs::path> files = model_files(folder_);
    const fs::path card = folder_ / ".model_card.md";
    if (files.emplace("README.md", card).second)
      write_file_atomically(card, model_card(host_, repository_->id(), folder_));
    try {
      repository_->commit(files, "End of training");
    } catch (const std::exception& error) {
      throw Error(fmt::format(
          "{}. The model is whole in {}: the same command with trainhost flush pushes it",
          error.what(), folder_.string()));
    }
    fs::remove(card);
    host_.info("pushed the model to " + repository_->url());
  }

 private:
  Host host_;
  fs::path folder_ = host_.argument("output_dir").text();
  std::optional<Repository> repository_;
};

}  // namespace
}  // namespace trainhost::hub

TRAINHOST_PLUGIN(
    trainhost::hub::PushToHub,
    {.id = "push_to_hub",
     .version = TRAINHOST_VERSION,
     .description = "Uploads the final model and a model card to the Hugging Face Hub",
     .flags = TRAINHOST_PLUGIN_FLUSHES,
     .options = {trainhost::option("endpoint", TRAINHOST_TYPE_STRING, nullptr,
                                   "The Hub to push to. Unset: HF_ENDPOINT, or the public one"),
                 trainhost::option("token_path", TRAINHOST_TYPE_STRING, nullptr,
                                   "A file with its token. Unset: the token that downloads use",
                                   TRAINHOST_OPTION_PATH)}})
