// Makes a decoder's parameters under their names in transformers.
#pragma once

#include <string>
#include <trainhost/torch/model.hpp>
#include <vector>

#include "lib/nn/decoder.hpp"

namespace trainhost {

class Weights {
 public:
  /// Matrices start normal around 0 with this deviation, biases at 0 and norm gains at 1.
  explicit Weights(double deviation) : deviation_(deviation) {}

  at::Tensor embedding(const std::string& name, int64_t count, int64_t width);
  Linear linear(const std::string& name, int64_t inputs, int64_t outputs, bool has_bias);
  /// GPT-2's linear layer. `gain` scales the deviation.
  Linear conv1d(const std::string& name, int64_t inputs, int64_t outputs, double gain = 1);
  Norm layer_norm(const std::string& name, int64_t width, double epsilon);
  Norm rms_norm(const std::string& name, int64_t width, double epsilon);
  /// The output layer, which shares the token embedding's matrix if it is tied.
  Linear head(const at::Tensor& token_embedding, bool is_tied);

  /// Until this is called, the tensors hold no values and take no memory.
  void initialize() const;
  [[nodiscard]] std::vector<Weight> list() const;
  [[nodiscard]] std::string name_of(const at::Tensor& tensor) const;

 private:
  struct Entry {
    Weight weight;
    double mean, deviation;
  };

  at::Tensor add(const std::string& name, at::IntArrayRef shape, double mean, double deviation);

  double deviation_;
  double bytes_ = 0;
  std::vector<Entry> entries_;
};

}  // namespace trainhost
