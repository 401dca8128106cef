#include "tests/harness/process_pool.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "common/cuda/gpu.hpp"
#include "tests/harness/cluster.hpp"
#include "tests/harness/gpus.hpp"
#include "tests/harness/labels.hpp"

namespace farheap::testing {
namespace {

/// The library closes a GPU when its last job or endpoint goes, which would destroy the context.
void keep_gpu_open() { [[maybe_unused]] static const cuda::Gpu gpu(cuda::Gpu::current()); }

}  // namespace

struct ProcessPool::Request {
  alignas(std::max_align_t) std::array<std::byte, kMaxTaskBytes> task;
  void (*call)(void*);
  bool needs_gpu;
};

ProcessPool::Child::Child(int index, Descriptor ours, const Descriptor& theirs)
    : socket(std::move(ours)), process([&] {
        put_gpu_of_rank_first(index);
        return serve(theirs);
      }) {}

int ProcessPool::serve(const Descriptor& socket) {
  unsetenv(kGpuQueuesVariable);
  for (Request request{}; recv(socket.get(), &request, sizeof request, 0) > 0;) {
    const auto body = checked([&] {
      if (request.needs_gpu) keep_gpu_open();
      request.call(request.task.data());
    });
    int code = 1;
    std::thread([&] { code = body(); }).join();
    std::fflush(nullptr);
    if (send(socket.get(), &code, sizeof code, MSG_NOSIGNAL) < 0) break;
  }
  return 1;
}

void ProcessPool::submit(std::size_t index, const void* task, std::size_t bytes, void (*call)(void*)) {
  if (index == children_.size()) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
      throw_errno("create a pair of sockets");
    children_.emplace_back(static_cast<int>(index), Descriptor(ends[0]), Descriptor(ends[1]));
  }
  Request request{.task = {}, .call = call, .needs_gpu = current_label() != Label::none};
  std::memcpy(request.task.data(), task, bytes);
  EXPECT_GT(send(children_[index].socket.get(), &request, sizeof request, MSG_NOSIGNAL), 0);
}

void ProcessPool::await_results(std::size_t count) {
  for (std::size_t index = 0; index < count; ++index) {
    Child& child = children_[index];
    const std::chrono::milliseconds timeout = ::testing::Test::HasFailure() ? 5s : kTestTimeout;
    pollfd readable{child.socket.get(), POLLIN, 0};
    int code = 1;
    if (poll(&readable, 1, static_cast<int>(timeout.count())) <= 0) {
      ADD_FAILURE() << "process " << index << " hangs";
    } else if (recv(child.socket.get(), &code, sizeof code, 0) <= 0) {
      ADD_FAILURE() << "process " << index << ' ' << child.process.wait_for_end().describe();
    } else if (code != 0) {
      ADD_FAILURE() << "an assertion failed in process " << index;
    }
  }
  if (::testing::Test::HasFailure()) clear();
}

}  // namespace farheap::testing
