#include "client/src/base/process.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <set>

namespace farheap::client {
namespace {

std::atomic<std::uint64_t> generation = 0;
std::atomic<int> library_threads = 0;

struct Process {
  std::mutex mutex;
  std::set<int> uninherited;
  std::map<std::string, std::uint32_t> joins;
  std::map<std::string, std::string> ids;  // by the path of the rendezvous file
};

Process& process();

void become_child() {
  for (const int descriptor : process().uninherited) close(descriptor);
  process().uninherited.clear();
  process().joins.clear();
  process().ids.clear();
  library_threads = 0;
  generation.fetch_add(1, std::memory_order_relaxed);
  process().mutex.unlock();
}

Process& process() {
  static Process* const instance = [] {
    pthread_atfork([] { process().mutex.lock(); }, [] { process().mutex.unlock(); }, become_child);
    return new Process;  // outlives the static destructors that may leave a job
  }();
  return *instance;
}

/// The limit only restricts new descriptors, so the program finds it as it was, with all its numbers to use.
Descriptor duplicate_above(const rlimit& limit, int descriptor) {
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  if (limit.rlim_cur == limit.rlim_max || setrlimit(RLIMIT_NOFILE, &raised) != 0) return {};
  Descriptor copy(fcntl(descriptor, F_DUPFD_CLOEXEC, static_cast<int>(limit.rlim_cur)));
  setrlimit(RLIMIT_NOFILE, &limit);
  return copy;
}

Descriptor duplicate_to_keep(int descriptor) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  Descriptor copy(fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  const rlim_t number = copy ? static_cast<rlim_t>(copy.get()) : limit.rlim_cur;
  if (number < limit.rlim_cur / 4) return copy;
  if (Descriptor above = duplicate_above(limit, descriptor)) return above;
  return number < limit.rlim_cur / 4 * 3 ? std::move(copy) : Descriptor();
}

}  // namespace

std::uint64_t process_generation() { return generation.load(std::memory_order_relaxed); }

std::thread start_thread(std::function<void()> body) {
  struct SignalsBlocked {
    SignalsBlocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const blocked;
  return std::thread([run = std::move(body)] {
    ++library_threads;
    run();
    --library_threads;
  });
}

bool is_driver_thread_name(std::string_view name) {
  return name.starts_with("cuda") && !std::string_view(program_invocation_short_name).starts_with(name);
}

bool has_other_program_threads() {
  int threads = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator task("/proc/self/task", error), end; !error && task != end;
       task.increment(error)) {
    std::string name;
    std::getline(std::ifstream(task->path() / "comm"), name);
    if (!is_driver_thread_name(name)) ++threads;
  }
  return error || threads > library_threads + 1;
}

UninheritedDescriptor::UninheritedDescriptor(const std::function<Descriptor()>& open) {
  const std::scoped_lock lock(process().mutex);
  descriptor_ = open();
  process().uninherited.insert(descriptor_.get());
}

UninheritedDescriptor::~UninheritedDescriptor() {
  const std::scoped_lock lock(process().mutex);
  process().uninherited.erase(descriptor_.get());
  descriptor_ = {};
}

std::shared_ptr<const UninheritedDescriptor> keep_descriptor(int descriptor) {
  auto kept = std::make_shared<const UninheritedDescriptor>([&] { return duplicate_to_keep(descriptor); });
  return kept->get() ? kept : nullptr;
}

std::uint32_t joins_so_far(const std::string& job_name) {
  const std::scoped_lock lock(process().mutex);
  const auto joins = process().joins.find(job_name);
  return joins == process().joins.end() ? 0 : joins->second;
}

void count_join(const std::string& job_name) {
  const std::scoped_lock lock(process().mutex);
  ++process().joins[job_name];
}

std::string recall_id(const std::string& rendezvous_path) {
  const std::scoped_lock lock(process().mutex);
  return process().ids[rendezvous_path];
}

void remember_id(const std::string& rendezvous_path, const std::string& id) {
  const std::scoped_lock lock(process().mutex);
  process().ids[rendezvous_path] = id;
}

}  // namespace farheap::client
