// The functions that make, describe and end communicators, and those for memory.
#include <algorithm>
#include <cstring>

#include "client/compat/nccl/src/errors.hpp"
#include "client/compat/nccl/src/group.hpp"
#include "client/compat/nccl/src/handles.hpp"

using namespace farheap;
using namespace farheap::nccl;

namespace {

/// Stores the communicator that `make` returns, at once or when the thread's group ends.
template <class Make>
void create(ncclComm_t* made, Make make) {
  given(made, "the place for the communicator") = nullptr;
  Group::of_this_thread().add([made, make] { *made = hand_over(make()); });
}

void join(ncclComm_t* made, const ncclUniqueId& id, int rank, int size) {
  create(made, [=, device = current_device()] { return Communicator::join(id, rank, size, device, 0); });
}

ncclUniqueId make_id() {
  static_assert(sizeof(farheap_unique_id) <= sizeof(ncclUniqueId));
  farheap_unique_id own{};
  must(farheap_make_unique_id(&own));
  ncclUniqueId id{};
  std::memcpy(id.internal, own.text, sizeof own.text);
  return id;
}

/// Memory lives only as long as its context, so a GPU that has been asked for memory is never closed.
const cuda::Gpu& keep_open(cuda::Ordinal ordinal) {
  static std::mutex mutex;
  static auto* gpus = new std::map<cuda::Ordinal, cuda::Gpu>;
  const std::scoped_lock lock(mutex);
  return gpus->try_emplace(ordinal, ordinal).first->second;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  return guarded(__func__, [&] { given(version, "version") = NCCL_VERSION_CODE; });
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return guarded(__func__, [&] { given(id, "id") = make_id(); });
}

ncclResult_t ncclCommInitRank(ncclComm_t* made, int size, ncclUniqueId id, int rank) {
  return guarded(__func__, [&] { join(made, id, rank, size); });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* /*config*/) {
  return guarded(__func__, [&] { join(made, id, rank, size); });
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* made, int size, int rank, int id_count, ncclUniqueId* ids,
                                      ncclConfig_t* /*config*/) {
  return guarded(__func__,
                 [&] { join(made, given(id_count > 0 ? ids : nullptr, "the list of ids"), rank, size); });
}

ncclResult_t ncclCommInitAll(ncclComm_t* made, int size, const int* devices) {
  return guarded(__func__, [&] {
    given(made, "the place for the communicators");
    if (size < 1) throw Failure(Code::invalid_argument, "a communicator cannot have ", size, " ranks");
    std::vector<std::optional<cuda::Ordinal>> chosen(size);
    for (int rank = 0; rank < size && current_device(); ++rank)
      chosen[rank] = cuda::Gpu(devices != nullptr ? devices[rank] : rank).ordinal();

    const ncclUniqueId id = make_id();
    Group& group = Group::of_this_thread();
    group.start();
    for (int rank = 0; rank < size; ++rank)
      create(made + rank,
             [=, device = chosen[rank]] { return Communicator::join(id, rank, size, device, 1); });
    group.end();
  });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* made, ncclConfig_t* /*config*/) {
  return guarded(__func__, [&] {
    create(made, [=, parent = find_communicator(comm)] { return parent->split(color, key); });
  });
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int* excluded, int excluded_count, ncclComm_t* made,
                            ncclConfig_t* /*config*/, int flags) {
  return guarded(__func__, [&] {
    const int* first = &given(excluded_count > 0 ? excluded : nullptr, "the list of excluded ranks");
    create(made, [=, parent = find_communicator(comm), ranks = std::vector(first, first + excluded_count)] {
      return parent->shrink(ranks, (flags & NCCL_SHRINK_ABORT) != 0);
    });
  });
}

/// Every operation is on its stream when its call returns, so nothing is left to flush.
ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return guarded(__func__, [&] {
    if (comm != nullptr) find_communicator(comm);
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return guarded(__func__, [&] {
    if (comm != nullptr) destroy_communicator(comm);
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return guarded(__func__, [&] {
    if (comm != nullptr) abort_communicator(comm);
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  return guarded(__func__, [&] {
    const bool has_failed = find_communicator(comm)->has_failed();
    if (has_failed) keep_error("a communicator has failed", farheap_last_error());
    given(error, "error") = has_failed ? ncclRemoteError : ncclSuccess;
  });
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* size) {
  return guarded(__func__, [&] { given(size, "size") = find_communicator(comm)->size(); });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return guarded(__func__, [&] { given(rank, "rank") = find_communicator(comm)->rank(); });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return guarded(__func__, [&] { given(device, "device") = find_communicator(comm)->device().value_or(-1); });
}

ncclResult_t ncclMemAlloc(void** pointer, size_t bytes) {
  return guarded(__func__, [&] {
    given(pointer, "pointer") = nullptr;
    const cuda::Current current(keep_open(cuda::Gpu::current()));
    if (bytes > 0) cuda::check(cuda::driver().allocate(pointer, bytes), "allocate GPU memory");
  });
}

ncclResult_t ncclMemFree(void* pointer) {
  return guarded(__func__, [&] {
    if (pointer == nullptr) return;
    const cuda::Current current(keep_open(cuda::Gpu::holding(pointer)));
    cuda::check(cuda::driver().free(pointer), "free GPU memory");
  });
}

/// Collectives take any memory as it is, so a registration has nothing to prepare.
ncclResult_t ncclCommRegister(ncclComm_t comm, void* buffer, size_t /*bytes*/, void** handle) {
  return guarded(__func__, [&] {
    find_communicator(comm);
    given(handle, "handle") = buffer;
  });
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void* /*handle*/) {
  return guarded(__func__, [&] { find_communicator(comm); });
}
