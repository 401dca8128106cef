#include "daemon/app/command_line.hpp"

#include <CLI/CLI.hpp>

#include "common/environment.hpp"
#include "daemon/base/settings.hpp"

namespace farheap::daemon {

CommandLine parse_command_line(int argc, char** argv) {
  CommandLine result;
  result.settings_file = variable("FARHEAP_CONFIG").value_or("");

  CLI::App app("The farheap daemon: owns a node's memory and network for the jobs that run on it.",
               "farheapd");
  app.footer(
      "Each setting is also a key in the settings file (heartbeat_limit = \"5s\") and a variable\n"
      "(FARHEAP_HEARTBEAT_LIMIT). Flags win over variables, and variables over the file.");
  app.set_version_flag("--version", "farheapd " FARHEAP_RELEASE);
  app.add_option("--config", result.settings_file, "A TOML file of settings")->type_name("FILE");
  app.add_flag("--check", result.check_only, "Check the settings and exit");
  CLI::Option* keeper = app.add_flag(
      "--keeper", result.is_keeper, "Be the keeper, which holds the named regions of the daemon at --socket");
  app.add_flag("--external-keeper", result.has_external_keeper,
               "Start no keeper, but wait for one that something else starts")
      ->excludes(keeper);
  app.add_flag("--inherited-socket", result.inherits_socket)->group("")->needs(keeper);
  app.add_option("--find-gpu", result.gpu_to_find)->group("");
  // These two are for libfarheap, and the help leaves them out.
  CLI::Option* own = app.add_flag("--own", result.is_auto_started)->group("");
  app.add_option("--registry-route", result.registry_route)->group("")->needs(own);
  for (const Setting& setting : schema()) {
    const std::string help = setting.initial.empty() ? std::string(setting.help)
                                                     : cat(setting.help, ". Default: ", setting.initial);
    const auto keep = [&result, &setting](const std::string& value) {
      result.flags[std::string(setting.key)] = value;
    };
    if (setting.placeholder.empty()) {
      app.add_flag_callback(
          setting.flag(), [keep] { keep("true"); }, help);
    } else {
      app.add_option_function<std::string>(setting.flag(), keep, help)
          ->type_name(std::string(setting.placeholder));
    }
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    result.exit_code = app.exit(error) == 0 ? 0 : 2;
  }
  return result;
}

}  // namespace farheap::daemon
