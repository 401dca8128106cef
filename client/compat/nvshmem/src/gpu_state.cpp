#include "client/compat/nvshmem/src/gpu_state.hpp"

#include "client/compat/runtime/ending.hpp"

namespace farheap::nvshmem {

static_assert(FARHEAP_NVSHMEM_TEAMS == compat::Teams::kLimit && FARHEAP_NVSHMEM_EXIT == Runtime::kExitAll);
static_assert(FARHEAP_NVSHMEM_ERROR_BYTES < sizeof Runtime::ExitState::kernel_error);
static_assert(NVSHMEM_TEAM_INVALID == compat::Teams::kNone);

GpuState::GpuState()
    : gpu_(cuda::Gpu::current()),
      teams_(gpu_, FARHEAP_NVSHMEM_TEAMS * sizeof(farheap_device_team)),
      stream_(gpu_) {
  const cuda::Current current(gpu_);
  compat::limit_exits();
  farheap_device device{};
  must(farheap_device_handle(Runtime::get().job(), FARHEAP_LAYOUT, &device));
  stream_.copy(&state_.table, device.table, sizeof state_.table);
  stream_.synchronize();
  state_.teams = reinterpret_cast<const farheap_device_team*>(teams_.data());
  state_.exit_word = &Runtime::get().exit_state().exit_word;
  state_.kernel_error = Runtime::get().exit_state().kernel_error.data();
  stream_.zero(teams_.data(), FARHEAP_NVSHMEM_TEAMS * sizeof(farheap_device_team));
  for (int number = 0; number < FARHEAP_NVSHMEM_TEAMS; ++number) {
    if (Runtime::get().teams().find(number) != nullptr) publish_team(number);
  }
}

bool GpuState::is_chosen() {
  const cuda::Driver* driver = cuda::find_driver();
  int number = 0;
  if (driver == nullptr || driver->init(0) != cuda::kSuccess) return false;
  return driver->current_device(&number) == cuda::kSuccess ||
         (driver->device_count(&number) == cuda::kSuccess && number == 1);
}

bool GpuState::add_peers() {
  static_assert(offsetof(farheap_nvshmem_kernel_state, first_peers) == sizeof(impl::JobContext));
  const std::scoped_lock lock(mutex_);
  if (has_peers_) return false;
  stream_.copy(state_.first_peers, state_.table.peers, sizeof state_.first_peers);
  stream_.synchronize();
  has_peers_ = true;
  return true;
}

bool GpuState::upload(farheap_nvshmem_upload to_module, const farheap_nvshmem_kernel_state& state) {
  const std::scoped_lock lock(mutex_);
  const cuda::Current current(gpu_);
  const cuda::RelaxedCaptureScope relaxed_capture;
  if (!to_module(&state, reinterpret_cast<CUstream_st*>(stream_.handle()))) return false;
  cuda::check(cuda::driver().synchronize_stream(stream_.handle()), "tell kernels of the job");
  return true;
}

void GpuState::upload(cuda::Module module) {
  const std::scoped_lock lock(mutex_);
  const cuda::Current current(gpu_);
  void* variable = nullptr;
  std::size_t bytes = 0;
  if (cuda::driver().find_variable(&variable, &bytes, module, "farheap_nvshmem_state") != cuda::kSuccess ||
      bytes != sizeof state_) {
    throw Failure(Code::invalid_argument, "the module was not built with farheap's nvshmem.h; rebuild it");
  }
  cuda::check(cuda::driver().copy(variable, &state_, bytes, stream_.handle()), "tell a module of the job");
  cuda::check(cuda::driver().synchronize_stream(stream_.handle()), "tell a module of the job");
}

void GpuState::upload_to_library(void* library) {
  const cuda::Current current(gpu_);
  cuda::Module module = nullptr;
  cuda::check(cuda::driver().library_module(&module, library), "load the library");
  upload(module);
}

void GpuState::publish_team(int number) {
  farheap_device_team handle{};
  if (farheap_team* team = Runtime::get().teams().find(number))
    must(farheap_team_device_handle(team, FARHEAP_LAYOUT, &handle));
  const std::scoped_lock lock(mutex_);
  stream_.write(teams_.data() + number * sizeof handle, &handle, sizeof handle);
  stream_.synchronize();
}

void GpuState::await_everything() const { gpu_.finish(); }

void GpuState::pin(void* buffer, std::size_t bytes) {
  if (buffer == nullptr || bytes == 0) throw Failure(Code::invalid_argument, "the buffer is null or empty");
  const std::scoped_lock lock(mutex_);
  if (pins_.contains(buffer)) throw Failure(Code::invalid_argument, "the buffer is registered already");
  pins_.emplace(buffer,
                cuda::memory_type(buffer) == 0 ? std::make_unique<cuda::Pin>(gpu_, buffer, bytes) : nullptr);
}

bool GpuState::unpin(void* buffer) {
  const std::scoped_lock lock(mutex_);
  return pins_.erase(buffer) > 0;
}

void GpuState::unpin_all() {
  const std::scoped_lock lock(mutex_);
  pins_.clear();
}

}  // namespace farheap::nvshmem
