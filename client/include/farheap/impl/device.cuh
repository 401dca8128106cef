// The bodies of farheap::Device, which hand each call to operations.hpp with its group as the caller.
#pragma once

namespace farheap {

__device__ inline bool Device::failed() const { return impl::has_failed(table()); }

template <class T>
__device__ T* Device::peer_pointer(T* pointer, int rank) const {
  const impl::Address address = impl::locate(table(), pointer, 1);
  if (!impl::is_rank(table(), rank) || address.region == impl::Region::none) return nullptr;
  return reinterpret_cast<T*>(impl::mapped(table(), address, rank));
}

template <class Group, class T>
__device__ bool Device::put(Group group, T* to, const T* from, std::size_t count, int rank) const {
  return impl::put(group, table(), {to, from, impl::bytes_of<T>(count), rank, true}, {});
}

template <class Group, class T>
__device__ bool Device::put_nbi(Group group, T* to, const T* from, std::size_t count, int rank) const {
  return impl::put(group, table(), {to, from, impl::bytes_of<T>(count), rank, false}, {});
}

template <class Group, class T>
__device__ bool Device::get(Group group, T* to, const T* from, std::size_t count, int rank) const {
  return impl::get(group, table(), {to, from, impl::bytes_of<T>(count), rank, true});
}

template <class Group, class T>
__device__ bool Device::get_nbi(Group group, T* to, const T* from, std::size_t count, int rank) const {
  return impl::get(group, table(), {to, from, impl::bytes_of<T>(count), rank, false});
}

template <class Group, class T>
__device__ bool Device::put_signal(Group group, T* to, const T* from, std::size_t count,
                                   DeviceCounter counter, int rank, std::uint64_t amount) const {
  return impl::put(group, table(), {to, from, impl::bytes_of<T>(count), rank, true},
                   {true, counter.get(), amount});
}

template <class Group, class T>
__device__ bool Device::put_signal_nbi(Group group, T* to, const T* from, std::size_t count,
                                       DeviceCounter counter, int rank, std::uint64_t amount) const {
  return impl::put(group, table(), {to, from, impl::bytes_of<T>(count), rank, false},
                   {true, counter.get(), amount});
}

template <class Group>
__device__ bool Device::signal(Group group, DeviceCounter counter, int rank, std::uint64_t amount) const {
  return impl::put(group, table(), {nullptr, nullptr, 0, rank, false}, {true, counter.get(), amount});
}

__device__ inline std::uint64_t Device::read(DeviceCounter counter) const {
  return impl::count_of(counter.get());
}

template <class Group>
__device__ bool Device::wait(Group group, DeviceCounter counter, std::uint64_t at_least,
                             std::uint64_t timeout_ns) const {
  return impl::led(group, [&] {
    const auto has_arrived = [&] { return impl::count_of(counter.get()) >= at_least; };
    return impl::await<Group>(table(), timeout_ns, has_arrived) == impl::Verdict::ready;
  });
}

template <class Group>
__device__ bool Device::fence(Group group) const {
  return impl::fence(group, table());
}

template <class Group>
__device__ bool Device::quiet(Group group) const {
  return impl::quiet(group, table());
}

template <class Group>
__device__ bool Device::barrier(Group group) const {
  return impl::barrier(group, table());
}

}  // namespace farheap
