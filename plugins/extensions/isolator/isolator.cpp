// Runs callbacks in processes of their own, behind proxies with the same ABI.
#include <fmt/format.h>

#include <trainhost/cpp/error.hpp>

#include "base/errors.hpp"
#include "base/install_paths.hpp"
#include "proxy.hpp"

namespace trainhost::isolation {
namespace {

/// Python may import gigabytes from a network file system.
constexpr double seconds_to_load = 600;

std::vector<std::string> command_for(const std::string& reference, bool is_python) {
  if (!is_python) return {install_prefix() / "libexec/trainhost-runner", reference};
  const std::string chosen = environment("TRAINHOST_PYTHON");
  return {chosen.empty() ? "python3" : expand_home(chosen),
          install_prefix() / "share/trainhost/python/trainhost_callback/__main__.py",
          bundled_plugins_dir() / "child/libtrainhost_child.so", reference};
}

class Library final : public IsolatedLibrary {
 public:
  Library(std::string reference, bool is_python)
      : reference_(std::move(reference)), is_python_(is_python), spare_(launch(description_)) {
    trainhost_plugin& plugin = description_.plugin;
    plugin.destroy = ProcessProxy::destroy;
    callbacks_.struct_size = description_.callbacks_size;
    if (callbacks_.struct_size != 0) plugin.callbacks = &callbacks_;
    const trainhost_handler handler = ProcessProxy::handle;
    for (uint32_t event = 0; event < TRAINHOST_EVENT_COUNT; ++event) {
      if ((description_.events >> event & 1) == 0) continue;
      std::memcpy(reinterpret_cast<char*>(&callbacks_) + handler_offset(event),
                  static_cast<const void*>(&handler), sizeof handler);
    }
    if (description_.saves != 0) description_.state.save = ProcessProxy::save;
    if (description_.loads != 0) description_.state.load = ProcessProxy::load;
    fetch_.struct_size = description_.fetch_size;
  }

  [[nodiscard]] const trainhost_plugin& descriptor() const override { return description_.plugin; }

  [[nodiscard]] std::unique_ptr<Proxy> make_proxy(const Request& request) override {
    return std::make_unique<ProcessProxy>(request, [this] {
      if (spare_) return std::move(spare_);
      Description now{};
      std::unique_ptr<Process> process = launch(now);
      if (now.events != description_.events || now.saves != description_.saves)
        throw Error(reference_ + " has other handlers than when the run began. Put it back");
      return process;
    });
  }

  [[nodiscard]] const void* extension(const char* id) const override {
    const std::string_view wanted = id;
    if (wanted == TRAINHOST_EXT_STATE && description_.state.struct_size != 0)
      return &description_.state;
    if (wanted == TRAINHOST_EXT_FETCH && fetch_.struct_size != 0) return &fetch_;
    // An empty table, which only lets the host see that this is no callback.
    static constexpr uint32_t size_alone = sizeof(uint32_t);
    const char* provided = description_.provider_extension;
    return provided != nullptr && wanted == provided ? &size_alone : nullptr;
  }

  void drop_spare_process() override { spare_.reset(); }

 private:
  /// A process that has loaded the plugin, and what it says of it.
  std::unique_ptr<Process> launch(Description& description) {
    std::string opening;
    std::unique_ptr<Process> process;
    try {
      process = std::make_unique<Process>(command_for(reference_, is_python_));
      process->allow(seconds_to_load);
      opening = process->receive();
    } catch (const std::system_error& error) {
      throw input_error(
          "cannot load the plugin {}: {}{}", reference_, error.what(),
          is_python_ ? ". Set TRAINHOST_PYTHON to a Python that has transformers" : "");
    } catch (const GaveUp&) {
      throw input_error("cannot load the plugin {}: its process {} while loading it", reference_,
                        process->ending().value_or(fmt::format("hung for {} s", seconds_to_load)));
    }
    Wire wire(std::move(opening), arena_);
    if (const auto* refusal = wire.take<const char*>()) throw InputError(refusal);
    wire(description);
    return process;
  }

  const std::string reference_;
  const bool is_python_;
  Arena arena_;
  Description description_{};
  std::unique_ptr<Process> spare_;
  trainhost_callbacks callbacks_{};
  trainhost_fetch_ext fetch_{.fetch = ProcessProxy::fetch};
};

constexpr IsolatorExtension table{
    sizeof table, [](const std::string& reference, bool is_python) {
      return std::unique_ptr<IsolatedLibrary>(std::make_unique<Library>(reference, is_python));
    }};

constexpr trainhost_plugin plugin{
    TRAINHOST_PLUGIN_HEAD,
    .id = "isolator",
    .version = TRAINHOST_VERSION,
    .description = "Runs isolated and Python callbacks in processes of their own",
    .provides = "interface:isolator",
    .get_extension = [](const char* id) -> const void* {
      return std::string_view(id) == IsolatorExtension::id ? &table : nullptr;
    }};

}  // namespace
}  // namespace trainhost::isolation

const trainhost_plugin* trainhost_plugin_entry(uint32_t /*major*/, uint32_t /*minor*/) {
  return &trainhost::isolation::plugin;
}
