// The loss of a model that returns logits: what the run file's "loss" key and the labels ask for.
#pragma once

#include <ATen/ATen.h>
#include <c10/util/StringUtil.h>

#include <string>

#include "model.hpp"
#include "survey.hpp"

namespace trainhost {

enum class Loss : uint8_t { cross_entropy, mse, bce };

inline const char* loss_name(Loss loss) {
  if (loss == Loss::cross_entropy) return "cross_entropy";
  return loss == Loss::mse ? "mse" : "bce";
}

/// The "loss" key, or else the one in a saved model's config.json; "" if there is neither.
inline std::string named_loss(const Host& host) {
  if (const Value key = host.argument("loss"); key.is_set()) return key.text();
  const Value saved = host.model_config()["loss"];
  for (const Loss loss : {Loss::cross_entropy, Loss::mse, Loss::bce}) {
    if (saved.type() == TRAINHOST_TYPE_STRING && saved.text() == loss_name(loss))
      return saved.text();
  }
  return "";
}

/// What a Model needs for task, count_targets and forward, given its logits. Make it in build.
///
///   cross_entropy  class numbers, with the classes on the logits' last axis or else on their
///                  second; or float probabilities shaped like the logits
///   mse            a number for each output
///   bce            a number from 0 to 1 for each logit
///
/// Labels of -100 are left out if they are class numbers, or the reader pads with them. Labels that
/// repeat input_ids are a language model's, so each position is scored against the next label.
class Objective {
 public:
  /// Without a named loss, integer labels mean cross_entropy and floats mean mse.
  Objective(const Host& host, const ModelContext& context) {
    const Batch sample = labelled_sample(context);
    const at::Tensor* labels = sample.find("labels");
    const bool is_numeric =
        labels != nullptr ? labels->is_floating_point()
                          : host.model_config()["data_schema"]["task"].text_or("") == "regression";
    std::string name = named_loss(host);
    if (name.empty()) name = is_numeric ? "mse" : "cross_entropy";
    if (name != "cross_entropy") loss_ = name == "mse" ? Loss::mse : Loss::bce;

    for (const Split& split : context.splits)
      are_labels_padded_ |= declared_number(split, "label_padding") == ignored_label;
    if (const Value saved = host.model_config()["class_axis"]; saved.is_set())
      class_axis_ = saved.integer() == 1 ? 1 : -1;

    const Value smoothing = host.argument("label_smoothing_factor");
    if (loss_ != Loss::cross_entropy && smoothing.is_set() && smoothing.number() > 0) {
      throw InputError(
          "label_smoothing_factor works only with the loss cross_entropy, and this "
          "run's is " +
          name + ". Remove it");
    }
    task_ = loss_ == Loss::mse ? Task::regression : Task::classification;
    if (labels == nullptr || loss_ != Loss::cross_entropy) return;
    if (is_numeric) task_ = Task::other;  // probabilities have no accuracy
    if (repeats_input_ids(sample)) task_ = Task::causal_lm;
  }

  [[nodiscard]] Loss loss() const { return loss_; }
  [[nodiscard]] Task task() const { return task_; }

  /// Refuses, with the file and row, labels that a model with so many classes cannot learn.
  /// count_targets then does the same for any that lie beyond what survey() reads.
  void check_labels(const ModelContext& context, int64_t classes) {
    classes_ = classes;
    if (loss_ == Loss::mse) return;
    for (const Split& split : context.splits) {
      const int64_t declared = declared_label_count(split);
      if (loss_ == Loss::cross_entropy && declared > 0 && declared <= classes) continue;
      survey(split, [&](const Batch& batch, int64_t first_row) {
        if (const at::Tensor* labels = batch.find("labels")) check(*labels, &split, first_row);
      });
      if (loss_ == Loss::cross_entropy && declared > classes) {
        throw InputError(c10::str(split.path, " has ", declared, " classes, and the model has ",
                                  classes, " outputs. Give it one output for each class"));
      }
    }
  }

  [[nodiscard]] int64_t count_targets(const Batch& batch) const {
    const at::Tensor* column = batch.find("labels");
    if (column == nullptr) return batch.rows();
    if (loss_ != Loss::mse && classes_ > 0) check(*column, nullptr, 0);
    if (loss_ != Loss::cross_entropy && are_labels_padded_)
      return column->ne(ignored_label).sum().item<int64_t>();
    if (loss_ == Loss::mse) return column->numel();
    if (column->is_floating_point()) {
      return loss_ == Loss::bce ? column->numel() : column->numel() / column->size(-1);
    }
    const at::Tensor labels = task_ == Task::causal_lm ? column->slice(1, 1) : *column;
    return labels.to(at::kLong).ne(ignored_label).sum().item<int64_t>();
  }

  /// Learns from a labelled batch which axis has the classes. False if its sizes allow both.
  bool settle_class_axis(const at::Tensor& logits, const Batch& batch) {
    const at::Tensor* labels = batch.find("labels");
    if (class_axis_ != 0 || !has_class_axis(logits, labels)) return true;
    if (labels == nullptr) return false;
    const bool fits_second = has_classes_last(logits.movedim(1, -1), *labels);
    if (fits_second && has_classes_last(logits, *labels)) return false;
    class_axis_ = fits_second ? 1 : -1;
    return true;
  }
  /// If so, save "class_axis": 1 in config.json: rows without labels cannot show it.
  [[nodiscard]] bool has_classes_second() const { return class_axis_ == 1; }

  /// The logits as the loss and the metrics read them: with the classes on the last axis.
  [[nodiscard]] at::Tensor arrange(const at::Tensor& logits, const Batch& batch) const {
    const at::Tensor* labels = batch.find("labels");
    if (!has_class_axis(logits, labels)) return logits;
    const bool is_last = class_axis_ != 0 ? class_axis_ == -1
                                          : labels == nullptr || has_classes_last(logits, *labels);
    return is_last ? logits : logits.movedim(1, -1);
  }

  /// Whether arranged logits have the shape that these labels need.
  [[nodiscard]] bool fits(const at::Tensor& logits, const at::Tensor& labels) const {
    if (logits.dim() == 0 || logits.size(0) != labels.size(0)) return false;
    if (loss_ != Loss::cross_entropy) return logits.squeeze().sizes() == labels.squeeze().sizes();
    if (logits.dim() == 1) return false;
    if (labels.is_floating_point()) return logits.sizes() == labels.sizes();
    return logits.size(-1) > 0 &&
           logits.select(-1, 0).squeeze().sizes() == labels.squeeze().sizes();
  }

  /// The loss, if the batch has labels, and the predictions.
  [[nodiscard]] Output score(const at::Tensor& logits, const Batch& batch, const Pass& pass) const {
    Output output{.predictions = arrange(logits, batch)};
    if (const at::Tensor* labels = batch.find("labels")) {
      if (!fits(output.predictions, *labels)) refuse_shapes(logits, *labels);
      output.loss_sum = loss_sum(output.predictions.to(at::kFloat), *labels, pass.label_smoothing);
    }
    return output;
  }

 private:
  /// Whether there is more than one axis that the classes could be on.
  [[nodiscard]] bool has_class_axis(const at::Tensor& logits, const at::Tensor* labels) const {
    return loss_ == Loss::cross_entropy && logits.dim() >= 3 &&
           (labels == nullptr || logits.dim() == labels->dim() + 1);
  }

  static bool has_classes_last(const at::Tensor& logits, const at::Tensor& labels) {
    return logits.sizes().slice(0, labels.dim()) == labels.sizes();
  }

  static bool repeats_input_ids(const Batch& batch) {
    const at::Tensor* ids = batch.find("input_ids");
    const at::Tensor& labels = batch.at("labels");
    if (ids == nullptr || labels.is_floating_point()) return false;
    if (labels.dim() != 2 || labels.sizes() != ids->sizes()) return false;
    return labels.eq(*ids).logical_or(labels.eq(ignored_label)).all().item<bool>();
  }

  [[noreturn]] void refuse_shapes(const at::Tensor& logits, const at::Tensor& labels) const {
    const char* need = "one output for each label. Change the model's last layer, or the loss";
    if (loss_ == Loss::cross_entropy) {
      need = labels.is_floating_point()
                 ? "class numbers, or a probability for each logit, and these labels are floats. "
                   "For numbers, set loss to mse"
                 : "a logit for each class of each label. For one output a row, set loss to bce "
                   "or mse";
    }
    throw InputError(c10::str("the model's output has the shape ", logits.sizes(),
                              " and the labels have ", labels.sizes(), "; ", loss_name(loss_),
                              " needs ", need));
  }

  [[nodiscard]] at::Tensor loss_sum(const at::Tensor& logits, const at::Tensor& labels,
                                    double smoothing) const {
    constexpr int64_t sum = at::Reduction::Sum;
    if (loss_ == Loss::cross_entropy) {
      const at::Tensor rows = logits.reshape({-1, logits.size(-1)});
      at::Tensor targets = labels.to(labels.is_floating_point() ? at::kFloat : at::kLong);
      if (task_ == Task::causal_lm) targets = at::constant_pad_nd(targets, {-1, 1}, ignored_label);
      targets = labels.is_floating_point() ? targets.reshape_as(rows) : targets.reshape({-1});
      return at::cross_entropy_loss(rows, targets, {}, sum, ignored_label, smoothing);
    }
    const at::Tensor targets = labels.to(at::kFloat).reshape_as(logits);
    if (loss_ == Loss::mse && !are_labels_padded_) return at::mse_loss(logits, targets, sum);
    const at::Tensor counted = targets.ne(ignored_label).to(at::kFloat);
    if (loss_ == Loss::mse) return at::mse_loss(logits * counted, targets * counted, sum);
    return at::binary_cross_entropy_with_logits(logits, targets * counted, counted, {}, sum);
  }

  void check(const at::Tensor& column, const Split* split, int64_t first_row) const {
    const bool is_float = column.is_floating_point();
    const bool is_class = loss_ == Loss::cross_entropy && !is_float;
    const at::Tensor labels = column.to(is_float ? at::kFloat : at::kLong);
    at::Tensor allowed = labels.ge(0).logical_and(labels.le(is_class ? classes_ - 1 : 1));
    if (!is_float || (are_labels_padded_ && loss_ == Loss::bce))
      allowed.logical_or_(labels.eq(ignored_label));
    if (allowed.all().item<bool>()) return;

    const auto at = allowed.flatten().to(at::kByte).argmin().item<int64_t>();
    const int64_t row = first_row + at / (labels.numel() / labels.size(0));
    const std::string place = split == nullptr ? "a row of the data" : describe_row(*split, row);
    const std::string label =
        c10::str(place, " has the label ", labels.flatten()[at].item<double>());
    if (!is_class) {
      throw InputError(c10::str(label, ", and ", loss_name(loss_), " needs one from 0 to 1. ",
                                "Correct the label, or choose another loss"));
    }
    throw InputError(
        c10::str(label, ", and the model's outputs stand for the classes 0 to ", classes_ - 1, ". ",
                 classes_ == 1 ? "For a single output, set loss to bce or mse"
                               : "Correct the label, or give the model one output for each class"));
  }

  Loss loss_ = Loss::cross_entropy;
  Task task_ = Task::other;
  int64_t classes_ = 0;     ///< 0 until check_labels
  int64_t class_axis_ = 0;  ///< 1 or -1, once it is known
  bool are_labels_padded_ = false;
};

}  // namespace trainhost
