// Lets a test break a daemon's CUDA context for real.
#pragma once

#include <csignal>
#include <thread>

#include "common/cuda/kernels.hpp"

namespace farheap::testing {

/// Makes the daemon run a kernel that writes to an illegal address on its first GPU.
inline constexpr int kFaultSignal = SIGUSR2;

struct IllegalWrite {
  static constexpr const char* kKernel = "write_there";
  static constexpr const char* kPtx = R"(
    .version 7.0
    .target sm_75
    .address_size 64
    .visible .entry write_there(.param .u64 place) {
      .reg .u64 %address;
      ld.param.u64 %address, [place];
      st.global.u64 [%address], %address;
      ret;
    })";

  std::uint64_t place = 8;
};

/// Starts a thread that waits for `kFaultSignal`. Call it before any other thread starts.
inline void fault_gpu_on_signal() {
  sigset_t all;
  sigset_t mask;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &mask);
  std::thread([] {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, kFaultSignal);
    int signal = 0;
    sigwait(&wanted, &signal);
    const cuda::Gpu gpu(0);
    const cuda::Kernels kernels(gpu, IllegalWrite::kPtx, {IllegalWrite::kKernel});
    kernels.launch(IllegalWrite{}, {1, 1}, nullptr);
    for (;;) pause();
  }).detach();
  sigaddset(&mask, kFaultSignal);
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
}

}  // namespace farheap::testing
