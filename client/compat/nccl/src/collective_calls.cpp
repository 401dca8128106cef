// The functions that move data, with those for their groups and operators.
#include "client/compat/nccl/src/elements.hpp"
#include "client/compat/nccl/src/errors.hpp"
#include "client/compat/nccl/src/group.hpp"
#include "client/compat/nccl/src/handles.hpp"

using namespace farheap;
using namespace farheap::nccl;

namespace {

/// The arguments that NCCL's functions have between them.
struct Arguments {
  const void* from;
  void* to;
  std::size_t count;
  ncclDataType_t type;
  std::optional<ncclRedOp_t> op;
  int root = 0;
};

/// NCCL ignores the buffers that a rank does not need, so they may hold any pointer.
void drop_unused_buffer(farheap_collective& call) {
  if (call.pattern == FARHEAP_BROADCAST) call.from = call.to;
  if (call.pattern == FARHEAP_SCATTER) call.from = nullptr;
  if (call.pattern == FARHEAP_REDUCE || call.pattern == FARHEAP_GATHER) call.to = nullptr;
}

/// Calls that only move data count bytes, because NCCL lets their ranks differ in the type.
Operation describe(Communicator& communicator, farheap_pattern pattern, const Arguments& arguments,
                   cudaStream_t stream) {
  const auto [from, to, count, nccl_type, op, root] = arguments;
  const farheap_type type = type_of(nccl_type);
  if (root < 0 || root >= communicator.size())
    throw Failure(Code::invalid_argument, "there is no rank ", root, " in a communicator of ",
                  communicator.size());
  if (count > SIZE_MAX / size_of(type))
    throw Failure(Code::invalid_argument, "the count ", count, " is too large");

  Operation operation{{pattern, type, FARHEAP_SUM, root, to, from, count, size_of(type)}, stream};
  if (op) {
    communicator.premultipliers().apply(*op, operation);
  } else {
    operation.call = {pattern, FARHEAP_UINT8, FARHEAP_SUM, root, to, from, count * size_of(type), 1};
  }
  if (root != communicator.rank()) drop_unused_buffer(operation.call);
  return operation;
}

ncclResult_t submit(const char* name, farheap_pattern pattern, const Arguments& arguments, ncclComm_t comm,
                    cudaStream_t stream) {
  return guarded(name, [&] {
    Group& group = Group::of_this_thread();
    try {
      std::shared_ptr<Communicator> communicator = find_communicator(comm);
      const Operation operation = describe(*communicator, pattern, arguments, stream);
      group.add(std::move(communicator), operation);
    } catch (...) {
      group.note_invalid_call();
      throw;
    }
  });
}

}  // namespace

ncclResult_t ncclGroupStart() {
  Group::of_this_thread().start();
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return guarded(__func__, [] { Group::of_this_thread().end(); });
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  return guarded(__func__, [&] {
    ncclRedOp_t& made = given(op, "op");
    made = find_communicator(comm)->premultipliers().add(scalar, type_of(type), residence);
  });
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  return guarded(__func__, [&] { find_communicator(comm)->premultipliers().remove(op); });
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return submit(__func__, FARHEAP_ALL_REDUCE, {from, to, count, type, op}, comm, stream);
}

ncclResult_t ncclReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return submit(__func__, FARHEAP_REDUCE, {from, to, count, type, op, root}, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  return submit(__func__, FARHEAP_REDUCE_SCATTER, {from, to, count, type, op}, comm, stream);
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return submit(__func__, FARHEAP_BROADCAST, {from, to, count, type, {}, root}, comm, stream);
}

ncclResult_t ncclBcast(void* data, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return submit(__func__, FARHEAP_BROADCAST, {data, data, count, type, {}, root}, comm, stream);
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return submit(__func__, FARHEAP_ALL_GATHER, {from, to, count, type}, comm, stream);
}

ncclResult_t ncclAlltoAll(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t comm,
                          cudaStream_t stream) {
  return submit(__func__, FARHEAP_ALL_TO_ALL, {from, to, count, type}, comm, stream);
}

ncclResult_t ncclGather(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  return submit(__func__, FARHEAP_GATHER, {from, to, count, type, {}, root}, comm, stream);
}

ncclResult_t ncclScatter(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                         ncclComm_t comm, cudaStream_t stream) {
  return submit(__func__, FARHEAP_SCATTER, {from, to, count, type, {}, root}, comm, stream);
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return submit(__func__, FARHEAP_SEND, {from, nullptr, count, type, {}, peer}, comm, stream);
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return submit(__func__, FARHEAP_RECEIVE, {nullptr, to, count, type, {}, peer}, comm, stream);
}

// Since 2.32, NCCL has a second form of each collective. Its last argument tunes NCCL's kernels, and is not
// read.
#define FARHEAP_ADD_CONFIG_FORM(name) \
  extern "C" __attribute__((visibility("default"), alias(#name))) decltype(name) name##Config;

FARHEAP_ADD_CONFIG_FORM(ncclAllGather)
FARHEAP_ADD_CONFIG_FORM(ncclAllReduce)
FARHEAP_ADD_CONFIG_FORM(ncclAlltoAll)
FARHEAP_ADD_CONFIG_FORM(ncclBroadcast)
FARHEAP_ADD_CONFIG_FORM(ncclGather)
FARHEAP_ADD_CONFIG_FORM(ncclReduce)
FARHEAP_ADD_CONFIG_FORM(ncclReduceScatter)
FARHEAP_ADD_CONFIG_FORM(ncclScatter)
