// A model file's "graph_checksum": of all that a checkpoint does not replace. A resumed run takes
// another export of the same module, and no other.
#pragma once

#include <ATen/core/Tensor.h>
#include <caffe2/serialize/inline_container.h>

#include <algorithm>
#include <string>

#include "base/json.hpp"
#include "base/manifest.hpp"

namespace trainhost {

class GraphChecksum {
 public:
  /// The graph of a .pt2 file, or the code and attributes of a TorchScript file.
  void add_file(const std::string& path) {
    caffe2::serialize::PyTorchStreamReader zip(path);
    std::vector<std::string> names = zip.getAllRecords();
    std::ranges::sort(names);
    for (const std::string& name : names) {
      const bool is_graph = name == "models/model.json";
      if (!is_graph && !name.ends_with(".py") && name != "data.pkl" &&
          !name.starts_with("constants"))
        continue;
      const auto [bytes, size] = zip.getRecord(name);
      const std::string_view record(static_cast<const char*>(bytes.get()), size);
      print_.extend(is_graph ? graph_alone(record) : std::string(record));
    }
  }

  /// A tensor that is neither a parameter nor a saved buffer.
  void add_constant(const at::Tensor& tensor) {
    const at::Tensor dense = tensor.detach().contiguous();
    print_.extend({static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()});
  }

  [[nodiscard]] uint32_t value() const { return print_.crc32c; }

 private:
  /// Without the notes on where in the user's source each node came from.
  static std::string graph_alone(std::string_view text) {
    const auto keeps = [](int /*depth*/, Json::parse_event_t event, const Json& parsed) {
      return event != Json::parse_event_t::key || parsed != "metadata";
    };
    return dump_json(Json::parse(text, keeps).at("graph_module").at("graph"));
  }

  Fingerprint print_;
};

}  // namespace trainhost
