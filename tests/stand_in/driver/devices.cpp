#include "tests/stand_in/driver/devices.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <sstream>

namespace farheap::stand_in {
namespace {

std::atomic<Devices*> the_devices = nullptr;  // outlives the static destructors that use the driver
std::atomic<bool> is_forked = false;

/// Returns the entries of `all` that a variable picks, or all of them if it is not set. As in CUDA, the list
/// ends at the first that is not there. An entry is a place in `all`, or a UUID.
std::vector<int> pick(const std::vector<int>& all, const char* variable) {
  const char* list = std::getenv(variable);
  if (list == nullptr) return all;
  std::vector<int> picked;
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const bool is_uuid = entry.starts_with("GPU-") || entry.starts_with("MIG-");
    const auto found = is_uuid
                           ? std::ranges::find(all, std::stoi(entry.substr(entry.size() - 2), nullptr, 16))
                           : all.begin() + std::ptrdiff_t(std::min(std::stoul(entry), all.size()));
    if (found == all.end()) break;
    picked.push_back(*found);
  }
  return picked;
}

}  // namespace

Devices::Devices() {
  std::vector<int> all(node_.gpus());
  std::iota(all.begin(), all.end(), 0);
  openable_ = pick(all, kContainerVariable);
  visible_ = pick(openable_, "CUDA_VISIBLE_DEVICES");
  for (const int gpu : all) contexts_.emplace_back(gpu);
}

void Devices::initialise() {
  static std::once_flag once;
  std::call_once(once, [] {
    the_devices = new Devices;
    pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  });
}

Devices& Devices::get() {
  require(the_devices != nullptr && !is_forked, kNotInitialized);
  return *the_devices;
}

int Devices::gpu_at(cuda::Ordinal ordinal) const {
  require(ordinal >= 0 && ordinal < count(), kInvalidDevice);
  return visible_[ordinal];
}

cuda::Ordinal Devices::ordinal_of(int gpu) const {
  const auto found = std::ranges::find(visible_, gpu);
  return found == visible_.end() ? -1 : static_cast<int>(found - visible_.begin());
}

bool Devices::may_open(int gpu) const { return std::ranges::count(openable_, gpu) > 0; }

void Devices::check_answers(int gpu) const {
  require(std::ranges::count(node_.sick_gpus, gpu) == 0, kGpuRequiresReset);
}

ContextStack& Devices::stack() {
  thread_local ContextStack contexts{};
  return contexts;
}

int Devices::current_gpu() {
  const Context& context = stack().top();
  require(context.references > 0, kInvalidContext);
  require(context.fault == cuda::kSuccess, context.fault);
  return context.gpu;
}

void Devices::set_fault(int gpu, Result error) {
  for (Context& context : contexts_) {
    Result none = cuda::kSuccess;
    if (context.gpu == gpu || node_.faults_spread) context.fault.compare_exchange_strong(none, error);
  }
}

void Devices::check_health(int gpu) {
  if (unlink(fault_file(node_.folder, getpid(), gpu).c_str()) == 0) set_fault(gpu, kIllegalAddress);
  const Result fault = context_of(gpu).fault;
  require(fault == cuda::kSuccess, fault);
}

}  // namespace farheap::stand_in
