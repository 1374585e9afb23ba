// trainhost completion: a script for the shell, from the tables behind --help.
#include <fmt/format.h>
#include <trainhost/plugin.h>

#include <trainhost/cpp/error.hpp>

#include "host/commands/commands.hpp"
#include "host/config/command_line.hpp"
#include "host/config/keys.hpp"
#include "host/plugins/finder.hpp"
#include "host/runtime/console.hpp"
#include "support/text.hpp"

namespace trainhost {
namespace {

constexpr const char* commands = "plugins new-plugin check-plugin flush completion reference";

struct Flag {
  std::string name;
  std::string words;  ///< what may follow it; files may too
};

std::vector<Flag> all_flags() {
  std::vector<std::string> plugins;
  for (const std::filesystem::path& file : Finder::bundled_files())
    plugins.push_back(library_stem(file));
  std::vector<Flag> flags;
  for (const HostFlag& flag : host_flags) {
    flags.push_back(
        {flag.name, std::string_view(flag.name).ends_with("plugin") ? join(plugins, " ") : ""});
  }
  for (const KeyGroup& group : key_groups()) {
    for (const Key& key : group.keys)
      flags.push_back({key.name, key.choices == nullptr ? "" : join(split(key.choices, "|"), " ")});
  }
  return flags;
}

std::string bash_script(const std::vector<Flag>& flags) {
  std::string names;
  std::string cases;
  for (const Flag& flag : flags) {
    names += " --" + flag.name;
    if (!flag.words.empty())
      cases += fmt::format("    --{}) words='{}' ;;\n", flag.name, flag.words);
  }
  return fmt::format(R"(_trainhost() {{
  local typed=${{COMP_WORDS[COMP_CWORD]}} words=''
  case ${{COMP_WORDS[COMP_CWORD - 1]}} in
{}  esac
  if [[ $typed == -* ]]; then
    words='{}'
  elif ((COMP_CWORD == 1)) && [[ -n $typed && -z $(compgen -f -- "$typed") ]]; then
    words='{}'
  fi
  COMPREPLY=($(compgen -W "$words" -- "$typed"))
}}
complete -o default -F _trainhost trainhost)",
                     cases, names, commands);
}

std::string zsh_script(const std::vector<Flag>& flags) {
  std::string script = "#compdef trainhost\n_arguments \\\n";
  for (const Flag& flag : flags) {
    script += fmt::format("  '*--{}::value:{}' \\\n", flag.name,
                          flag.words.empty() ? "_files" : "(" + flag.words + ")");
  }
  return script + fmt::format(
                      "  '*:run file or command:{{_alternative \"commands:command:({})\" "
                      "files:file:_files}}'",
                      commands);
}

std::string fish_script(const std::vector<Flag>& flags) {
  std::string script =
      fmt::format("complete -c trainhost -n __fish_use_subcommand -a '{}'", commands);
  for (const Flag& flag : flags) {
    script += fmt::format("\ncomplete -c trainhost -l {}{}", flag.name,
                          flag.words.empty() ? "" : " -r -a '" + flag.words + "'");
  }
  return script;
}

}  // namespace

int completion_command(const std::vector<std::string>& args) {
  const std::string shell = args.size() == 1 ? args[0] : "";
  if (shell == "bash") {
    console::print(bash_script(all_flags()));
  } else if (shell == "zsh") {
    console::print(zsh_script(all_flags()));
  } else if (shell == "fish") {
    console::print(fish_script(all_flags()));
  } else {
    throw InputError("usage: trainhost completion bash|zsh|fish");
  }
  return 0;
}

}  // namespace trainhost
