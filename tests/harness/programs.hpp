// Runs the built programs as a user would, in a directory that is removed afterwards.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace farheap::testing {

/// The exit status of a program, and what it wrote to stdout and stderr.
struct Outcome {
  int code;
  std::string out;
  std::string err;
};

/// Runs a program that was built beside the tests to its end, with `variables` added to its environment.
Outcome run_program(std::vector<std::string> command,
                    const std::map<std::string, std::string>& variables = {});

/// A new temporary directory, which is removed with all its contents.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string path(const std::string& name) const { return directory_ / name; }
  /// Writes a file that only its owner can read, and returns its path.
  std::string write(const std::string& name, const std::string& contents) const;

 private:
  std::filesystem::path directory_;
};

/// Returns the file's contents, or an empty string if it cannot be read.
std::string read_file(const std::string& path);

}  // namespace farheap::testing
