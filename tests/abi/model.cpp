// One linear layer, built from the frozen torch/model.hpp. It overrides every function of Model,
// and logs what the host gives it.
#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <trainhost/torch/model.hpp>

static_assert(trainhost::model_interface_revision == 1, "this is not the frozen header");

namespace {

using trainhost::Batch;
using trainhost::Pass;
using trainhost::Task;

class Linear final : public trainhost::Model {
 public:
  Linear(trainhost::Host host, Task task, int64_t inputs, int64_t outputs)
      : host_(host),
        task_(task),
        weight_(at::zeros({outputs, inputs}).requires_grad_()),
        bias_(at::zeros({outputs}).requires_grad_()) {}

  [[nodiscard]] Task task() const override { return task_; }
  [[nodiscard]] std::vector<trainhost::Weight> parameters() override {
    return {{"weight", weight_, true, {"tied_weight"}}, {"bias", bias_, false}};
  }
  [[nodiscard]] std::vector<trainhost::Weight> buffers() override {
    return {{"rows_trained", rows_trained_}};
  }
  [[nodiscard]] std::string config() const override { return R"({"model_type": "frozen_model"})"; }

  [[nodiscard]] int64_t count_targets(const Batch& batch) const override {
    return targets(batch).ne(trainhost::ignored_label).sum().item<int64_t>();
  }

  [[nodiscard]] trainhost::Output forward(const Batch& batch, const Pass& pass) override {
    if (pass.training) rows_trained_.add_(batch.rows());
    const at::Tensor inputs = task_ == Task::causal_lm
                                  ? at::one_hot(batch.at("input_ids"), weight_.size(1))
                                  : batch.at("inputs");
    const at::Tensor outputs = at::linear(inputs.to(at::kFloat), weight_, bias_);
    const at::Tensor loss =
        task_ == Task::regression
            ? at::mse_loss(outputs, targets(batch), at::Reduction::Sum)
            : at::cross_entropy_loss(outputs.flatten(0, -2), targets(batch).flatten(), {},
                                     at::Reduction::Sum, trainhost::ignored_label,
                                     pass.label_smoothing);
    return {loss, pass.wants_predictions ? outputs : at::Tensor()};
  }

  [[nodiscard]] std::optional<double> accumulate_gradients(
      const Batch& batch, const Pass& pass, double scale,
      const std::function<void(const at::Tensor&)>& done) override {
    host_.info("accumulate_gradients");
    const c10::AutoGradMode with_autograd(true);
    const at::Tensor loss = forward(batch, pass).loss_sum;
    (loss * scale).backward();
    done(bias_);
    done(weight_);
    return loss.item<double>();
  }

  void moved_to(at::Device device) override { host_.info("moved_to " + device.str()); }

  [[nodiscard]] bool enable_gradient_checkpointing() override {
    host_.info("enable_gradient_checkpointing");
    return true;
  }

  [[nodiscard]] std::optional<std::string> own_name(const std::string& stored) const override {
    if (stored == "unused" || stored == "tied_weight") return std::nullopt;
    return stored.starts_with("old.") ? stored.substr(4) : stored;
  }

 private:
  [[nodiscard]] at::Tensor targets(const Batch& batch) const {
    const at::Tensor& labels = batch.at("labels");
    if (task_ != Task::causal_lm) return labels;
    return at::constant_pad_nd(labels, {-1, 1}, trainhost::ignored_label);
  }

  trainhost::Host host_;
  Task task_;
  at::Tensor weight_;
  at::Tensor bias_;
  at::Tensor rows_trained_ = at::zeros({});
};

struct Plugin {
  trainhost::Host host;

  [[nodiscard]] std::unique_ptr<trainhost::Model> build(
      const trainhost::ModelContext& context) const {
    host.info(c10::str("type ", context.type, ", path \"", context.path, "\", config of ",
                       context.config.size(), " bytes, loads_weights ", context.loads_weights));
    for (const trainhost::Split& split : context.splits) {
      const Batch two = split.read(std::vector<int64_t>{0, 1});
      host.info(c10::str(split.name, " split: ", split.size, " rows in ", split.path, ", labels ",
                         two.at("labels").sizes(), ", schema ", split.schema));
    }
    return std::make_unique<Linear>(host, static_cast<Task>(host.option("task").integer()),
                                    host.option("inputs").integer(),
                                    host.option("outputs").integer());
  }

  static const void* extension(std::string_view id) {
    return trainhost::model_extension<Plugin>(id);
  }
};

}  // namespace

TRAINHOST_PLUGIN(Plugin, {.id = "frozen_model",
                          .provides = "model:frozen_model",
                          .options = {
                              trainhost::option("task", TRAINHOST_TYPE_INT, "1", "A Task's number"),
                              trainhost::option("inputs", TRAINHOST_TYPE_INT, "5", "Width in"),
                              trainhost::option("outputs", TRAINHOST_TYPE_INT, "3", "Width out"),
                          }})
