#include "tests/harness/bytes.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <random>

#include "common/cuda/memory.hpp"
#include "common/mapping.hpp"

namespace farheap::testing {
namespace {

/// Returns the calling thread's GPU, which stays open.
const cuda::Gpu& gpu() {
  static std::mutex mutex;
  static auto* const open = new std::map<cuda::Ordinal, cuda::Gpu>;
  const cuda::Ordinal ordinal = cuda::Gpu::current();
  const std::scoped_lock lock(mutex);
  return open->try_emplace(ordinal, ordinal).first->second;
}

void copy_plainly(Byte* to, const Byte* from, std::size_t size) {
  if (!cuda::is_device_memory(to) && !cuda::is_device_memory(from)) {
    std::copy_n(from, size, to);
    return;
  }
  const cuda::Current current(gpu());
  cuda::check(cuda::driver().copy(to, from, size, nullptr), "copy test data");
  cuda::check(cuda::driver().synchronize_stream(nullptr), "copy test data");
}

}  // namespace

Bytes noise(std::size_t size, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  Bytes bytes(size + 8);
  for (std::size_t i = 0; i < size; i += 8) {
    const std::uint64_t word = random();
    std::memcpy(&bytes[i], &word, 8);
  }
  bytes.resize(size);
  return bytes;
}

void write_plainly(Byte* to, const Bytes& bytes) { copy_plainly(to, bytes.data(), bytes.size()); }

Bytes read_plainly(const Byte* from, std::size_t size) {
  Bytes bytes(size);
  copy_plainly(bytes.data(), from, size);
  return bytes;
}

void expect_bytes(const Byte* memory, const Bytes& expected, const std::string& what) {
  const Bytes found = read_plainly(memory, expected.size());
  if (found == expected) return;
  const auto [mine, theirs] = std::mismatch(found.begin(), found.end(), expected.begin());
  ADD_FAILURE() << what << ": byte " << mine - found.begin() << " of " << found.size() << " is " << int{*mine}
                << " and should be " << int{*theirs};
}

std::shared_ptr<Byte> allocate_plainly(std::size_t size, Memory memory) {
  if (memory == Memory::host) {
    const auto owner = std::make_shared<Bytes>(size);
    return {owner, owner->data()};
  }
  const auto owner = std::make_shared<cuda::PrivateMemory>(gpu(), size);
  return {owner, reinterpret_cast<Byte*>(owner->data())};
}

std::shared_ptr<Byte> allocate_shareably(std::size_t size, Memory memory) {
  if (memory == Memory::gpu) return allocate_plainly(size, memory);
  struct File {
    Descriptor descriptor;
    Mapping view;
  };
  const auto owner = std::make_shared<File>(File{create_sealed_memory("test", size), {}});
  owner->view = Mapping::shared(owner->descriptor, size);
  return {owner, reinterpret_cast<Byte*>(owner->view.data())};
}

}  // namespace farheap::testing
