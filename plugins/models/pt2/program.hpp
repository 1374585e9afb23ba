// The JSON documents of a .pt2 archive as plain data, and what can be told from them. Nothing here
// needs LibTorch.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace trainhost::pt2 {

/// An argument or a result of a step. A slot holds a value that is known only as the graph runs.
struct Operand {
  enum class Kind : uint8_t {
    none,
    slot,
    integer,
    real,
    boolean,
    text,
    list,
    scalar_type,
    layout,
    memory_format,
    device,
    unknown  ///< a step that takes one is refused
  };
  Kind kind = Kind::none;
  int64_t number = 0;  ///< a slot, an integer, a boolean, or the archive's code for an enumeration
  double real = 0;
  std::string text{};  ///< text, or a device's type
  std::vector<Operand> items{};
};

/// What `with torch.no_grad()` and `with torch.autocast()` say around a step.
struct Region {
  struct Autocast {
    bool is_enabled = false;
    Operand dtype;
  };
  bool has_grad = true;
  std::optional<Autocast> autocast;
};

/// Subgraphs are inlined, so torch.cond needs the kinds that are no call.
struct Step {
  enum class Kind : uint8_t { call, copy, jump, jump_unless };
  Kind kind = Kind::call;
  std::string target{};  ///< "aten.add.Tensor", "_operator.mul"
  std::vector<std::pair<std::string, Operand>> inputs{};
  std::vector<Operand> outputs{};
  size_t destination = 0;  ///< of a jump; always a later step
  Region region{};
  std::string module{};  ///< the path of the nn.Module that it came from
};

/// One axis of an input: a number, or an expression of a symbol.
struct Axis {
  int64_t size = 0;  ///< in the example that was exported
  std::string expression;
};

struct Input {
  std::string name;    ///< as forward knows it
  std::string source;  ///< as guards know it: L['batch']['x']
  int64_t slot = 0;
  int64_t dtype = 0;
  std::string device;
  std::vector<Axis> axes;
};

/// A parameter, a buffer or a constant that the graph reads or writes.
struct StateUse {
  std::string name;
  int64_t slot = 0;
};

struct Range {
  int64_t min = 0;
  int64_t max = INT64_MAX;
};

struct Program {
  std::vector<Step> steps;
  int64_t slot_count = 0;
  std::vector<StateUse> state;
  std::vector<Input> inputs;
  std::vector<StateUse> results;    ///< named by their keys, where they have any
  std::vector<StateUse> mutations;  ///< new values, in a graph that was made functional
  std::map<std::string, Range> ranges;
  std::vector<std::string> guards;  ///< conditions on the inputs' sizes, in Python
  std::set<std::string> layer_norms;
  bool is_decomposed = false;  ///< lowered for inference, by run_decompositions()
};

/// Where a tensor lies in one of the archive's records.
struct TensorLayout {
  std::string record;
  bool is_parameter = false;
  bool requires_grad = false;
  int64_t dtype = 0;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  int64_t offset = 0;
  int64_t element_count = 0;
  int64_t end = 0;  ///< one past the last element of the record that it reaches

  bool operator==(const TensorLayout&) const = default;
};

/// Both throw an InputError that names `origin`. Every slot is set before it is read.
Program parse_program(std::string_view json, const std::string& origin);
std::map<std::string, TensorLayout> parse_tensor_layouts(std::string_view json,
                                                         const std::string& origin);

/// Throws the InputError for an archive that torch.export.save cannot have written.
[[noreturn]] void refuse_damaged(const std::string& origin, std::string_view cause);

using Shape = std::vector<int64_t>;

/// Why these shapes, one for each of the program's inputs, do not fit; nullopt if they do.
/// It tests the fixed axes, the dynamic ones' ranges and relations, and the export's guards.
std::optional<std::string> find_misfit(const Program& program, const std::vector<Shape>& shapes);

/// The program without dropout and stochastic depth, and with norm layers on their running
/// statistics.
Program for_evaluation(Program program);

/// What the dropout and norm layers show; `either` if there are none.
enum class RecordedMode : uint8_t { either, training, evaluation };
RecordedMode recorded_mode(const Program& program);

/// Whether a norm layer learns its running statistics from the batch.
bool updates_statistics(const Program& program);

}  // namespace trainhost::pt2
