// The definitions of what farheap/device.cuh declares. Only that header includes this one, at its end. Each
// method passes its call to impl/rma or impl/collectives, with the group as the caller.
#pragma once

namespace farheap {

template <class Group, class T>
__device__ void copy(Group group, T* to, const T* from, std::size_t count) {
  group.sync();
  group.copy_out(to, impl::Region::gpu_heap, from, impl::bytes_of<T>(count));
  group.sync();
}

__device__ inline bool Device::failed() const { return impl::has_failed(context()); }

__device__ inline void Device::abandon() const {
  impl::fail(context(), {impl::Fault::Kind::abandoned, 0, 0});
}

template <class T>
__device__ T* Device::peer_pointer(T* pointer, int rank) const {
  const impl::Address address = impl::locate(context(), pointer, 1);
  if (!impl::is_rank(context(), rank) || address.region == impl::Region::none) return nullptr;
  return reinterpret_cast<T*>(impl::mapped(context(), address, rank));
}

template <class Group, class T>
__device__ bool Device::put(Group group, T* to, const T* from, std::size_t count, int rank) const {
  return impl::put_in_kernel(group, context(), {to, from, impl::bytes_of<T>(count), rank, true});
}

template <class T>
__device__ bool Device::put_value(T* to, impl::Exactly<T> value, int rank) const {
  using Bits = impl::BitsOf<T>;
  static_assert(sizeof(T) == sizeof(Bits) && alignof(T) == sizeof(T), "a value is one aligned word");
  const auto bits = impl::reinterpret<Bits>(value);
  const auto [exists, peer_address] = impl::direct_word(context(), reinterpret_cast<Bits*>(to), rank);
  if (!exists) return impl::put_value(impl::Thread(), context(), reinterpret_cast<Bits*>(to), bits, rank);
  *static_cast<volatile Bits*>(peer_address) = bits;
  return true;
}

template <class T>
__device__ bool Device::get_value(T* value, const T* from, int rank) const {
  using Bits = impl::BitsOf<T>;
  static_assert(sizeof(T) == sizeof(Bits) && alignof(T) == sizeof(T), "a value is one aligned word");
  if (const auto [exists, peer_address] =
          impl::direct_word(context(), reinterpret_cast<const Bits*>(from), rank);
      exists) {
    *value = impl::reinterpret<T>(Bits{*static_cast<const volatile Bits*>(peer_address)});
    return true;
  }
  Bits bits = 0;
  const bool ok = impl::get_value(impl::Thread(), context(), bits, reinterpret_cast<const Bits*>(from), rank);
  *value = impl::reinterpret<T>(bits);
  return ok;
}

template <class Group, class T>
__device__ bool Device::put_nbi(Group group, T* to, const T* from, std::size_t count, int rank) const {
  return impl::put_in_kernel(group, context(), {to, from, impl::bytes_of<T>(count), rank, false});
}

template <class Group, class T>
__device__ bool Device::get(Group group, T* to, const T* from, std::size_t count, int rank) const {
  return impl::get_in_kernel(group, context(), {to, from, impl::bytes_of<T>(count), rank, true});
}

template <class Group, class T>
__device__ bool Device::get_nbi(Group group, T* to, const T* from, std::size_t count, int rank) const {
  return impl::get_in_kernel(group, context(), {to, from, impl::bytes_of<T>(count), rank, false});
}

template <class Group, class T>
__device__ bool Device::put_signal(Group group, T* to, const T* from, std::size_t count,
                                   DeviceCounter counter, int rank, std::uint64_t amount) const {
  return impl::put_in_kernel(group, context(), {to, from, impl::bytes_of<T>(count), rank, true},
                             impl::counting(counter.get(), amount));
}

template <class Group, class T>
__device__ bool Device::put_signal_nbi(Group group, T* to, const T* from, std::size_t count,
                                       DeviceCounter counter, int rank, std::uint64_t amount) const {
  return impl::put_in_kernel(group, context(), {to, from, impl::bytes_of<T>(count), rank, false},
                             impl::counting(counter.get(), amount));
}

template <class Group>
__device__ bool Device::signal(Group group, DeviceCounter counter, int rank, std::uint64_t amount) const {
  return impl::put_in_kernel(group, context(), {nullptr, nullptr, 0, rank, false},
                             impl::counting(counter.get(), amount));
}

__device__ inline std::uint64_t Device::read(DeviceCounter counter) const {
  return impl::count_of(counter.get());
}

template <class Group>
__device__ bool Device::wait(Group group, DeviceCounter counter, std::uint64_t at_least,
                             std::uint64_t timeout_ns) const {
  return impl::wait(group, context(), counter.get(), at_least, timeout_ns);
}

template <class Group>
__device__ bool Device::take(Group group, DeviceCounter counter, std::uint64_t amount) const {
  return impl::take(group, context(), counter.get(), amount);
}

template <class Group>
__device__ bool Device::wait(Group group, const Watch& watch, std::uint64_t timeout_ns,
                             std::size_t* met) const {
  const std::uint64_t found = impl::wait_words(group, context(), watch, timeout_ns);
  if (met != nullptr) *met = found == impl::kUnmet ? 0 : found;
  return found != impl::kUnmet;
}

template <class Group>
__device__ bool Device::fence(Group group) const {
  return impl::fence(group, context());
}

template <class Group>
__device__ bool Device::quiet(Group group) const {
  return impl::quiet(group, context());
}

template <class Group>
__device__ bool Device::barrier(Group group) const {
  return impl::run_barrier_in_kernel(group, context(), *context().world, FARHEAP_BARRIER);
}

template <class Group>
__device__ bool Device::put_nbi(Group group, const Strided& rows) const {
  return impl::transfer_in_kernel(group, context(), rows.count, true,
                                  [&](std::uint64_t row) { return impl::row_of(rows, row); });
}

template <class Group>
__device__ bool Device::get_nbi(Group group, const Strided& rows) const {
  return impl::transfer_in_kernel(group, context(), rows.count, false,
                                  [&](std::uint64_t row) { return impl::row_of(rows, row); });
}

template <class Group>
__device__ bool Device::put_nbi(Group group, const Transfer* batch, std::size_t count) const {
  return impl::transfer_in_kernel(group, context(), count, true, [&](std::uint64_t i) { return batch[i]; });
}

template <class Group>
__device__ bool Device::get_nbi(Group group, const Transfer* batch, std::size_t count) const {
  return impl::transfer_in_kernel(group, context(), count, false, [&](std::uint64_t i) { return batch[i]; });
}

template <class Group, class T>
__device__ bool Device::put(Group group, const Remote& to, std::size_t offset, const T* from,
                            std::size_t count) const {
  return impl::put(group, context(), {nullptr, from, impl::bytes_of<T>(count), to.rank, true, &to, offset});
}

template <class Group, class T>
__device__ bool Device::get(Group group, T* to, const Remote& from, std::size_t offset,
                            std::size_t count) const {
  return impl::get(group, context(), {to, nullptr, impl::bytes_of<T>(count), from.rank, true, &from, offset});
}

template <class Group, class T>
__device__ bool Device::put_nbi(Group group, const Remote& to, std::size_t offset, const T* from,
                                std::size_t count) const {
  return impl::put(group, context(), {nullptr, from, impl::bytes_of<T>(count), to.rank, false, &to, offset});
}

template <class Group, class T>
__device__ bool Device::get_nbi(Group group, T* to, const Remote& from, std::size_t offset,
                                std::size_t count) const {
  return impl::get(group, context(),
                   {to, nullptr, impl::bytes_of<T>(count), from.rank, false, &from, offset});
}

template <class Group, class T>
__device__ bool Device::put_signal(Group group, const Remote& to, std::size_t offset, const T* from,
                                   std::size_t count, DeviceCounter counter, std::uint64_t amount) const {
  return impl::put(group, context(), {nullptr, from, impl::bytes_of<T>(count), to.rank, true, &to, offset},
                   impl::counting(counter.get(), amount));
}

template <class Group, class T, class Word>
__device__ bool Device::put_signal(Group group, T* to, const T* from, std::size_t count,
                                   const Update<Word>& update, int rank) const {
  return impl::put_in_kernel(group, context(), {to, from, impl::bytes_of<T>(count), rank, true},
                             impl::atomic_for(update));
}

template <class Group, class T, class Word>
__device__ bool Device::put_signal_nbi(Group group, T* to, const T* from, std::size_t count,
                                       const Update<Word>& update, int rank) const {
  return impl::put_in_kernel(group, context(), {to, from, impl::bytes_of<T>(count), rank, false},
                             impl::atomic_for(update));
}

template <class Word>
__device__ bool Device::apply(const Update<Word>& update, int rank) const {
  const impl::Atomic atomic = impl::atomic_for(update);
  const auto [exists, peer_address] = impl::direct_atomic(context(), atomic, rank);
  if (!exists) return impl::apply(impl::Thread(), context(), atomic, rank, nullptr, false);
  impl::Thread::update(impl::as_global(peer_address), atomic);
  return true;
}

template <class Word>
__device__ Word Device::fetch(const Update<Word>& update, int rank) const {
  Word old{};
  fetch(&old, update, rank);
  return old;
}

template <class Word>
__device__ bool Device::fetch(Word* old, const Update<Word>& update, int rank) const {
  using Bits = impl::BitsOf<Word>;
  const impl::Atomic atomic = impl::atomic_for(update);
  const auto [exists, peer_address] = impl::direct_atomic(context(), atomic, rank);
  if (exists) {
    *old = impl::reinterpret<Word>(static_cast<Bits>(impl::Thread::apply(peer_address, atomic)));
    return true;
  }
  Bits bits = 0;
  const bool ok = impl::apply(impl::Thread(), context(), atomic, rank, &bits, true);
  *old = impl::reinterpret<Word>(bits);
  return ok;
}

template <class Word>
__device__ bool Device::fetch_nbi(Word* old, const Update<Word>& update, int rank) const {
  return impl::apply(impl::Thread(), context(), impl::atomic_for(update), rank, old, false);
}

__device__ inline int DeviceTeam::job_rank(int rank) const {
  return rank >= 0 && rank < size() ? team().ranks[rank] : -1;
}

template <class Group, class T>
__device__ bool DeviceTeam::run(Group group, const Collective<T>& collective) const {
  // A call that is known to move no data then compiles to none of the code that does.
  if (collective.pattern == FARHEAP_SYNC || collective.pattern == FARHEAP_BARRIER)
    return impl::run_barrier_in_kernel(group, fabric().context(), team(), collective.pattern);
  return impl::run_in_kernel<T>(group, fabric().context(), team(), collective);
}

}  // namespace farheap
