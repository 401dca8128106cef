// Ends the process when a call has failed and its interface cannot return an error. The first thread to try
// decides the exit status. Any other thread that tries never returns.
#pragma once

#include <string_view>

namespace farheap::compat {

/// Writes one line to standard error.
void print_error(std::string_view line);

/// Prints `message`, flushes the standard streams and ends the process without running exit handlers. If
/// another thread holds a stream's lock, the process still ends within a second.
[[noreturn]] void end_process(int status, std::string_view message = "");
/// Ends the process through `exit`, so the program's own handlers run.
[[noreturn]] void exit_process(int status);
/// Records the status of a thread that is already in `exit`. Whichever thread then ends the process uses that
/// status.
void note_exit(int status);
/// Returns whether this thread is ending the process. If another thread is, this does not return.
bool is_ending();
/// From this call on, an exit after a failure is cut short after ten seconds, because the program's handlers
/// may wait for a kernel that never ends.
void limit_exits();

}  // namespace farheap::compat
