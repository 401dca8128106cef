// `farheap completion`. The script for a shell lists no commands or flags. It passes the words typed so far
// back to this program, which looks them up in the parser's own definitions, so the script cannot go out of
// date.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace farheap::cli {

/// Returns the script for `shell`, which is bash, zsh or fish.
std::string completion_script(const std::string& shell);

/// Returns the current values for an argument such as JOB. `socket` is empty unless the user has typed one.
using LookUp =
    std::function<std::vector<std::string>(const std::string& placeholder, const std::string& socket)>;

/// Prints a line for each way to complete the last of `words`, with a description after a tab. `words` are
/// the arguments after "farheap". Returns false if the shell should offer file names instead.
bool complete(const CLI::App& app, std::vector<std::string> words, const LookUp& look_up);

}  // namespace farheap::cli
