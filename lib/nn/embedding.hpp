// From token ids to features.
#pragma once

#include "lib/nn/pass.hpp"

namespace trainhost::nn {

struct Embedding {
  at::Tensor tokens;
  at::Tensor positions;     ///< undefined with RoPE
  int64_t padding_id = -1;  ///< looking this token up gives its embedding no gradient
  double dropout = 0;

  void list_trainable(Trainable& list) const {
    list.add(tokens);
    list.add(positions);
  }

  [[nodiscard]] at::Tensor forward(const at::Tensor& ids, const PlainPass& pass) const {
    at::Tensor x = at::embedding(tokens, ids, padding_id);
    if (positions.defined()) x = x + positions.narrow(0, pass.past(), ids.size(1));
    return at::dropout(x, dropout, pass.training);
  }

  [[nodiscard]] Buffer tuned_forward(TunedPass& pass) const {
    const Matrix table = view(tokens);
    Buffer x(std::ssize(pass.ids), table.columns);
    for (int64_t i = 0; i < x.rows; ++i) std::copy_n(table.row(pass.ids[i]), x.columns, x.row(i));
    if (positions.defined()) {
      const Matrix places = view(positions);
      for (int64_t i = 0; i < x.rows; ++i)
        best_kernels()->add(x.row(i), places.row(pass.past() + pass.positions[i]), x.columns);
    }
    drop_in_place(x, pass);
    return x;
  }

  /// Overwrites d_x.
  void tuned_backward(Matrix d_x, TunedPass& pass) const {
    drop_in_place(d_x, pass);
    const auto scatter = [&](const at::Tensor& table, const std::vector<int64_t>& rows,
                             int64_t skipped) {
      if (!is_trainable(table)) return;
      const Matrix d_table = view(table.grad());
      for (int64_t i = 0; i < d_x.rows; ++i) {
        if (rows[i] != skipped) best_kernels()->add(d_table.row(rows[i]), d_x.row(i), d_x.columns);
      }
    };
    scatter(tokens, pass.ids, padding_id);
    scatter(positions, pass.positions, -1);
  }

 private:
  void drop_in_place(Matrix x, TunedPass& pass) const {
    const kernels::Dropout mask = pass.dropout(dropout, DropoutSite::embedding);
    if (mask.rate > 0) best_kernels()->drop(x, x, mask, {});
  }
};

}  // namespace trainhost::nn
