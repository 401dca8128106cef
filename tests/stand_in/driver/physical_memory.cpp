#include "tests/stand_in/driver/physical_memory.hpp"

#include <algorithm>
#include <cstring>

#include "common/units.hpp"
#include "tests/stand_in/driver/devices.hpp"

namespace farheap::stand_in {
namespace {

constexpr std::string_view kMemoryName = "stand-in-gpu-";

}  // namespace

std::shared_ptr<PhysicalMemory> PhysicalMemory::create(int gpu, std::size_t bytes) {
  require(bytes > 0);
  require(bytes <= Devices::get().node().memory, cuda::kOutOfMemory);
  auto memory = import(create_sealed_memory(cat(kMemoryName, gpu).c_str(), bytes));
  std::memset(memory->contents.data(), 0xa5, std::min<std::size_t>(bytes, 64 * kKiB));
  return memory;
}

std::shared_ptr<PhysicalMemory> PhysicalMemory::import(Descriptor file) {
  const std::filesystem::path link = cat("/proc/self/fd/", file.get());
  std::error_code none;
  const std::string name = std::filesystem::read_symlink(link, none);
  const std::size_t start = name.find(kMemoryName);
  require(start != std::string::npos);
  const int gpu = std::stoi(name.substr(start + kMemoryName.size()));
  require(Devices::get().may_open(gpu), kInvalidDevice);
  Mapping contents = Mapping::shared(file, std::filesystem::file_size(link));
  return std::make_shared<PhysicalMemory>(PhysicalMemory{gpu, std::move(file), std::move(contents)});
}

}  // namespace farheap::stand_in
