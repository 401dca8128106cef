#include "tests/harness/programs.hpp"

#include <fcntl.h>

#include <fstream>
#include <sstream>

#include "common/random.hpp"
#include "tests/harness/cluster.hpp"

namespace farheap::testing {

Outcome run_program(std::vector<std::string> command, const std::map<std::string, std::string>& variables) {
  const Scratch scratch;
  const Descriptor out(open(scratch.write("out", "").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  const Descriptor err(open(scratch.write("err", "").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  command.front() = cli::sibling_program(command.front());
  cli::Process process(
      cli::Launch{command, variables, {{STDOUT_FILENO, out.get()}, {STDERR_FILENO, err.get()}}});
  const auto exit = process.wait(kTestTimeout);
  EXPECT_TRUE(exit) << command.front() << " hangs";
  return {exit ? exit->code : -1, read_file(scratch.path("out")), read_file(scratch.path("err"))};
}

Scratch::Scratch()
    : directory_(std::filesystem::temp_directory_path() / cat("farheap-test-", hex(random_id()))) {
  std::filesystem::create_directory(directory_);
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
}

std::string Scratch::write(const std::string& name, const std::string& contents) const {
  std::ofstream(path(name), std::ios::binary) << contents;
  std::filesystem::permissions(path(name),
                               std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
  return path(name);
}

std::string read_file(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

}  // namespace farheap::testing
