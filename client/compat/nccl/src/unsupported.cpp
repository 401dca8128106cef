// Every other function of NCCL 2.32 that takes a communicator or a window, or that promises something.
//
// If one were missing here, a preloaded program would pass farheap's communicator to NCCL's own function.
// They read no argument, so they declare none.
#include "client/compat/nccl/src/errors.hpp"
#include "client/compat/runtime/ending.hpp"

namespace {

constexpr const char* kWindows =
    "farheap has no NCCL windows or device API; use ordinary buffers, or farheap's own API";
constexpr const char* kGrowing = "farheap cannot grow a communicator; make a new one with ncclCommInitRank";
constexpr const char* kPausing =
    "farheap cannot pause a communicator; destroy or abort it, and make a new one";
constexpr const char* kStatistics = "farheap does not report this; see `farheap jobs` and `farheap explain`";

}  // namespace

#define FARHEAP_REFUSE(name, reason)                                      \
  extern "C" __attribute__((visibility("default"))) ncclResult_t name() { \
    farheap::nccl::log_error(#name, reason);                              \
    return ncclInvalidUsage;                                              \
  }

// These return a value and no result, so they cannot report an error.
#define FARHEAP_END_PROCESS(name)                                                   \
  extern "C" __attribute__((visibility("default"))) void name() {                   \
    farheap::compat::end_process(EXIT_FAILURE, farheap::cat(#name ": ", kWindows)); \
  }

FARHEAP_REFUSE(ncclCommWindowRegister, kWindows)
FARHEAP_REFUSE(ncclCommWindowDeregister, kWindows)
FARHEAP_REFUSE(ncclWinGetUserPtr, kWindows)
FARHEAP_REFUSE(ncclDevCommCreate, kWindows)
FARHEAP_REFUSE(ncclDevCommDestroy, kWindows)
FARHEAP_REFUSE(ncclCommQueryProperties, kWindows)
FARHEAP_REFUSE(ncclGetLsaDevicePointer, kWindows)
FARHEAP_REFUSE(ncclGetLsaMultimemDevicePointer, kWindows)
FARHEAP_REFUSE(ncclGetMultimemDevicePointer, kWindows)
FARHEAP_REFUSE(ncclGetPeerDevicePointer, kWindows)
FARHEAP_REFUSE(ncclGetCftDeviceLeInfo, kWindows)
FARHEAP_REFUSE(ncclGetMultimemDeviceLeInfo, kWindows)
FARHEAP_REFUSE(ncclGetPeerDeviceLeInfo, kWindows)
FARHEAP_REFUSE(ncclGinBarrierCreateRequirement, kWindows)
FARHEAP_REFUSE(ncclPutSignal, kWindows)
FARHEAP_REFUSE(ncclSignal, kWindows)
FARHEAP_REFUSE(ncclWaitSignal, kWindows)

FARHEAP_REFUSE(ncclCommGetUniqueId, kGrowing)
FARHEAP_REFUSE(ncclCommGrow, kGrowing)

FARHEAP_REFUSE(ncclCommRevoke, kPausing)
FARHEAP_REFUSE(ncclCommSuspend, kPausing)
FARHEAP_REFUSE(ncclCommResume, kPausing)

FARHEAP_REFUSE(ncclCommMemStats, kStatistics)
FARHEAP_REFUSE(ncclGroupSimulateEnd, kStatistics)

FARHEAP_REFUSE(ncclSetEncryption, "farheap does not take NCCL's keys; see docs/security.md")

FARHEAP_END_PROCESS(ncclTeamWorld)
FARHEAP_END_PROCESS(ncclTeamLsa)
FARHEAP_END_PROCESS(ncclTeamRail)
FARHEAP_END_PROCESS(ncclTeamCft)
FARHEAP_END_PROCESS(ncclTeamCftMultimem)
FARHEAP_END_PROCESS(ncclTeamRankToLsa)
FARHEAP_END_PROCESS(ncclTeamRankToWorld)
