// trainhost new-plugin: a plugin project, from the templates that are installed with the program.
#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>

#include "base/errors.hpp"
#include "base/files.hpp"
#include "base/install_paths.hpp"
#include "host/plugins/library.hpp"
#include "tools/commands.hpp"
#include "tools/parse_arguments.hpp"

namespace trainhost {
namespace {

std::string escaped_for_cmake(std::string text) {
  for (const std::string special : {"\\", "\"", "$", ";"}) {
    boost::replace_all(text, special, "\\" + special);
  }
  return text;
}

void check_name(const std::string& id) {
  if (!is_plugin_name(id) || id.starts_with('-')) {
    throw input_error("\"{}\" cannot name a plugin. Use letters, digits, _ and -, as in my_metric",
                      id);
  }
  // --set reads the first three as parts of the run file.
  if (id == "model" || id == "data" || id == "optimizer" ||
      fs::exists(bundled_plugins_dir() / ("lib" + id + ".so"))) {
    throw input_error("trainhost already uses the name {0}. Try my_{0}", id);
  }
}

void write_plugin_project(const fs::path& folder, const std::string& language) {
  const std::string id = (folder.has_filename() ? folder : folder.parent_path()).filename();
  check_name(id);
  const fs::path templates = install_prefix() / "share/trainhost/templates" / language;
  if (!fs::is_directory(templates)) {
    throw Error(templates.string() + " is missing. Install trainhost again");
  }
  std::error_code failure;
  if (fs::exists(folder, failure) && !(fs::is_directory(folder) && fs::is_empty(folder))) {
    throw InputError(folder.string() + " exists already. Choose another name, or remove it");
  }
  fs::create_directories(folder, failure);
  if (failure) {
    throw input_error("cannot make {}: {}", folder.string(), failure.message());
  }

  for (const fs::path& file : fs::directory_iterator(templates)) {
    std::string text = read_file(file);
    boost::replace_all(text, "my_plugin", id);
    boost::replace_all(text, "@PREFIX@", escaped_for_cmake(install_prefix()));
    write_file_atomically(folder / file.filename(), text);
  }
  fmt::print(
      "Wrote {0}. In that folder, edit plugin.{2}, then:\n"
      "  cmake -B build && cmake --build build\n"
      "  ctest --test-dir build --output-on-failure\n"
      "  trainhost check-plugin build/lib{1}.so\n"
      "  trainhost --plugin build/lib{1}.so --plugin tensorboard\n",
      folder.string(), id, language);
}

}  // namespace

int new_plugin_command(const std::vector<std::string>& args) {
  CLI::App app("Writes a plugin as a CMake project, with a test.", "trainhost new-plugin");
  std::string folder;
  std::string language = "cpp";
  app.add_option("NAME", folder, "The folder to make; its name is the plugin's id")->required();
  app.add_option("--lang", language, "The plugin's language")
      ->check(CLI::IsMember({"c", "cpp"}))
      ->capture_default_str();
  if (parse_arguments(app, args)) write_plugin_project(folder, language);
  return 0;
}

}  // namespace trainhost
