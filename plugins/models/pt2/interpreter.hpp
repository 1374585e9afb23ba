// Runs a program's steps through LibTorch's dispatcher, so that autograd records them.
#pragma once

#include <map>
#include <string>
#include <trainhost/torch/model.hpp>
#include <vector>

#include "call.hpp"
#include "program.hpp"

namespace trainhost::pt2 {

class Interpreter {
 public:
  using State = std::map<std::string, at::Tensor>;

  /// Resolves every operator. An InputError names `origin` and all those that we cannot run.
  Interpreter(Program program, const State& state, const std::string& origin);
  // The calls point into the program.
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

  [[nodiscard]] const Program& program() const { return program_; }

  /// The first step that draws random numbers and has no switch for that, in words; "" if none.
  [[nodiscard]] std::string find_random_step() const;

  /// Takes a tensor for each of the program's inputs.
  [[nodiscard]] std::vector<NamedTensor> run(const std::vector<at::Tensor>& inputs,
                                             at::Device device) const;

 private:
  struct Instruction {
    const Step* step;
    Call call;
    std::vector<int64_t> last_uses{};  ///< slots to empty afterwards, which frees their memory
  };

  void plan_releases();
  void execute(Frame& frame) const;

  Program program_;
  std::vector<Instruction> instructions_;
  std::vector<at::Tensor> state_;    ///< one for each of program_.state
  std::vector<at::Tensor> mutated_;  ///< one for each of program_.mutations
};

}  // namespace trainhost::pt2
