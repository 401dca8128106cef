// What the commands exit with. `farheap run` passes on the code of a rank.
#pragma once

namespace farheap::cli {

inline constexpr int kSucceeded = 0;
inline constexpr int kFailed = 1;   ///< also when a check has found a fault
inline constexpr int kMisused = 2;  ///< an argument is wrong, or names nothing
inline constexpr int kNoDaemon = 3;

}  // namespace farheap::cli
