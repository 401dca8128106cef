// Declares `farheap regions` and its subcommands.
#pragma once

#include <iostream>

#include "tools/cli/commands/regions.hpp"
#include "tools/terminal/help.hpp"

namespace farheap::cli {

/// `command` has --socket and --json, which its subcommands take too.
inline void declare_regions(CLI::App& command, RegionOptions& options) {
  const auto add = [&](const char* name, const char* description) {
    CLI::App* verb = command.add_subcommand(name, description)->fallthrough()->group("Commands");
    verb->add_option("NAME", options.name, "The region's name")->type_name("NAME")->required();
    return verb;
  };
  const auto add_owner = [&](CLI::App* verb) {
    verb->add_option("--owner", options.owner, "The user who shares it with you. Default: you")
        ->type_name("USER");
  };
  command.require_subcommand(0, 1);
  add_owner(add("describe", "Show all that is known of one"));
  add("remove", "Remove a named region, even if it is open");

  CLI::App* load = add("load", "Make a named region on this node from a file");
  load->add_option("FILE", options.file, "Its contents, or - for standard input")
      ->type_name("FILE")
      ->required();
  load->add_flag("--gpu", options.on_gpu,
                 "Put it on the first GPU of CUDA_VISIBLE_DEVICES. Default: host memory");
  load->add_option("--group", options.group, "A group whose members may read and write it")
      ->type_name("GROUP");
  load->add_option("--ttl", "Its time to live, like 12h or 7d. Default: until it is removed")
      ->type_name("TIME")
      ->check(accepted_by([&](const std::string& value) { options.time_to_live = parse_duration(value); }));

  CLI::App* save = add("save", "Write a region of any node to a file");
  save->add_option("FILE", options.file, "It is replaced only once all has been read. - is standard output")
      ->type_name("FILE")
      ->required();
  add_owner(save);
  command.footer("With no command it lists your regions, and those that are shared with you, on all nodes.");
}

/// Returns what to print. `daemon` finds one that runs; `load` instead starts one if need be.
inline std::string run_regions(const CLI::App& command, RegionOptions options, bool as_json,
                               const std::function<std::string()>& daemon) {
  if (command.got_subcommand("load")) return load_region(options);
  if (options.socket.empty()) restart_crashed_daemon();
  options.socket = daemon();
  if (command.get_subcommands().empty()) return list_regions(options.socket, as_json);
  if (command.got_subcommand("describe")) return describe_region(options, as_json);
  if (command.got_subcommand("remove")) return remove_region(options);
  std::cerr << save_region(options);  // since the file may be standard output
  return "";
}

}  // namespace farheap::cli
