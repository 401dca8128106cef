// How a process ends when its interface has no way to return an error. One thread gets to end it, and any
// other that tries never returns either.
#pragma once

#include <string_view>

namespace farheap::compat {

/// Writes one line to standard error.
void print_error(std::string_view line);

/// Flushes the standard streams, unless another thread holds them for long, and ends the process at once.
[[noreturn]] void end_process(int status, std::string_view message = "");
/// The same, but through `exit`, so that the program's own handlers run.
[[noreturn]] void exit_process(int status);
/// For a thread that is in `exit` already. Whoever then ends the process keeps that status.
void note_exit(int status);
/// Whether this thread is ending the process. If another is, this does not return.
bool is_ending();
/// From now on an exit after a failure gets ten seconds. The program's handlers may wait for a kernel that
/// never ends.
void limit_exits();

}  // namespace farheap::compat
