// The `farheap` command. Its help and its shell completion are derived from the commands that are added here.
#include "tools/cli/command_line.hpp"
#include "tools/cli/command_list.hpp"

namespace farheap::cli {
namespace {

/// The help lists the commands in the order in which they are added.
int execute(int argc, char** argv) {
  CommandLine line;
  line.begin_group("Start");
  add_run_command(line);

  line.begin_group("Look");
  add_status_command(line);
  add_jobs_command(line);
  add_explain_command(line);
  add_regions_command(line);
  add_top_command(line);
  add_topo_command(line);

  line.begin_group("Test");
  add_doctor_command(line);
  add_ping_command(line);
  add_bench_command(line);

  line.begin_group("Set up");
  add_certs_command(line);
  add_completion_command(line);
  return line.execute(argc, argv);
}

}  // namespace
}  // namespace farheap::cli

int main(int argc, char** argv) {
  return farheap::cli::report_failure_of([&] { return farheap::cli::execute(argc, argv); });
}
