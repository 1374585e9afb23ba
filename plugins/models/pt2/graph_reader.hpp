// Turns a graph's nodes into one flat list of steps, with numbered slots in place of names.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "program.hpp"

namespace trainhost::pt2 {

/// The member of a JSON object that has exactly one, which is how the archive writes a union.
struct Choice {
  explicit Choice(const Json& object);
  std::string tag;
  const Json& value;
};

/// Refuses a value that is not an array.
const Json::array_t& as_array(const Json& value);
/// Refuses a value that is not a whole number.
int64_t as_integer(const Json& value);

/// Throws std::invalid_argument or a JSON exception for a graph that is not well-formed.
class GraphReader {
 public:
  explicit GraphReader(Program& program) : program_(&program) {}

  Operand new_slot();

  /// Appends the graph's steps, given an operand for each of its inputs. Returns its outputs.
  std::vector<Operand> read(const Json& graph, const std::vector<Operand>& inputs,
                            const Region& region);

 private:
  using Scope = std::map<std::string, Operand>;

  Operand declare(const Json& output, Scope& scope);
  void read_call(const Json& node, std::string target, Scope& scope, const Region& region);
  void read_region(const Json& node, bool is_autocast, Scope& scope, Region region);
  void read_condition(const Json& node, Scope& scope, const Region& region);

  Program* program_;
};

}  // namespace trainhost::pt2
