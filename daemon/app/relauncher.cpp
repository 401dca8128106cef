#include "daemon/app/relauncher.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "common/argument_list.hpp"
#include "common/environment.hpp"
#include "common/failure.hpp"

namespace farheap::daemon {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestGpuSearch = 30s;
/// A daemon that has run for this long has not been relaunched in a loop.
constexpr Duration kLongLife = 10min;
/// It tells the new daemon how many short-lived ones have come before it.
constexpr std::string_view kRelaunches = "FARHEAP_RELAUNCHES";

std::set<int> list_descriptors() {
  std::set<int> numbers;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", none))
    numbers.insert(std::stoi(entry.path().filename()));
  std::erase_if(numbers, [](int number) { return fcntl(number, F_GETFD) < 0; });  // that of the listing
  return numbers;
}

}  // namespace

/// What systemd has passed belongs to the first daemon, which hands it on to the keeper.
Relauncher::Relauncher(char** arguments) : descriptors_(list_descriptors()) {
  std::error_code none;
  program_ = std::filesystem::read_symlink("/proc/self/exe", none);
  for (char** argument = arguments; *argument != nullptr; ++argument) arguments_.emplace_back(*argument);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("LISTEN_") && !text.starts_with(kRelaunches)) variables_.emplace_back(text);
  }
  relaunches_ = std::atoi(variable(std::string(kRelaunches)).value_or("0").c_str());
  const int passed = sd_listen_fds(0);
  for (int i = 0; i < passed; ++i) descriptors_.erase(SD_LISTEN_FDS_START + i);
}

bool Relauncher::is_due() const {
  constexpr int kFreeRelaunches = 2;
  if (relaunches_ < kFreeRelaunches) return true;
  return Clock::now() - started_ >= std::min<Duration>(5s * (relaunches_ - kFreeRelaunches + 1), 1min);
}

/// A descriptor of the driver that stayed open would keep the old contexts, and their memory.
void Relauncher::relaunch() const {
  for (const int number : list_descriptors())
    fcntl(number, F_SETFD, descriptors_.contains(number) ? 0 : FD_CLOEXEC);
  std::vector<std::string> variables = variables_;
  variables.push_back(cat(kRelaunches, '=', Clock::now() - started_ < kLongLife ? relaunches_ + 1 : 1));
  execve(program_.c_str(), ArgumentList(arguments_).get(), ArgumentList(std::move(variables)).get());
  throw_errno(cat("start ", quote(program_), " again"));
}

bool Relauncher::would_see_gpu(const std::string& uuid, const std::atomic<bool>& is_cancelled) const {
  if (is_cancelled) return false;
  const ArgumentList arguments({program_, "--find-gpu=" + uuid});
  pid_t child = -1;
  if (posix_spawn(&child, program_.c_str(), nullptr, nullptr, arguments.get(),
                  ArgumentList(variables_).get()) != 0)
    return false;
  int status = -1;
  for (const Clock::time_point start = Clock::now(); waitpid(child, &status, WNOHANG) == 0;) {
    if (is_cancelled || Clock::now() - start > kLongestGpuSearch) kill(child, SIGKILL);
    std::this_thread::sleep_for(5ms);
  }
  return status == 0;
}

}  // namespace farheap::daemon
