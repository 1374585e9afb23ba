// The .wandb file that `wandb sync` uploads: protobuf records in LevelDB's log format.
#pragma once

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>

#include "base/wording.hpp"
#include "lib/tracking/protobuf.hpp"
#include "lib/tracking/sender.hpp"
#include "lib/tracking/spool.hpp"
#include "plugins/callbacks/wandb/artifact.hpp"
#include "plugins/callbacks/wandb/media_file.hpp"

namespace trainhost::wandb {

inline constexpr std::string_view file_header{":W&B\xe1\xbe\0", 7};
inline constexpr size_t block_bytes = 32768;
inline constexpr size_t chunk_header_bytes = 7;
/// Beside the .wandb file: the State that a later attempt continues.
inline constexpr const char* state_file_name = "trainhost.json";
inline constexpr int state_format = 1;

/// The fields of W&B's Record message.
enum class Field : uint32_t {
  history = 2,
  summary = 3,
  config = 5,
  files = 6,
  artifact = 8,
  metric = 12,
  run = 17,
  exit = 18,
  final = 20
};

/// Bytes to go at `offset` in the file. A record is cut into chunks that stay within blocks.
class Chunks {
 public:
  explicit Chunks(uint64_t offset) : offset_(offset), bytes_(offset == 0 ? file_header : "") {}

  void add(Field field, const Protobuf& message) {
    enum Type : char { whole = 1, first = 2, middle = 3, last = 4 };
    Protobuf record;
    std::string_view rest = record.message(static_cast<uint32_t>(field), message).bytes();
    for (bool starts = true; !rest.empty(); starts = false) {
      if (room() < chunk_header_bytes) bytes_.append(room(), '\0');
      const auto length = static_cast<uint16_t>(std::min(rest.size(), room() - chunk_header_bytes));
      const bool ends = length == rest.size();
      std::string checked(1, starts ? (ends ? whole : first) : (ends ? last : middle));
      checked += rest.substr(0, length);
      append(static_cast<uint32_t>(
          crc32_z(0, reinterpret_cast<const Bytef*>(checked.data()), checked.size())));
      append(length);
      bytes_ += checked;
      rest.remove_prefix(length);
    }
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  [[nodiscard]] size_t room() const {
    return block_bytes - (offset_ + bytes_.size()) % block_bytes;
  }
  void append(auto number) { bytes_.append(reinterpret_cast<const char*>(&number), sizeof number); }

  uint64_t offset_;
  std::string bytes_;
};

/// An object's members as the repeated {key, value_json} of history, summary and config.
inline Protobuf items(const Json& object, bool bare_nan = true) {
  Protobuf message;
  for (const auto& [key, value] : object.items()) {
    message.message(1, Protobuf().text(1, key).text(
                           16, bare_nan ? dump_with_bare_nan(value) : dump_json(value)));
  }
  return message;
}

/// Ties a key to the x axis, or declares the axis itself.
inline Protobuf metric_message(const std::string& key) {
  Protobuf options = Protobuf().integer(3, 1);  // defined
  Protobuf message = Protobuf().text(1, key);
  if (key != x_axis) {
    options.integer(1, 1);  // step_sync
    message.text(4, x_axis);
  }
  return message.message(6, options);
}

inline uint64_t bytes_in(const fs::path& folder) {
  uint64_t bytes = 0;
  std::error_code missing;
  for (const auto& entry : fs::recursive_directory_iterator(folder, missing)) {
    if (entry.is_regular_file()) bytes += entry.file_size();
  }
  return bytes;
}

/// `run` is as for OnlineSender, and also has "offline_dir".
class OfflineSender : public Sender {
  struct State {
    std::string folder;  ///< its name only
    uint64_t size = 0;   ///< of the file, without the records that end it
    History history;
    NLOHMANN_DEFINE_TYPE_INTRUSIVE(State, folder, size, history)
  };

 public:
  OfflineSender(Json run, SenderContext context)
      : run_(std::move(run)),
        id_(run_.at("id")),
        root_(run_.at("offline_dir").get<std::string>()),
        context_(std::move(context)) {}

  [[nodiscard]] std::string address() const override { return "offline"; }
  [[nodiscard]] size_t max_batch_values() const override { return 20000; }
  [[nodiscard]] bool uploads_in_own_thread() const override { return false; }

  // A resumed attempt continues the earlier file, so that one sync uploads the run. Once that file
  // has been synced, it starts a second one.
  Json open() override {
    State state = find_earlier_attempt();
    History& history = state.history;
    const int64_t records_before = run_.at("records_before");
    const bool continues = state.size > 0 && !fs::exists(log_file(state).concat(".synced"));
    if (!continues) {
      std::chrono::sys_seconds time{std::chrono::seconds(started_ms() / 1000)};
      do {
        state.folder = fmt::format("offline-run-{:%Y%m%d_%H%M%S}-{}", time++, id_);
      } while (fs::exists(root_ / state.folder / state_file_name));
      state.size = 0;
      history.charted.clear();
      fs::create_directories(root_ / state.folder / "files");
    }
    history.next_row = std::max(history.next_row, records_before);
    history.earlier_runtime = history.runtime;

    Chunks chunks(state.size);
    if (continues) {
      chunks.add(Field::config, items(run_.at("config"), false));
    } else {
      chunks.add(Field::run, run_message());
      chunks.add(Field::metric, metric_message(x_axis));
    }
    remove_partial_writes(root_ / state.folder / state_file_name);
    write(state, chunks);
    context_.log(TRAINHOST_LEVEL_INFO, "logging offline to " + short_path(root_ / state.folder));
    return state;
  }

  void send_metrics(std::span<const Record> records, Json& saved) override {
    State state = saved;
    const History::Additions added = state.history.add(records, started_ms());
    Chunks chunks(state.size);
    for (const Record& record : records) {
      if (record.kind != Record::Kind::media) continue;
      const MediaFile file(record);
      const fs::path path = root_ / state.folder / "files" / file.path;
      fs::create_directories(path.parent_path());
      write_file_atomically(path, file.bytes);
      chunks.add(Field::files, Protobuf().message(1, Protobuf().text(1, file.path)));
    }
    for (const std::string& key : added.charted) chunks.add(Field::metric, metric_message(key));
    for (const Json& row : added.rows) {
      chunks.add(Field::history, items(row).message(2, Protobuf().integer(1, row.at("_step"))));
    }
    chunks.add(Field::summary, items(added.summary));
    write(state, chunks);
    saved = state;
  }

  void send_media(const Record& record, Json& saved) override { send_metrics({&record, 1}, saved); }

  void send_files(const Record& record, const fs::path& folder, Json& saved) override {
    State state = saved;
    const fs::path all = root_ / state.folder / "artifacts";
    const fs::path kept = all / fmt::format("{}-{}", record.name, record.time_ms);
    // The .wandb file already names the older artifacts, so here the newer one is skipped.
    if (record.name != final_model_name && !fs::exists(kept) &&
        bytes_in(all) + bytes_in(folder) > context_.max_waiting_file_bytes) {
      return context_.log(
          TRAINHOST_LEVEL_WARNING,
          fmt::format("skipping {}: the offline run's artifacts would pass max_backlog_gb",
                      record.name));
    }
    link_files(list_files(folder, /*recursive=*/true), kept);
    Chunks chunks(state.size);
    chunks.add(Field::artifact,
               artifact_message({run_, record, state.history, kept, context_.stop}));
    write(state, chunks);
    saved = state;
  }

  void send_exit(const Record& record, Json& saved) override {
    State state = saved;
    state.history.advance_clock(record.time_ms, started_ms());
    Chunks chunks(state.size);
    chunks.add(Field::exit,
               Protobuf().integer(1, record.exit_code).integer(2, state.history.runtime));
    chunks.add(Field::final, {});
    write(state, chunks, /*ends_file=*/true);
    // In older clients, plain `wandb sync` overwrites the rows that the server has.
    context_.log(TRAINHOST_LEVEL_INFO, "upload this run with: wandb beta sync " +
                                           shell_word((root_ / state.folder).string()));
  }

 private:
  [[nodiscard]] int64_t started_ms() const { return run_.at("started_ms"); }
  [[nodiscard]] fs::path log_file(const State& state) const {
    return root_ / state.folder / fmt::format("run-{}.wandb", id_);
  }

  [[nodiscard]] State find_earlier_attempt() const {
    State newest;
    std::error_code missing;
    for (const auto& entry : fs::directory_iterator(root_, missing)) {
      const State place{.folder = entry.path().filename()};
      const fs::path state_file = entry.path() / state_file_name;
      if (place.folder <= newest.folder || !fs::is_directory(entry, missing) ||
          !fs::exists(log_file(place), missing) || !fs::exists(state_file, missing)) {
        continue;
      }
      const Json saved = read_json_file(state_file);
      if (saved.at("format") != state_format) continue;
      newest = saved;
      newest.folder = place.folder;
      if (fs::file_size(log_file(place)) < newest.size) newest.size = 0;
    }
    return newest;
  }

  /// Truncates what a failed try or an earlier exit wrote, so that it is safe to repeat.
  void write(State& state, const Chunks& chunks, bool ends_file = false) const {
    const fs::path path = log_file(state);
    if (state.size > 0 && !fs::exists(path)) {
      throw RejectedError(fmt::format("{} has been removed", path.string()));
    }
    FileWriter file(path, FileWriter::Mode::append);
    fs::resize_file(path, state.size);
    file.write(chunks.bytes());
    file.finish();
    if (!ends_file) state.size += chunks.bytes().size();
    Json saved = state;
    saved["format"] = state_format;
    write_file_atomically(path.parent_path() / state_file_name, dump_json(saved));
  }

  [[nodiscard]] Protobuf run_message() const {
    Json config = run_.at("config");
    config["_wandb"] = Json::object();  // without it, sync drops the x axis
    Protobuf message = Protobuf().message(4, items(config, false));
    for (const auto& [field, key] : {std::pair{1, "id"},
                                     {2, "entity"},
                                     {3, "project"},
                                     {6, "group"},
                                     {7, "job_type"},
                                     {8, "name"},
                                     {9, "notes"},
                                     {13, "host"}}) {
      if (run_.contains(key)) message.text(field, run_.at(key).get<std::string>());
    }
    for (const Json& tag : run_.at("tags")) message.text(10, tag.get<std::string>());
    return message.message(17, Protobuf().integer(1, started_ms() / 1000))
        .message(19, Protobuf().text(5, client_version));
  }

  [[nodiscard]] Protobuf artifact_message(const Artifact& artifact) const {
    Protobuf manifest = Protobuf().integer(1, 1).text(2, storage_policy);
    manifest.message(3, Protobuf().text(1, "storageLayout").text(2, R"("V2")"));
    for (const Artifact::File& file : artifact.files) {
      manifest.message(4, Protobuf()
                              .text(1, file.name)
                              .text(2, file.md5)
                              .integer(4, file.size)
                              .text(6, (artifact.folder / file.name).string())
                              .integer(8, 1));  // skip_cache
    }
    Protobuf message;
    message.text(1, id_).text(2, run_.at("project").get<std::string>());
    message.text(3, run_.value("entity", "")).text(4, artifact_type).text(5, artifact.name);
    message.text(6, artifact.digest).text(8, artifact.metadata);
    for (const std::string& alias : artifact.aliases) message.text(11, alias);
    return message.message(12, manifest)
        .integer(14, 1)  // finalize
        .text(15, artifact.client_id)
        .text(16, artifact.sequence_client_id);
  }

  Json run_;
  std::string id_;
  fs::path root_;
  SenderContext context_;
};

}  // namespace trainhost::wandb
