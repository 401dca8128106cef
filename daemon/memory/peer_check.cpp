#include "daemon/memory/peer_check.hpp"

#include <algorithm>
#include <random>
#include <vector>

#include "common/differences.hpp"
#include "common/random.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

using Pattern = std::vector<std::uint8_t>;

/// The long copy is followed by a short one and by a word, which `CopyStream::write` makes in other ways.
constexpr std::size_t kLongBytes = 256 * kKiB;
constexpr std::size_t kShortBytes = 120;
constexpr std::size_t kPatternBytes = kLongBytes + kShortBytes + sizeof(std::uint64_t);

Pattern random_pattern() {
  std::minstd_rand random(random_id());
  Pattern pattern(kPatternBytes);
  std::ranges::generate(pattern, [&] { return static_cast<std::uint8_t>(random()); });
  return pattern;
}

Pattern read_pattern(cuda::CopyStream& stream, const std::byte* memory) {
  Pattern found(kPatternBytes);
  stream.copy(found.data(), memory, found.size());
  stream.synchronize();
  return found;
}

}  // namespace

TestMemory::TestMemory(const cuda::Gpu& gpu)
    : gpu_(gpu), file_(cuda::create_shareable_memory(gpu, kChunkStep)), view_(gpu, kChunkStep), stream_(gpu) {
  view_.place(0, file_, kChunkStep);
}

PeerMapping::PeerMapping(TestMemory& from, TestMemory& to)
    : from_(from), to_(to), view_(from.gpu_, kChunkStep) {
  view_.place(0, to.file_, kChunkStep);
}

std::size_t PeerMapping::count_wrong_bytes() {
  std::byte* own = from_.view_.data();
  std::byte* peer = view_.data();

  const Pattern to_read = random_pattern();
  to_.stream_.write(to_.view_.data(), to_read.data(), to_read.size());
  to_.stream_.synchronize();
  from_.stream_.copy(own, peer, to_read.size());
  const std::size_t misread = count_differences(read_pattern(from_.stream_, own), to_read);

  const Pattern to_write = random_pattern();
  from_.stream_.write(own, to_write.data(), kLongBytes);
  from_.stream_.copy(peer, own, kLongBytes);
  from_.stream_.write(peer + kLongBytes, &to_write[kLongBytes], kShortBytes);
  from_.stream_.write(peer + kLongBytes + kShortBytes, &to_write[kLongBytes + kShortBytes],
                      sizeof(std::uint64_t));
  from_.stream_.synchronize();
  return misread + count_differences(read_pattern(to_.stream_, to_.view_.data()), to_write);
}

}  // namespace farheap::daemon
