// The checks of what a plugin declares.
#include <dlfcn.h>
#include <fmt/format.h>
#include <torch/version.h>
#include <trainhost/ext/collective.h>
#include <trainhost/ext/data.h>
#include <trainhost/ext/fetch.h>
#include <trainhost/ext/model.h>

#include <algorithm>
#include <boost/dll/library_info.hpp>
#include <map>

#include "base/files.hpp"
#include "base/text.hpp"
#include "host/plugins/options.hpp"
#include "tools/check_plugin/checks.hpp"
#include "tools/check_plugin/mock_run.hpp"
#include "tools/heard_events.hpp"

namespace trainhost {
namespace {

using Entry = decltype(&trainhost_plugin_entry);
constexpr const char* entry_name = "trainhost_plugin_entry";

/// Null unless the library is loaded and has an entry.
Entry entry_of(const PluginUnderTest& tested) {
  void* handle = ::dlopen(tested.request.library.c_str(), RTLD_NOW | RTLD_NOLOAD);
  return handle == nullptr ? nullptr : reinterpret_cast<Entry>(::dlsym(handle, entry_name));
}

/// Returns whether the plugin has the table, and throws if that is short or lacks a function.
template <class Table, class... Functions>
bool has_table(const Library& library, const char* id, uint32_t least_size, const char* names,
               Functions Table::*... required) {
  try {
    const Table* table = library.extension<Table>(id, least_size);
    if (table != nullptr && ((table->*required == nullptr) || ...)) {
      throw FatalFailure(fmt::format("its table {} must have {}", id, names));
    }
    return table != nullptr;
  } catch (const InputError& error) {
    throw FatalFailure(error.what());
  }
}

/// For each kind in `provides`, whether the plugin has the table that serves it.
std::map<std::string, bool> kinds_served(const Library& library) {
  using Data = trainhost_data_ext;
  using Optimizer = trainhost_optimizer_ext;
  using Collective = trainhost_collective_ext;
  const bool is_model =
      has_table(library, TRAINHOST_EXT_MODEL, TRAINHOST_SIZE_THROUGH(trainhost_model_ext, build),
                "torch_version, cxx_library and build", &trainhost_model_ext::torch_version,
                &trainhost_model_ext::cxx_library, &trainhost_model_ext::build);
  return {
      {"report_to", !heard_events(library).empty()},
      {"model", is_model},
      {"model_file", is_model},
      {"data", has_table(library, TRAINHOST_EXT_DATA, TRAINHOST_SIZE_THROUGH(Data, describe),
                         "open, size and read", &Data::open, &Data::size, &Data::read)},
      {"optimizer",
       has_table(library, TRAINHOST_EXT_OPTIMIZER, TRAINHOST_SIZE_THROUGH(Optimizer, after_save),
                 "setup and step", &Optimizer::setup, &Optimizer::step)},
      {"fetch",
       has_table(library, TRAINHOST_EXT_FETCH, TRAINHOST_SIZE_THROUGH(trainhost_fetch_ext, fetch),
                 "fetch", &trainhost_fetch_ext::fetch)},
      {"collective",
       has_table(library, TRAINHOST_EXT_COLLECTIVE, TRAINHOST_SIZE_THROUGH(Collective, abort),
                 "every function but progress", &Collective::join, &Collective::start_sum,
                 &Collective::wait, &Collective::broadcast, &Collective::all_gather,
                 &Collective::abort)},
  };
}

void check_declaration(trainhost_option option) {
  if (*option.help == '\0') throw Error(fmt::format("the option {} has no help", option.name));
  if (option.choices != nullptr && option.type != TRAINHOST_TYPE_STRING) {
    throw Error(fmt::format("the option {} has choices, which only text can", option.name));
  }
  option.flags &= ~uint32_t{TRAINHOST_OPTION_REQUIRED};
  try {
    resolve_options({&option, 1}, Json::object(), "a default does not fit");
  } catch (const InputError& error) {
    throw FatalFailure(error.what());
  }
}

}  // namespace

void check_exports(const PluginUnderTest& tested) {
  try {
    (void)tested.library();
  } catch (const FatalFailure&) {
    if (entry_of(tested) == nullptr) throw;  // otherwise the fault is for `versions` to name
  }
  std::vector<std::string> others = boost::dll::library_info(tested.request.library).symbols();
  std::erase_if(others, [](const std::string& name) {
    // _init and _fini come from older linkers. A name with @ is another library's, and
    // AddressSanitizer adds one beside each exported variable.
    return name == entry_name || name == "_init" || name == "_fini" ||
           name.starts_with("__odr_asan") || name.find('@') != std::string::npos;
  });
  if (others.empty()) return;
  throw Error(fmt::format(
      "it also exports {}{}, which another library's symbols can replace. Make it static, or link "
      "with trainhost_add_plugin or pkg-config's plugin_ldflags",
      others.front(), others.size() > 1 ? fmt::format(" and {} more", others.size() - 1) : ""));
}

void check_versions(const PluginUnderTest& tested) {
  const trainhost_plugin& plugin = tested.library().plugin;
  if (plugin.required_host_minor > plugin.abi_minor) {
    throw Error("required_host_minor is above the abi_minor that it was built against");
  }
  const Entry entry = entry_of(tested);
  const trainhost_plugin* later = entry(TRAINHOST_ABI_MAJOR, TRAINHOST_ABI_MINOR + 1);
  if (later == nullptr || later->abi_major != TRAINHOST_ABI_MAJOR) {
    throw Error("its entry turns away a host of a later minor version, which must be served");
  }
  if (entry(TRAINHOST_ABI_MAJOR + 1, 0) == nullptr) {
    throw Error("its entry must return a descriptor even for another major version");
  }
}

void check_extensions(const PluginUnderTest& tested) {
  const Library& library = tested.library();
  for (const char* unknown : {"", "example.unknown/1", TRAINHOST_EXT_STATE "0"}) {
    if (library.plugin.get_extension != nullptr && library.plugin.get_extension(unknown)) {
      throw FatalFailure(fmt::format("get_extension must return NULL for the id \"{}\"", unknown));
    }
  }
  has_table(library, TRAINHOST_EXT_STATE, TRAINHOST_SIZE_THROUGH(trainhost_state_ext, load),
            "save and load", &trainhost_state_ext::save, &trainhost_state_ext::load);

  std::map<std::string, bool> served = kinds_served(library);
  if (const auto* model = library.extension<trainhost_model_ext>(TRAINHOST_EXT_MODEL, 0);
      model != nullptr && std::string_view(model->torch_version) != TORCH_VERSION) {
    throw Error(fmt::format("it was built for LibTorch {}, and this host has {}",
                            model->torch_version, TORCH_VERSION));
  }
  for (const std::string& entry : split(library.plugin.provides, " ")) {
    const size_t colon = entry.find(':');
    if (entry.starts_with("extension:") || entry.starts_with("interface:"))
      served[entry.substr(0, colon)] = library.extension<void>(&entry[colon + 1], 0) != nullptr;
    if (colon == std::string::npos || !served[entry.substr(0, colon)]) {
      throw Error(
          fmt::format("it provides \"{}\", but has no table for such a KIND:PATTERN", entry));
    }
  }
  if (std::ranges::none_of(served, [](const auto& kind) { return kind.second; })) {
    throw Error("it has no handler and no table. In C++, check the spelling of the on_ functions");
  }
}

void check_options(const PluginUnderTest& tested) {
  if (!tested.request.data_file.empty() && skip_unless_reader(tested.library()) != nullptr) {
    throw InputError("--data is for plugins that read data");
  }
  for (const trainhost_option& option : tested.library().options) check_declaration(option);
  MockRun run(tested, "out");
  if (trainhost_test_create(run.get()) != TRAINHOST_OK) {
    throw FatalFailure(
        fmt::format("{}. If it needs a setting, use --set or --argument", run->error));
  }
  trainhost_test_end(run.get(), TRAINHOST_EXIT_FINISHED);
  run.throw_if_failed();
  for (const fs::path& folder : {fs::current_path(), fs::path(environment("HOME"))}) {
    if (fs::is_empty(folder)) continue;
    throw Error(fmt::format("create made {}. Leave files until init_end, as --dry_run needs",
                            fs::directory_iterator(folder)->path().filename().string()));
  }
}

}  // namespace trainhost
