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
  return impl::put(group, table(), {to, from, impl::bytes_of<T>(count), rank, true});
}

template <class Group, class T>
__device__ bool Device::put_nbi(Group group, T* to, const T* from, std::size_t count, int rank) const {
  return impl::put(group, table(), {to, from, impl::bytes_of<T>(count), rank, false});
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
                   impl::counting(counter.get(), amount));
}

template <class Group, class T>
__device__ bool Device::put_signal_nbi(Group group, T* to, const T* from, std::size_t count,
                                       DeviceCounter counter, int rank, std::uint64_t amount) const {
  return impl::put(group, table(), {to, from, impl::bytes_of<T>(count), rank, false},
                   impl::counting(counter.get(), amount));
}

template <class Group>
__device__ bool Device::signal(Group group, DeviceCounter counter, int rank, std::uint64_t amount) const {
  return impl::put(group, table(), {nullptr, nullptr, 0, rank, false}, impl::counting(counter.get(), amount));
}

__device__ inline std::uint64_t Device::read(DeviceCounter counter) const {
  return impl::count_of(counter.get());
}

template <class Group>
__device__ bool Device::wait(Group group, DeviceCounter counter, std::uint64_t at_least,
                             std::uint64_t timeout_ns) const {
  return impl::wait(group, table(), counter.get(), at_least, timeout_ns);
}

template <class Group>
__device__ bool Device::take(Group group, DeviceCounter counter, std::uint64_t amount) const {
  return impl::take(group, table(), counter.get(), amount);
}

template <class Group>
__device__ bool Device::wait(Group group, const Watch& watch, std::uint64_t timeout_ns,
                             std::size_t* met) const {
  const std::uint64_t found = impl::wait_words(group, table(), watch, timeout_ns);
  if (met != nullptr) *met = found == impl::kUnmet ? 0 : found;
  return found != impl::kUnmet;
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
  return impl::quiet(group, table()) &&
         impl::agree(group, table(), *table().world, {FARHEAP_BARRIER}) == impl::Met::agreed;
}

template <class Group>
__device__ bool Device::put_nbi(Group group, const Strided& rows) const {
  return impl::transfer_rows(group, table(), rows, true);
}

template <class Group>
__device__ bool Device::get_nbi(Group group, const Strided& rows) const {
  return impl::transfer_rows(group, table(), rows, false);
}

template <class Group>
__device__ bool Device::put_nbi(Group group, const Transfer* batch, std::size_t count) const {
  return impl::transfer_batch(group, table(), batch, count, true);
}

template <class Group>
__device__ bool Device::get_nbi(Group group, const Transfer* batch, std::size_t count) const {
  return impl::transfer_batch(group, table(), batch, count, false);
}

template <class Group, class T>
__device__ bool Device::put(Group group, const Remote& to, std::size_t offset, const T* from,
                            std::size_t count) const {
  return impl::put(group, table(), {nullptr, from, impl::bytes_of<T>(count), to.rank, true, &to, offset});
}

template <class Group, class T>
__device__ bool Device::get(Group group, T* to, const Remote& from, std::size_t offset,
                            std::size_t count) const {
  return impl::get(group, table(), {to, nullptr, impl::bytes_of<T>(count), from.rank, true, &from, offset});
}

template <class Group, class T>
__device__ bool Device::put_nbi(Group group, const Remote& to, std::size_t offset, const T* from,
                                std::size_t count) const {
  return impl::put(group, table(), {nullptr, from, impl::bytes_of<T>(count), to.rank, false, &to, offset});
}

template <class Group, class T>
__device__ bool Device::get_nbi(Group group, T* to, const Remote& from, std::size_t offset,
                                std::size_t count) const {
  return impl::get(group, table(), {to, nullptr, impl::bytes_of<T>(count), from.rank, false, &from, offset});
}

template <class Group, class T>
__device__ bool Device::put_signal(Group group, const Remote& to, std::size_t offset, const T* from,
                                   std::size_t count, DeviceCounter counter, std::uint64_t amount) const {
  return impl::put(group, table(), {nullptr, from, impl::bytes_of<T>(count), to.rank, true, &to, offset},
                   impl::counting(counter.get(), amount));
}

template <class Group, class T, class Word>
__device__ bool Device::put_signal(Group group, T* to, const T* from, std::size_t count,
                                   const Update<Word>& update, int rank) const {
  return impl::put(group, table(), {to, from, impl::bytes_of<T>(count), rank, true},
                   impl::atomic_for(update));
}

template <class Word>
__device__ bool Device::apply(const Update<Word>& update, int rank) const {
  return impl::apply(impl::Thread(), table(), impl::atomic_for(update), rank, nullptr, false);
}

template <class Word>
__device__ Word Device::fetch(const Update<Word>& update, int rank) const {
  std::conditional_t<sizeof(Word) == 8, std::uint64_t, std::uint32_t> old = 0;
  impl::apply(impl::Thread(), table(), impl::atomic_for(update), rank, &old, true);
  return impl::reinterpret<Word>(old);
}

template <class Word>
__device__ bool Device::fetch_nbi(Word* old, const Update<Word>& update, int rank) const {
  return impl::apply(impl::Thread(), table(), impl::atomic_for(update), rank, old, false);
}

__device__ inline int DeviceTeam::job_rank(int rank) const {
  return rank >= 0 && rank < size() ? team().ranks[rank] : -1;
}

template <class Group, class T>
__device__ bool DeviceTeam::run(Group group, const Collective<T>& collective) const {
  return impl::run_collective<T>(group, fabric().table(), team(), collective) == impl::Met::agreed;
}

}  // namespace farheap
