#include "lib/tasks/scoring/task_scorer.hpp"

#include <trainhost/ext/data.h>

#include "base/errors.hpp"
#include "base/tensor_file.hpp"
#include "base/text.hpp"

namespace trainhost {
namespace {

/// Keeps a file from being published.
struct CutShort {};

Json prediction_line(const TaskScorer& scorer, const Batch& outputs, int64_t row) {
  const at::Tensor* mask = outputs.find("mask");
  Json line = scorer.prediction(outputs.at("predictions")[row],
                                mask != nullptr ? (*mask)[row] : at::Tensor());
  if (const at::Tensor* lines = outputs.find(TRAINHOST_LINE_COLUMN))
    line["line"] = (*lines)[row].item<int64_t>();
  if (const at::Tensor* ids = outputs.find(TRAINHOST_ID_COLUMN)) {
    const std::string_view padded = bytes_of((*ids)[row]);
    line["id"] = padded.substr(0, padded.find('\0'));
  }
  return line;
}

}  // namespace

void TaskScorer::write_predictions(const fs::path& folder, const std::string& id_column,
                                   const std::function<bool(const Viewer&)>& pass) const try {
  std::string table;
  int64_t index = 0;
  write_file_atomically(folder / "predictions.jsonl", [&](FileWriter& writer) {
    const bool is_whole = pass([&](const Batch& outputs) {
      if (outputs.find("predictions") == nullptr) {
        throw InputError(
            "do_predict: the model returns only its loss. Export it so that it returns logits too");
      }
      std::string text;
      for (int64_t row = 0; row < outputs.at("predictions").size(0); ++row) {
        Json line = prediction_line(*this, outputs, row);
        line["index"] = index++;
        text += dump_json(line) + "\n";
        add_to_table(line, id_column, table);
      }
      writer.write(text);
    });
    if (!is_whole) throw CutShort{};
  });
  if (table.empty()) {
    fs::remove(folder / "predictions.csv");
    return;
  }
  // Without a byte order mark, Excel takes UTF-8 for the local code page.
  if (std::ranges::any_of(table, [](char byte) { return (byte & 0x80) != 0; }))
    table.insert(0, byte_order_mark);
  write_file_atomically(folder / "predictions.csv", table);
} catch (const CutShort&) {  // NOLINT(bugprone-empty-catch): the pass has told its caller
}

}  // namespace trainhost
