// The options of `farheap regions` and its subcommands.
#include <iostream>
#include <memory>

#include "tools/cli/command_list.hpp"
#include "tools/cli/commands/regions.hpp"
#include "tools/cli/common_options.hpp"
#include "tools/terminal/help.hpp"

namespace farheap::cli {
namespace {

/// The subcommands also accept the options of `command`.
void declare_region_subcommands(CLI::App& command, RegionOptions& options) {
  const auto add = [&](const char* name, const char* description) {
    CLI::App* subcommand = command.add_subcommand(name, description)->fallthrough()->group("Commands");
    subcommand->add_option("NAME", options.name, "The region's name")->type_name("NAME")->required();
    return subcommand;
  };
  const auto add_owner = [&](CLI::App* subcommand) {
    subcommand
        ->add_option("--owner", options.owner,
                     "The user who owns the region and shares it with you. Default: you")
        ->type_name("USER");
  };
  command.require_subcommand(0, 1);
  add_owner(add("describe", "Show the details of a region, an export or an endpoint"));
  add("remove", "Remove a named region, even if processes have it open");

  CLI::App* load = add("load", "Create a named region on this node from a file");
  load->add_option("FILE", options.file, "The file to read, or - for standard input")
      ->type_name("FILE")
      ->required();
  load->add_flag("--gpu", options.on_gpu,
                 "Put the region on the first GPU of CUDA_VISIBLE_DEVICES. Default: host memory");
  load->add_option("--group", options.group, "A Unix group whose members may read and write the region")
      ->type_name("GROUP");
  load->add_option("--ttl", "How long the region lives, such as 12h or 7d. Default: until it is removed")
      ->type_name("TIME")
      ->check(accepted_by([&](const std::string& value) { options.time_to_live = parse_duration(value); }));

  CLI::App* save = add("save", "Write a region of any node to a file");
  save->add_option("FILE", options.file,
                   "The file to write, or - for standard output. A file is replaced only after the whole "
                   "region has been read")
      ->type_name("FILE")
      ->required();
  add_owner(save);
}

/// Runs the subcommand, and returns what to print. Only `load` starts a daemon if none is running.
std::string run_region_subcommand(const CLI::App& command, const QueryOptions& query, RegionOptions options) {
  options.socket = query.socket.value();
  if (command.got_subcommand("load")) return load_region(options);
  if (options.socket.empty()) restart_crashed_daemon();
  options.socket = query.socket.choose();
  if (command.get_subcommands().empty()) return list_regions(options.socket, query.json);
  if (command.got_subcommand("describe")) return describe_region(options, query.json);
  if (command.got_subcommand("remove")) return remove_region(options);
  std::cerr << save_region(options);  // The region itself may be going to standard output.
  return "";
}

}  // namespace

void add_regions_command(CommandLine& line) {
  struct Arguments {
    QueryOptions query;
    RegionOptions region;
  };
  const auto options = std::make_shared<Arguments>();
  const auto action = [options, &line] {
    return print(run_region_subcommand(line.chosen(), options->query, options->region));
  };
  CLI::App& command =
      line.add("regions", "List, load, save and remove named regions", action, Dashes::end_options);
  options->query.declare(command);
  declare_region_subcommands(command, options->region);
  command.footer(
      "Without a command, it lists the regions on all nodes that you own or that are shared with you.");
}

}  // namespace farheap::cli
