#include "host/loop/history.hpp"

#include <fmt/format.h>

#include "base/manifest.hpp"

namespace trainhost {

void History::append(const Json& record) {
  text_.append((size() == 0 ? "\n    " : ",\n    ") + dump_json(record));
}

void History::read(size_t first, size_t end, const OutputFile::Sink& sink) const {
  sink("[");
  std::string buffer;
  for (size_t done = first > 0 ? first + 1 : 0; done < end; done += piece) {  // past the comma
    buffer.resize(std::min(piece, end - done));
    text_.read(done, buffer);
    sink(buffer);
  }
  sink("\n  ]");
}

OutputFile History::trainer_state(const Json& state, size_t first) const {
  std::string head = dump_json(state, 2);
  head.replace(head.rfind('\n'), std::string::npos, ",\n  \"log_history\": ");
  return {"trainer_state.json", [head, first, copy = *this](const OutputFile::Sink& sink) {
            sink(head);
            copy.read(first, copy.size(), sink);
            sink("\n}\n");
          }};
}

std::vector<OutputFile> History::checkpoint_files(const Json& state, size_t most_bytes) {
  if (size() - bounds_.back() > most_bytes && size_at_checkpoint_ > bounds_.back()) {
    // Each file is over twice the next, so there are few, and a record is rewritten only a few
    // times.
    while (bounds_.size() > 1 &&
           bounds_.back() - bounds_.end()[-2] <= 2 * (size_at_checkpoint_ - bounds_.back()))
      bounds_.pop_back();
    bounds_.push_back(size_at_checkpoint_);
  }
  size_at_checkpoint_ = size();
  std::vector<OutputFile> files{trainer_state(state, bounds_.back())};
  const auto copy = bounds_.size() > 1 ? std::make_shared<const History>(*this) : nullptr;
  for (size_t i = 1; i < bounds_.size(); ++i) {
    const size_t first = bounds_[i - 1], end = bounds_[i];
    files.push_back({fmt::format("{}{}-{}.json", older_history_prefix, first, end),
                     [=](const OutputFile::Sink& sink) { copy->read(first, end, sink); }});
  }
  return files;
}

}  // namespace trainhost
