// Regions and exports from inside kernels.
#include "farheap/region.cuh"
#include "tests/harness/endpoints.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/kernels.cuh"

namespace farheap::testing {
namespace {

constexpr std::size_t kKernelBytes = 300 * 1024 + 8;

__global__ void swap_contents(DeviceRegion region, Byte* old, const Byte* fresh) {
  if (region.get(block, old, 8, kKernelBytes) && region.put(block, 8, fresh, kKernelBytes))
    region.quiet(block);
}

__global__ void take_tickets(DeviceRegion region, std::uint64_t* tickets) {
  region.fetch(&tickets[threadIdx.x], 0, FARHEAP_ATOMIC_ADD, 1);
}

__global__ void deliver(DeviceRegion region, const Byte* from) {
  if (region.put_signal(block, 0, from, kKernelBytes)) region.quiet(block);
}

__global__ void await_and_copy(DeviceRegion region, Byte* to) {
  if (region.wait(block, 1)) copy(block, to, region.data<const Byte>(), kKernelBytes);
}

__global__ void read_until_it_fails(DeviceRegion region, std::size_t offset) {
  for (std::uint64_t word = 0; region.fetch(&word, offset, FARHEAP_ATOMIC_READ);) continue;
}

class RegionKernels : public FabricTest {};
const std::vector<Fabric> kRegionFabrics{{Link::direct, Memory::host},
                                         {Link::direct, Memory::gpu},
                                         {Link::libfabric, Memory::host},
                                         {Link::ucx, Memory::gpu}};
ON_FABRICS(RegionKernels, Label::kernels, kRegionFabrics);

KERNEL_TEST_P(RegionKernels, GetPutAndCountBesideTheHostAndReturnWhenTheRegionGoes) {
  with_pair([](const Endpoint& near, const Endpoint& far) {
    const Region made = near.create("weights", 8 + kKernelBytes, memory());
    write_plainly(made.data<Byte>() + 8, noise(kKernelBytes, 1));
    made.publish();
    const Region region = far.open("weights");
    const auto old = upload(Bytes(kKernelBytes));
    const auto fresh = upload(noise(kKernelBytes, 2));
    swap_contents<<<1, 256>>>(region.device(), old.get(), fresh.get());
    finish_kernels();
    expect_bytes(old.get(), noise(kKernelBytes, 1), "the get");
    expect_bytes(made.data<Byte>() + 8, noise(kKernelBytes, 2), "the put");

    const auto tickets = upload(std::vector<std::uint64_t>(128));
    take_tickets<<<1, 128>>>(region.device(), tickets.get());
    std::set<std::uint64_t> distinct;
    for (int i = 0; i < 128; ++i) distinct.insert(made.fetch<std::uint64_t>(0, FARHEAP_ATOMIC_ADD, 1));
    finish_kernels();
    for (const std::uint64_t ticket : download(tickets.get(), 128)) distinct.insert(ticket);
    EXPECT_EQ(distinct.size(), 256);

    read_until_it_fails<<<1, 1>>>(region.device(), 8 + kKernelBytes);
    finish_kernels();
    expect_error(FARHEAP_INVALID_ARGUMENT, {"a kernel has reached outside"}, [&] { region.check(); });
    read_until_it_fails<<<1, 1>>>(region.device(), 0);
    near.remove("weights");
    finish_kernels();
    expect_error(FARHEAP_REMOVED, {}, [&] { region.check(); });
  });
}

KERNEL_TEST_P(RegionKernels, SignalAnExportForWhichAnotherWaits) {
  with_pair([](const Endpoint& near, const Endpoint& far) {
    const Region cache = far.export_new(kKernelBytes, memory());
    const Region target = near.open_handle(cache.handle());
    const auto source = upload(noise(kKernelBytes, 1));
    const auto seen = upload(Bytes(kKernelBytes));
    deliver<<<1, 256>>>(target.device(), source.get());
    await_and_copy<<<1, 256>>>(cache.device(), seen.get());
    finish_kernels();
    expect_bytes(seen.get(), noise(kKernelBytes, 1), "what the kernel saw");
    EXPECT_EQ(cache.count(), 1);
  });
}

}  // namespace
}  // namespace farheap::testing
