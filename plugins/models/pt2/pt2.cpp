// Trains a model that was saved with torch.export.save.
#include "archive.hpp"
#include "base/errors.hpp"
#include "feed.hpp"
#include "interpreter.hpp"
#include "lib/nn/model_plugin.hpp"
#include "lib/own_model/columns.hpp"
#include "lib/own_model/model_file.hpp"
#include "lib/own_model/training_mode.hpp"
#include "lib/tasks/loss/splits.hpp"

namespace trainhost::pt2 {
namespace {

/// The graph for one mode, and the way from a batch to its inputs.
struct Graph {
  Graph(Program program, const Interpreter::State& state, const std::string& path,
        const Batch& sample, const Value& columns)
      : interpreter(std::move(program), state, path),
        feed(interpreter.program(), path, sample, columns) {}

  Interpreter interpreter;
  Feed feed;
};

/// Training may return more, such as an auxiliary head's logits.
bool returns_the_same(const Program& training, const Program& evaluation) {
  const auto ends = std::ranges::mismatch(training.results, evaluation.results, {}, &StateUse::name,
                                          &StateUse::name);
  return ends.in2 == evaluation.results.end();
}

class ExportedModel final : public FileModel {
 public:
  ExportedModel(Host host, const ModelContext& context)
      : FileModel(host, context, "pt2"), archive_(read_archive(path_)) {
    training_.emplace(archive_.program, archive_.tensors, path_, first_row_, chosen_columns_);
    training_->feed.columns().report(host, first_row_);
    if (trains_ && recorded_mode(archive_.program) == RecordedMode::evaluation) {
      host.warn(path_ + recorded_in_evaluation_mode);
    }
    if (trains_ && archive_.program.is_decomposed) {
      host.warn(path_ + " went through run_decompositions(), which forgets where no_grad " +
                "and detach stop gradients. If the model uses either, export it without that call");
    }
    add_graph(path_);
    if (const Value file = option_or_saved(host, "eval_file", "eval_name_or_path"); file.is_set()) {
      config_["eval_name_or_path"] = fs::absolute(file.text()).string();
      load_evaluation(host, file.text());
      add_graph(file.text());
    } else {
      evaluation_.emplace(for_evaluation(archive_.program), archive_.tensors, path_, first_row_,
                          chosen_columns_);
      if (evaluates_) refuse_random_evaluation();
    }
    for (const at::Tensor& constant : archive_.constants) add_constant(constant);
    for (const Split& split : context.splits) {
      (split.name == "train" ? training_ : evaluation_)->feed.check_batch_sizes(host, split);
    }
    const Feed& feed = evaluation_->feed;
    try_on_data(host, context,
                {.model_name = path_,
                 .takes_labels = feed.columns().reads("labels"),
                 .rows = fewest_rows(),
                 .needs_equal_lengths = feed.has_fixed_length()});
    if (trains_) check_batch_of_one(host, first_split(context));
  }

  [[nodiscard]] std::vector<Weight> parameters() override {
    return as_weights(archive_.parameters, archive_.program.layer_norms);
  }
  [[nodiscard]] std::vector<Weight> buffers() override { return as_weights(archive_.buffers); }

  void moved_to(at::Device device) override {
    device_ = device;
    FileModel::moved_to(device);
  }

 private:
  [[nodiscard]] std::vector<NamedTensor> run(const Batch& batch, bool training) override {
    const Graph& graph = training ? *training_ : *evaluation_;
    return graph.interpreter.run(graph.feed.inputs(batch), device_);
  }

  /// A second export of the same module, run on the weights of the first.
  void load_evaluation(const Host& host, const std::string& path) {
    Archive other = read_archive(path);
    for (const auto* list : {&other.parameters, &other.buffers}) {
      for (const auto& [name, tensor] : *list) {
        const auto own = archive_.tensors.find(name);
        if (own == archive_.tensors.end() || own->second.sizes() != tensor.sizes()) {
          throw input_error(
              "{} has a weight {} that {} lacks in that shape. Export both from the same module",
              path, name, path_);
        }
        other.tensors[name] = own->second;
      }
    }
    std::ranges::copy(other.constants, std::back_inserter(archive_.constants));
    if (!returns_the_same(archive_.program, other.program)) {
      throw input_error(
          "{} returns other things than {}. In evaluation, return the same values as in training, "
          "or the first of them",
          path, path_);
    }
    if (updates_statistics(other.program)) {
      throw InputError(path +
                       " has batch norm in training mode; call model.eval() and export it again");
    }
    if (recorded_mode(other.program) == RecordedMode::training) {
      host.warn(path +
                " has dropout on. Unless you mean that, call model.eval() and export it again");
    }
    evaluation_.emplace(std::move(other.program), other.tensors, path, first_row_, chosen_columns_);
  }

  void refuse_random_evaluation() const {
    const std::string step = evaluation_->interpreter.find_random_step();
    if (step.empty()) return;
    throw input_error(
        "{} draws random numbers ({}), and does not show whether it would after model.eval(). "
        R"(Export it once more in that mode, and set "model": {{"eval_file": "eval.pt2"}})",
        path_, step);
  }

  /// The smallest batch that the graph takes, though not 1 if that can be avoided: a batch of one
  /// hides which axis holds the rows.
  [[nodiscard]] int64_t fewest_rows() const {
    if (evaluation_->feed.misfit_of_rows(2).empty()) return 2;
    return evaluation_->interpreter.program().inputs.front().axes.front().size;
  }

  /// Batch norm fails on a single row only in training, so that pass is tried on copies.
  void check_batch_of_one(const Host& host, const Split& split) const {
    const auto is_batch_norm = [](const Step& step) {
      return step.target.find("batch_norm") != std::string::npos;
    };
    if (std::ranges::count(batch_sizes(host, split), 1) == 0) return;
    if (std::ranges::none_of(archive_.program.steps, is_batch_norm)) return;
    Interpreter::State copies = archive_.tensors;
    for (auto& [name, tensor] : copies) {
      if (!tensor.requires_grad()) tensor = tensor.clone();
    }
    const c10::NoGradGuard no_grad;
    try {
      const Interpreter trial(archive_.program, copies, path_);
      std::ignore = trial.run(training_->feed.inputs(first_row_), at::kCPU);
    } catch (const Error& error) {
      throw input_error(
          "{} cannot train on the batch of 1 row that {} ends with: {}. Set dataloader_drop_last, "
          "or another per_device_train_batch_size",
          path_, split.path, error.what());
    }
  }

  Archive archive_;
  std::optional<Graph> training_;
  std::optional<Graph> evaluation_;
  at::Device device_ = at::kCPU;
};

}  // namespace
}  // namespace trainhost::pt2

TRAINHOST_PLUGIN(trainhost::ModelPlugin<trainhost::pt2::ExportedModel>,
                 {.id = "pt2",
                  .version = TRAINHOST_VERSION,
                  .description = "Any PyTorch model, saved with torch.export.save",
                  .provides = "model_file:*.pt2 model:pt2",
                  .options = {
                      trainhost::columns_option,
                      trainhost::option("eval_file", TRAINHOST_TYPE_STRING, nullptr,
                                        "The same module exported after model.eval(), for one "
                                        "whose own code tests self.training",
                                        TRAINHOST_OPTION_PATH),
                  }})
