// Runs the built programs as a user would, in a directory that is removed afterwards.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace farheap::testing {

struct Outcome {
  int code;
  std::string out;
  std::string err;
};

/// `command[0]` is a program that was built beside the tests.
Outcome run_program(std::vector<std::string> command,
                    const std::map<std::string, std::string>& variables = {});

class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string path(const std::string& name) const { return directory_ / name; }
  /// Returns its path. Only the owner can read it.
  std::string write(const std::string& name, const std::string& contents) const;

 private:
  std::filesystem::path directory_;
};

std::string read_file(const std::string& path);

}  // namespace farheap::testing
