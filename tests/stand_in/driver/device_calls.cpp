// The entry points for devices and contexts.
#include <algorithm>
#include <cstdio>
#include <map>

#include "common/environment.hpp"
#include "tests/stand_in/driver/address_space.hpp"
#include "tests/stand_in/driver/devices.hpp"
#include "tests/stand_in/driver/stream.hpp"

namespace farheap::stand_in {
namespace {

/// Returns the link between two ordinals, which must differ.
Link link_between(const Devices& devices, cuda::Ordinal from, cuda::Ordinal to) {
  require(from != to, kInvalidDevice);
  devices.check_answers(devices.gpu_at(from));
  devices.check_answers(devices.gpu_at(to));
  return devices.node().link(devices.gpu_at(from), devices.gpu_at(to));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these are the driver's names
extern "C" {

Result cuInit(unsigned /*flags*/) {
  if (!variable(kFolderVariable)) return cuda::kNoDevice;
  Devices::initialise();
  return answer([](Devices& devices) { require(devices.count() > 0, cuda::kNoDevice); });
}

Result cuDriverGetVersion(int* version) {
  *version = (variable(kFolderVariable) ? Node::read() : Node()).driver_version;
  return cuda::kSuccess;
}

Result cuGetErrorString(Result error, const char** text) {
  static const auto* const texts =
      new std::map<Result, const char*>{{cuda::kInvalidValue, "invalid argument"},
                                        {cuda::kOutOfMemory, "out of memory"},
                                        {cuda::kNoDevice, "no device"},
                                        {kInvalidDevice, "invalid device"},
                                        {kInvalidContext, "invalid context"},
                                        {kUnsupportedPtx, "the PTX is too new"},
                                        {kInvalidHandle, "invalid handle"},
                                        {kIllegalAddress, "illegal address"},
                                        {kTooManyPeers, "too many peers"},
                                        {kNotSupported, "not supported"}};
  *text = texts->contains(error) ? texts->at(error) : nullptr;
  return *text != nullptr ? cuda::kSuccess : cuda::kInvalidValue;
}

Result cuDeviceGetCount(int* count) {
  return answer([&](Devices& devices) { *count = devices.count(); });
}

Result cuDeviceGetUuid(cuda::Uuid* uuid, cuda::Ordinal ordinal) {
  return answer([&](Devices& devices) { *uuid = uuid_of(devices.gpu_at(ordinal), devices.node().is_mig); });
}

Result cuDeviceGetUuid_v2(cuda::Uuid* uuid, cuda::Ordinal ordinal) {
  return answer([&](Devices& devices) { *uuid = uuid_of(devices.gpu_at(ordinal)); });
}

Result cuDeviceGetName(char* name, int room, cuda::Ordinal ordinal) {
  return answer([&](Devices& devices) {
    devices.check_answers(devices.gpu_at(ordinal));
    std::snprintf(name, room, "Stand-in GPU");
  });
}

/// The addresses are those of `describe_machine`, if the machine has only GPUs.
Result cuDeviceGetPCIBusId(char* text, int room, cuda::Ordinal ordinal) {
  return answer(
      [&](Devices& devices) { std::snprintf(text, room, "0000:%02X:00.0", 0x10 + devices.gpu_at(ordinal)); });
}

Result cuDeviceGetAttribute(int* value, int attribute, cuda::Ordinal ordinal) {
  return answer([&](Devices& devices) {
    devices.check_answers(devices.gpu_at(ordinal));
    const std::map<int, int> attributes{{cuda::kMultiprocessors, 4},
                                        {cuda::kMapsVirtualMemory, 1},
                                        {cuda::kExportsDescriptors, 1},
                                        {cuda::kHas64BitOperations, devices.node().has_64_bit_operations}};
    *value = attributes.contains(attribute) ? attributes.at(attribute) : 0;
  });
}

Result cuDeviceCanAccessPeer(int* can, cuda::Ordinal from, cuda::Ordinal to) {
  return answer([&](Devices& devices) { *can = link_between(devices, from, to) != Link::none ? 1 : 0; });
}

Result cuDeviceGetP2PAttribute(int* value, int attribute, cuda::Ordinal from, cuda::Ordinal to) {
  return answer([&](Devices& devices) {
    require(attribute == cuda::kNativePeerAtomics);
    *value = link_between(devices, from, to) == Link::nvlink ? 1 : 0;
  });
}

Result cuDevicePrimaryCtxRetain(Context** context, cuda::Ordinal ordinal) {
  return answer([&](Devices& devices) {
    const int gpu = devices.gpu_at(ordinal);
    devices.check_answers(gpu);
    devices.check_health(gpu);
    *context = &devices.context_of(gpu);
    ++(*context)->references;
  });
}

Result cuDevicePrimaryCtxRelease_v2(cuda::Ordinal ordinal) {
  return answer([&](Devices& devices) {
    Context& context = devices.context_of(devices.gpu_at(ordinal));
    require(context.references > 0, kInvalidContext);
    if (--context.references == 0) AddressSpace::get().remove_context(context.gpu);
  });
}

Result cuCtxPushCurrent_v2(Context* context) {
  return answer([&](Devices&) {
    require(context != nullptr && Devices::stack().depth < ContextStack::kMost, kInvalidContext);
    Devices::stack().contexts.at(Devices::stack().depth++) = context;
  });
}

Result cuCtxPopCurrent_v2(Context** context) {
  return answer([&](Devices&) {
    *context = &Devices::stack().top();
    --Devices::stack().depth;
  });
}

Result cuCtxGetDevice(cuda::Ordinal* ordinal) {
  return answer([&](Devices& devices) { *ordinal = devices.ordinal_of(Devices::stack().top().gpu); });
}

Result cuCtxSynchronize() {
  return answer([](Devices& devices) {
    const int gpu = devices.current_gpu();
    for (const Stream::Mark& end : Stream::ends_of_context(gpu)) end.wait();
    devices.check_health(gpu);
  });
}

Result cuCtxGetLimit(std::size_t* value, int /*limit*/) {
  *value = 0;
  return answer([](Devices& devices) { devices.current_gpu(); });
}

Result cuCtxSetLimit(int /*limit*/, std::size_t /*value*/) {
  return answer([](Devices& devices) { devices.current_gpu(); });
}

/// No NIC can reach the stand-in's memory.
Result cuFlushGPUDirectRDMAWrites(int /*target*/, int /*scope*/) { return kNotSupported; }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace farheap::stand_in
