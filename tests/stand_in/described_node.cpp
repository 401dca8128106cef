#include "tests/stand_in/described_node.hpp"

#include <fstream>

#include "common/environment.hpp"
#include "tests/stand_in/driver/node.hpp"

namespace farheap::testing {
namespace {

constexpr const char* kLibraryPath = "LD_LIBRARY_PATH";

}  // namespace

DescribedNode::DescribedNode() : library_path_(variable(kLibraryPath)) {
  const std::string stand_in = cli::sibling_program("../lib/stand-in");
  setenv(kLibraryPath, (library_path_ ? cat(stand_in, ':', *library_path_) : stand_in).c_str(), 1);
  setenv(stand_in::kFolderVariable, folder_.path("").c_str(), 1);
  unsetenv("CUDA_VISIBLE_DEVICES");
}

DescribedNode::~DescribedNode() {
  library_path_ ? setenv(kLibraryPath, library_path_->c_str(), 1) : unsetenv(kLibraryPath);
  unsetenv(stand_in::kFolderVariable);
}

void DescribedNode::describe(const std::string& name, const nlohmann::json& changes) const {
  auto node = nlohmann::json::parse(read_file(cat(FARHEAP_SOURCE "/tests/stand_in/nodes/", name, ".json")));
  node.update(changes);
  std::filesystem::rename(folder_.write("next.json", node.dump()), folder_.path("node.json"));
}

void DescribedNode::inject_fault(pid_t process, int gpu) const {
  ASSERT_TRUE(std::ofstream(stand_in::fault_file(folder_.path(""), process, gpu)));
}

void DescribedNode::run_on_gpus(const Cluster& cluster, int ranks, const std::function<void(Job&)>& body) {
  std::deque<cli::Process> processes = cluster.start(ranks, [&](const Options& options) {
    choose_gpu(options.rank);
    run_rank(options, body);
  });
  expect_success(processes);
}

const cuda::Gpu& choose_gpu(cuda::Ordinal ordinal) {
  static auto* const open = new std::deque<cuda::Gpu>;
  cuda::check(cuda::driver().init(0), "initialise CUDA");
  cuda::check(cuda::driver().push_context(open->emplace_back(ordinal).context()), "choose a GPU");
  return open->back();
}

void finish_stream() { cuda::check(cuda::driver().synchronize_stream(nullptr), "finish a stream"); }

void expect_traffic_to_arrive(const Job& job, bool on_stream) {
  constexpr std::size_t kBytes = 70'001;
  const auto size = static_cast<std::size_t>(job.size());
  const auto outbox = job.allocate<Byte>(kBytes, Memory::gpu);
  const auto from_hosts = job.allocate<Byte>(size * kBytes, Memory::gpu);
  const auto from_kernels = job.allocate<Byte>(size * kBytes, Memory::gpu);
  const auto sum = job.allocate<std::uint64_t>(1, Memory::gpu);
  const Counter arrived = job.counter(Memory::gpu);
  write_plainly(outbox.data(), noise(kBytes, job.rank()));

  for (int rank = 0; rank < job.size(); ++rank) {
    job.put_signal(&from_hosts[job.rank() * kBytes], outbox.data(), kBytes, arrived, rank);
    job.apply(atomic::add(sum.data(), 1), rank);
    if (!on_stream) continue;
    job.on(nullptr).put_signal(&from_kernels[job.rank() * kBytes], outbox.data(), kBytes, arrived, rank);
    job.on(nullptr).apply(atomic::add(sum.data(), 1), rank);
  }
  const std::uint64_t senders = on_stream ? 2 * size : size;
  ASSERT_TRUE(job.wait(arrived, senders, 30s));
  finish_stream();
  for (std::size_t rank = 0; rank < size; ++rank) {
    expect_bytes(&from_hosts[rank * kBytes], noise(kBytes, rank), cat("the host's put from rank ", rank));
    if (on_stream)
      expect_bytes(&from_kernels[rank * kBytes], noise(kBytes, rank), cat("a kernel's from rank ", rank));
  }
  job.barrier();
  const int next = (job.rank() + 1) % job.size();
  std::uint64_t total = 0;
  job.get(&total, sum.data(), 1, next);
  EXPECT_EQ(total, senders);
  job.barrier();
}

std::string mapped_ranks(const Job& job) {
  const auto byte = job.allocate<Byte>(1, Memory::gpu);
  std::string letters;
  for (int rank = 0; rank < job.size(); ++rank)
    letters += job.peer_pointer(byte.data(), rank) != nullptr ? 'M' : '.';
  return letters;
}

std::string explain(const Cluster& cluster) {
  return run_program({"farheap", "explain", "test", "--socket", cluster.socket(0)}).out;
}

}  // namespace farheap::testing
