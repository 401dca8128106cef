// The exit codes of the commands. `farheap run` instead passes on the exit code of a rank.
#pragma once

namespace farheap::cli {

inline constexpr int kSucceeded = 0;
inline constexpr int kFailed = 1;    ///< The command failed, or a check found a fault.
inline constexpr int kMisused = 2;   ///< An argument is wrong, or names something that does not exist.
inline constexpr int kNoDaemon = 3;  ///< No daemon answers.

}  // namespace farheap::cli
