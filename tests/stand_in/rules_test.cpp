// The stand-in itself. Each rule here is one that the other tests rely on to find a mistake.
#include <sys/resource.h>

#include <list>

#include "common/cuda/copy_stream.hpp"
#include "tests/stand_in/described_node.hpp"
#include "tests/stand_in/driver/errors.hpp"

extern "C" farheap::cuda::Result cuInit(unsigned flags);  // NOLINT(readability-identifier-naming)

namespace farheap::testing {
namespace {

class StandInRules : public DescribedNode {};

/// Returns the message with which `gpu` is refused a mapping of `memory`, or "" after adding it to
/// `mappings`.
std::string try_to_map(std::list<cuda::Reservation>& mappings, const cuda::Gpu& gpu,
                       const Descriptor& memory) {
  try {
    mappings.emplace_back(gpu, 2 * kMiB).place(0, memory, 2 * kMiB);
    return "";
  } catch (const Failure& failure) {
    return failure.what();
  }
}

TEST_F(StandInRules, ItIsTheDriverThatTheLibraryFinds) { EXPECT_EQ(cuda::driver().init, &cuInit); }

TEST_F(StandInRules, AHostThreadThatTouchesGpuMemoryCrashes) {
  describe("nvswitch");
  cli::Process process([] {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(SIGSEGV, SIG_DFL);
    const cuda::PrivateMemory memory(choose_gpu(0), 8);
    return static_cast<int>(*static_cast<volatile std::byte*>(memory.data()));
  });
  EXPECT_EQ(process.wait_for_end().signal, SIGSEGV);
}

TEST_F(StandInRules, AnAccessWithoutRightsBreaksEveryContextOfTheProcess) {
  describe("nvswitch");
  in_process([] {
    const cuda::PrivateMemory foreign(choose_gpu(1), 8);
    const cuda::CopyStream bystander(choose_gpu(2));
    choose_gpu(0);
    EXPECT_FALSE(bystander.find_sticky_error());
    EXPECT_EQ(cuda::driver().write64(nullptr, foreign.data(), 1, 0), cuda::kSuccess);
    EXPECT_EQ(cuda::driver().synchronize_stream(nullptr), stand_in::kIllegalAddress);
    EXPECT_EQ(bystander.find_sticky_error(), stand_in::kIllegalAddress);
  });
}

TEST_F(StandInRules, CallsNeedTheRightContext) {
  describe("nvswitch");
  in_process([] {
    const cuda::Driver& driver = cuda::driver();
    void* memory = nullptr;
    EXPECT_EQ(driver.allocate(&memory, 8), stand_in::kNotInitialized);
    driver.init(0);
    EXPECT_EQ(driver.allocate(&memory, 8), stand_in::kInvalidContext);
    cuda::Event event = nullptr;
    choose_gpu(0);
    ASSERT_EQ(driver.create_event(&event, 0), cuda::kSuccess);
    choose_gpu(1);
    EXPECT_EQ(driver.record_event(event, nullptr), stand_in::kInvalidHandle);
    driver.destroy_event(event);
  });
}

TEST_F(StandInRules, AMappingNeedsPeerAccessAndRoomForAnotherPeer) {
  describe("nvswitch", {{"links", {"-PP.", "P-PP", "PP-P", ".PP-"}}, {"peer_limit", 1}});
  in_process([] {
    const Descriptor memory = cuda::create_shareable_memory(choose_gpu(0), 2 * kMiB);
    std::list<cuda::Reservation> mappings;
    expect_words(try_to_map(mappings, choose_gpu(3), memory), {"invalid device"});
    EXPECT_EQ(try_to_map(mappings, choose_gpu(1), memory), "");
    expect_words(try_to_map(mappings, choose_gpu(2), memory), {"too many peers"});
    mappings.clear();
    EXPECT_EQ(try_to_map(mappings, choose_gpu(2), memory), "");
  });
}

TEST_F(StandInRules, ALinkThatDropsWritesStillReads) {
  describe_links({"-P", "D-"});
  in_process([] {
    const cuda::Gpu& owner = choose_gpu(0);
    const Descriptor memory = cuda::create_shareable_memory(owner, 2 * kMiB);
    std::list<cuda::Reservation> mappings;
    try_to_map(mappings, owner, memory);
    write_plainly(reinterpret_cast<Byte*>(mappings.front().data()), noise(64, 1));
    try_to_map(mappings, choose_gpu(1), memory);
    write_plainly(reinterpret_cast<Byte*>(mappings.back().data()), noise(64, 2));
    expect_bytes(reinterpret_cast<Byte*>(mappings.back().data()), noise(64, 1), "the memory");
  });
}

}  // namespace
}  // namespace farheap::testing
