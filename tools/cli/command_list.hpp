// The commands of `farheap`. Each function declares one command's options and connects them to the code in
// commands/ or doctor/ that does the work. That code knows nothing of the parser.
#pragma once

#include "tools/cli/command_line.hpp"

namespace farheap::cli {

/// Adds `farheap run`, which starts the ranks of a job.
void add_run_command(CommandLine& line);

/// Adds `farheap status`, which shows a daemon and its cluster.
void add_status_command(CommandLine& line);
/// Adds `farheap jobs`, which lists jobs and finds those that have stalled.
void add_jobs_command(CommandLine& line);
/// Adds `farheap explain`, which shows the placement and traffic of one job.
void add_explain_command(CommandLine& line);
/// Adds `farheap regions` and its subcommands.
void add_regions_command(CommandLine& line);
/// Adds `farheap top`, which shows traffic as it happens.
void add_top_command(CommandLine& line);
/// Adds `farheap topo`, which shows GPUs, NICs and NUMA nodes.
void add_topo_command(CommandLine& line);

/// Adds `farheap doctor`, which checks a machine and its daemon.
void add_doctor_command(CommandLine& line);
/// Adds `farheap ping`, which tests the transfers between nodes.
void add_ping_command(CommandLine& line);
/// Adds `farheap bench`, which starts farheap-bench.
void add_bench_command(CommandLine& line);

/// Adds `farheap certs`, which creates and renews certificates.
void add_certs_command(CommandLine& line);
/// Adds `farheap completion`, which completes all the commands of `line` in a shell.
void add_completion_command(CommandLine& line);

}  // namespace farheap::cli
