#include "common/cuda/gpu.hpp"

#include <cctype>

#include "common/failure.hpp"

namespace farheap::cuda {
namespace {

std::string uuid_of(Ordinal ordinal) {
  Uuid uuid{};
  check(driver().device_uuid(&uuid, ordinal), "read a GPU's UUID");
  std::string text = Gpu::is_mig_instance(ordinal) ? "MIG" : "GPU";
  for (std::size_t i = 0; i < uuid.size(); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += hex(0x100U | static_cast<unsigned char>(uuid[i])).substr(3);
  }
  return text;
}

std::string bus_id_of(Ordinal ordinal) {
  std::array<char, 32> text{};
  if (driver().bus_id(text.data(), text.size() - 1, ordinal) != kSuccess) return "";
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text.data();
}

struct PointerAttributes {
  /// It stays all zero if the driver does not know the pointer.
  explicit PointerAttributes(const void* pointer) {
    constexpr std::array kAsked{kPointerMemoryType, kPointerIsManaged, kPointerDevice, kPointerAccess};
    std::array<void*, kAsked.size()> answers{&type, &is_managed, &device, &access};
    driver().pointer_attributes(kAsked.size(), kAsked.data(), answers.data(), pointer);
  }

  int type = 0;
  int is_managed = 0;
  Ordinal device = 0;
  int access = 0;  ///< that of the current context's GPU
};

}  // namespace

Gpu::Gpu(Ordinal ordinal) : ordinal_(ordinal) {
  const Result result = driver().retain_primary_context(&context_, ordinal);
  int mode = 0;
  if (result != kSuccess && driver().device_attribute(&mode, kComputeMode, ordinal) == kSuccess &&
      mode == kExclusiveProcess) {
    throw Failure(Code::unavailable, uuid_of(ordinal),
                  " is in exclusive compute mode, and a rank and its daemon both need it; ",
                  "run them under MPS, or set `nvidia-smi --compute-mode=DEFAULT`");
  }
  check(result, cat("open GPU ", ordinal));
}

Gpu::~Gpu() { find_driver()->release_primary_context(ordinal_); }

Ordinal Gpu::current() {
  check(driver().init(0), "initialise CUDA");
  Ordinal ordinal = 0;
  return driver().current_device(&ordinal) == kSuccess ? ordinal : 0;
}

int Gpu::count() {
  check(driver().init(0), "initialise CUDA");
  int count = 0;
  check(driver().device_count(&count), "count GPUs");
  return count;
}

bool Gpu::is_mig_instance(Ordinal ordinal) {
  Uuid own{};
  Uuid whole{};
  return driver().whole_device_uuid != nullptr && driver().device_uuid(&own, ordinal) == kSuccess &&
         driver().whole_device_uuid(&whole, ordinal) == kSuccess && own != whole;
}

/// The prefix does not count, since a stored region may name a MIG instance with that of a GPU.
std::optional<Ordinal> Gpu::find(const std::string& uuid) {
  constexpr std::size_t kPrefix = 3;
  for (Ordinal ordinal = 0, gpus = count(); ordinal < gpus; ++ordinal) {
    if (uuid.size() > kPrefix && uuid_of(ordinal).substr(kPrefix) == uuid.substr(kPrefix)) return ordinal;
  }
  return std::nullopt;
}

std::vector<std::string> Gpu::all_uuids() {
  std::vector<std::string> uuids(count());
  for (Ordinal ordinal = 0; ordinal < std::ssize(uuids); ++ordinal) uuids[ordinal] = uuid_of(ordinal);
  return uuids;
}

std::string Gpu::chosen_bus_id() {
  const Driver* api = find_driver();
  Ordinal ordinal = 0;
  return api != nullptr && api->current_device(&ordinal) == kSuccess ? bus_id_of(ordinal) : "";
}

Ordinal Gpu::holding(const void* pointer) {
  Ordinal ordinal = 0;
  void* result = &ordinal;
  check(driver().pointer_attributes(1, &kPointerDevice, &result, pointer), "find the GPU of some memory");
  return ordinal;
}

std::vector<std::string> Gpu::all_bus_ids() {
  std::vector<std::string> ids(count());
  for (Ordinal ordinal = 0; ordinal < std::ssize(ids); ++ordinal) ids[ordinal] = bus_id_of(ordinal);
  return ids;
}

std::string Gpu::bus_id() const { return bus_id_of(ordinal_); }

int Gpu::attribute(int which) const {
  int value = 0;
  return driver().device_attribute(&value, which, ordinal_) == kSuccess ? value : 0;
}

bool Gpu::can_address(const void* pointer) const {
  const PointerAttributes memory(pointer);
  if (memory.type != kDeviceMemory) return memory.type == kHostMemory;
  if (memory.is_managed != 0 || (memory.device == ordinal_ && memory.access != 0)) return true;
  const Current current(*this);
  return PointerAttributes(pointer).access != 0;
}

bool Gpu::holds(const void* pointer) const {
  const PointerAttributes memory(pointer);
  if (memory.type != kDeviceMemory || memory.is_managed != 0 || memory.device != ordinal_) return false;
  return memory.access != 0 || can_address(pointer);
}

/// At exit CUDA may be shut down before a static object is, and then no kernel is left to wait for.
void Gpu::finish() const {
  const Current current(*this);
  if (const Result result = driver().synchronize_context(); result != kDeinitialized)
    check(result, "finish this process's GPU work");
}

void Gpu::wait_idle() const {
  const Current current(*this);
  find_driver()->synchronize_context();
}

std::string Gpu::uuid() const { return uuid_of(ordinal_); }

std::string Gpu::name() const {
  std::array<char, 128> name{};
  check(driver().device_name(name.data(), name.size() - 1, ordinal_), "read a GPU's name");
  return name.data();
}

}  // namespace farheap::cuda
