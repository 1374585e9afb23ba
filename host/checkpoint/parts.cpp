#include "host/checkpoint/parts.hpp"

#include "host/ranks/shared_file.hpp"
#include "host/ranks/transfers.hpp"

namespace trainhost {
namespace {

std::string rank_prefix(int rank) { return fmt::format("rank{}/", rank); }

size_t total_bytes(const std::vector<TensorPart>& tensors) {
  size_t bytes = 0;
  for (const TensorPart& each : tensors) bytes += each.tensor.nbytes();
  return bytes;
}

}  // namespace

void CheckpointWriter::add_rank_tensors(std::string file_name, std::vector<NamedTensor> own) {
  std::vector<NamedTensor> all;
  for (int rank = 0; const auto& tensors : all_gather(world, std::move(own))) {
    for (const auto& [name, tensor] : tensors) all.push_back({rank_prefix(rank) + name, tensor});
    ++rank;
  }
  files.push_back(tensor_output(std::move(file_name), std::move(all)));
}

void CheckpointWriter::add_tensors(const std::string& file_name,
                                   const std::vector<TensorPart>& parts, bool is_sharded) {
  if (is_sharded) {
    files.push_back(write_shared_tensors(world, run_folder, file_name, parts));
  } else if (world.is_main()) {
    files.push_back(tensor_output(file_name, as_tensors(parts), copies));
  }
}

std::vector<NamedTensor> CheckpointReader::rank_tensors(const std::string& file_name,
                                                        int rank) const {
  const std::string prefix = rank_prefix(rank);
  const TensorFile file(folder / file_name);
  std::vector<NamedTensor> own;
  for (const StoredTensor& stored : file.tensors()) {
    if (stored.name.starts_with(prefix))
      own.push_back({stored.name.substr(prefix.size()), to_tensor(stored)});
  }
  return own;
}

/// The model is the one that is evaluated. Trained weights that differ from it lie beside it.
SavedPart model_part(Network& network, const ModelFiles& files) {
  static constexpr const char* trained_name = "trained_weights.safetensors";
  EvaluationWeights& second = network.evaluation_weights;
  const auto save = [&](CheckpointWriter& writer) {
    network.broadcast_buffers(writer.world);
    if (!writer.world.is_main() && !files.is_exported_by_all()) return;
    std::ranges::move(files.export_files(writer.run_folder, true, writer.copies),
                      std::back_inserter(writer.files));
    if (second.empty()) return;
    writer.add_tensors(trained_name, second.trained(), files.is_exported_by_all());
    writer.resume["evaluation_weights"] = {{"format", 1}, {"owner", second.owner}};
  };
  const auto restore = [&](const CheckpointReader& reader) {
    second.forget();
    files.load(reader.folder);
    if (!reader.resume.contains("evaluation_weights")) return;
    if (reader.resume["evaluation_weights"].at("format") != 1)
      throw InputError(
          "the checkpoint's evaluation weights are of a newer release. Upgrade trainhost");
    second.owner = reader.resume["evaluation_weights"].at("owner");
    const TensorFile file(reader.folder / trained_name);
    for (const StoredTensor& stored : file.tensors()) {
      const Parameter& parameter = network.parameter(stored.name);
      network.loans.lend_weights(parameter, false);
      second.of(parameter);
      network.loans.take_back();
      file.copy_to(stored, parameter.held);
    }
  };
  const auto bytes = [&] {
    return total_bytes(files.saved_parts(false)) + total_bytes(second.trained());
  };
  return {"the model", save, restore, bytes, true};
}

SavedPart optimizer_part(const Optimizer& optimizer, const Network& network, const Setting& key) {
  static constexpr const char* file_name = "optimizer.safetensors";
  const auto save = [&](CheckpointWriter& writer) {
    writer.add_tensors(file_name, optimizer.state(), network.shards.divides(Sharding::optimizer));
    // Without these two, Trainer resumes with a new optimizer and says nothing. torch.load reads
    // the text as a reference to a global ("c"), refuses it, and quotes its name.
    for (const char* name : {"optimizer.pt", "scheduler.pt"})
      writer.files.push_back(
          OutputFile::of_text(name, "ctrainhost\nonly_trainhost_can_resume_this_checkpoint\n"));
  };
  // The first values of the states that the resumed checkpoint lacks, for a rollback to it.
  const auto initial = std::make_shared<std::map<std::string, at::Tensor>>();
  const auto restore = [&, initial](const CheckpointReader& reader) {
    const TensorFile file(reader.folder / file_name);
    std::map<std::string, const StoredTensor*> saved;
    for (const StoredTensor& stored : file.tensors()) saved[stored.name] = &stored;
    for (const TensorPart& part : optimizer.state()) {
      const std::string& name = part.name;
      const at::Tensor& tensor = part.tensor;
      const auto is_frozen_owner = [&](const Parameter* each) {
        return !each->tensor.requires_grad() && name.starts_with(each->name + ".");
      };
      if (saved.contains(name)) {
        file.copy_to(*saved[name], part);
      } else if (initial->contains(name)) {
        tensor.copy_(initial->at(name));
      } else if (std::ranges::any_of(network.trainable(), is_frozen_owner)) {
        // A plugin that may thaw parameters can join a run at a resume.
        (*initial)[name] = tensor.any().item<bool>() ? tensor.clone() : tensor.new_zeros({});
      } else {
        key.refuse("now needs the state {}, which {} lacks. Put its kwargs back as they were", name,
                   reader.folder.string());
      }
    }
  };
  return {"the optimizer", save, restore, [&] { return total_bytes(optimizer.state()); }, true};
}

SavedPart groups_part(ParameterGroups& groups) {
  const auto save = [&](CheckpointWriter& writer) {
    if (const Json saved = groups.save(); !saved.is_null())
      writer.resume["parameter_groups"] = saved;
  };
  return {"the parameter groups", save, [&](const CheckpointReader& reader) {
            groups.restore(reader.resume.value("parameter_groups", Json()));
          }};
}

SavedPart schedule_part(Schedule& schedule) {
  return {"the schedule",
          [&](CheckpointWriter& writer) { writer.resume["schedule"] = schedule.save(); },
          [&](const CheckpointReader& reader) { schedule.restore(reader.resume.at("schedule")); }};
}

/// Each state is stored as "<instance>/<plugin id>/<format version>".
SavedPart plugins_part(PluginSet& plugins) {
  static constexpr const char* file_name = "plugin_state.safetensors";
  const auto save = [&](CheckpointWriter& writer) {
    std::vector<NamedTensor> tensors;
    for (const auto& [name, state] : plugins.save_states()) {
      tensors.push_back({fmt::format("{}/{}/{}", name, state.plugin_id, state.version),
                         to_tensor({"", "U8", {std::ssize(state.bytes)}, state.bytes})});
    }
    writer.add_rank_tensors(file_name, std::move(tensors));
  };
  const auto restore = [&](const CheckpointReader& reader) {
    SavedStates states;
    for (const int rank : {0, plugins.state().rank}) {  // a new rank starts from rank 0's
      for (const auto& [stored_name, bytes] : reader.rank_tensors(file_name, rank)) {
        const fs::path name = stored_name;
        states[name.parent_path().parent_path()] = {
            name.parent_path().filename(), static_cast<uint32_t>(std::stoul(name.filename())),
            std::string(bytes_of(bytes))};
      }
    }
    plugins.load_states(states);
  };
  return {"the plugins", save, restore};
}

SavedPart random_part(const Device& device, int64_t seed, int rank) {
  static constexpr const char* file_name = "rng_state.safetensors";
  const auto restore = [&device, seed, rank](const CheckpointReader& reader) {
    const std::vector<NamedTensor> states = reader.rank_tensors(file_name, rank);
    // A new rank must not repeat the draws of the run's first steps.
    if (states.empty()) at::manual_seed(seed + rank + (reader.step << 20));
    device.set_random_state(states);
  };
  return {
      "the random state",
      [&](CheckpointWriter& writer) { writer.add_rank_tensors(file_name, device.random_state()); },
      restore};
}

}  // namespace trainhost
