// The exported calls that start and end the library, and tell modules of it.
#include <algorithm>
#include <vector>

#include "client/compat/nvshmem/src/bootstrap.hpp"
#include "client/compat/nvshmem/src/modules.hpp"
#include "client/compat/nvshmem/src/outcomes.hpp"
#include "client/compat/nvshmem/src/shared_team.hpp"

using namespace farheap;
using namespace farheap::nvshmem;

namespace {

/// Returns the ranks that have the same position within their nodes as this rank has in its node.
std::vector<int> ranks_with_same_local_rank(farheap_job* job) {
  std::map<std::string_view, int> seen;
  std::vector<int> local_ranks(Runtime::size());
  for (int rank = 0; rank < Runtime::size(); ++rank) {
    const char* node = nullptr;
    must(farheap_node_of(job, rank, &node));
    local_ranks[rank] = seen[node]++;
  }
  std::vector<int> ranks;
  for (int rank = 0; rank < Runtime::size(); ++rank) {
    if (local_ranks[rank] == local_ranks[Runtime::rank()]) ranks.push_back(rank);
  }
  return ranks;
}

void predefine_teams(Runtime& runtime) {
  farheap_team* world = farheap_world(runtime.job());
  farheap_team* team = nullptr;
  for ([[maybe_unused]] const int number : {NVSHMEM_TEAM_SHARED, NVSHMEMX_TEAM_NODE}) {
    must(farheap_split_by_node(world, &team));
    runtime.teams().predefine(team);
  }
  const std::vector<int> ranks = ranks_with_same_local_rank(runtime.job());
  must(farheap_form_team(runtime.job(), ranks.data(), static_cast<int>(ranks.size()), &team));
  runtime.teams().predefine(team);
  must(farheap_split_strided(world, 0, 1, Runtime::size(), &team));
  runtime.teams().predefine(team);  // `kOwnTeam`
}

void start(unsigned flags, const nvshmemx_init_attr_t* attr) {
  const std::optional<JoinOptions> given_options =
      Runtime::find() == nullptr ? find_join_options(flags, attr) : std::nullopt;
  farheap_options options{.struct_size = sizeof options};
  if (given_options) {
    options.rank = given_options->rank;
    options.size = given_options->size;
    options.unique_id = given_options->id.text;
  }
  const bool is_first = Runtime::start(&options);
  if (is_first) predefine_teams(Runtime::get());
  gpu_state_if_chosen();
  if (is_first) start_shared_team();
}

template <class Argument>
Argument& given(Argument* pointer) {
  if (pointer == nullptr) throw Failure(Code::invalid_argument, "an argument is null");
  return *pointer;
}

}  // namespace

void nvshmem_init() {
  or_die(__func__, [] { start(0, nullptr); });
}

int nvshmem_init_thread(int /*requested*/, int* provided) {
  or_die(__func__, [] { start(0, nullptr); });
  nvshmem_query_thread(provided);
  return NVSHMEMX_SUCCESS;
}

void nvshmem_query_thread(int* provided) {
  if (provided != nullptr) *provided = NVSHMEM_THREAD_MULTIPLE;
}

int nvshmemx_init_attr(unsigned flags, nvshmemx_init_attr_t* attr) {
  or_die(__func__, [&] { start(flags, attr); });
  return NVSHMEMX_SUCCESS;
}

int nvshmemx_hostlib_init_attr(unsigned flags, nvshmemx_init_attr_t* attr) {
  const char* call = __func__;
  return or_status(call, [&] {
    try {
      start(flags, attr);
    } catch (...) {
      if (Runtime::find() != nullptr) Runtime::die(call);  // the others count on this rank by now
      throw;
    }
  });
}

void nvshmem_finalize() {
  or_die(__func__, [] {
    if (!Runtime::is_last_finish()) return;
    if (GpuState* part = find_gpu_state()) part->await_everything();
    drop_gpu_state();
    Runtime::finish();
  });
}

void nvshmemx_hostlib_finalize() { nvshmem_finalize(); }

int nvshmemx_init_status() {
  if (Runtime::find() == nullptr) return NVSHMEM_STATUS_NOT_INITIALIZED;
  return find_gpu_state() != nullptr ? NVSHMEM_STATUS_IS_INITIALIZED : NVSHMEM_STATUS_IS_BOOTSTRAPPED;
}

int nvshmemx_get_uniqueid(nvshmemx_uniqueid_t* id) {
  return or_status(__func__, [&] { given(id) = make_unique_id(); });
}

int nvshmemx_set_attr_uniqueid_args(int rank, int size, const nvshmemx_uniqueid_t* id,
                                    nvshmemx_init_attr_t* attr) {
  return or_status(__func__, [&] {
    given(attr).args.uid_args = {1, const_cast<nvshmemx_uniqueid_t*>(&given(id)), rank, size};
  });
}

int nvshmemx_set_attr_mpi_comm_args(void* mpi_comm, nvshmemx_init_attr_t* attr) {
  return or_status(__func__, [&] { given(attr).mpi_comm = mpi_comm; });
}

int nvshmemx_cumodule_init(CUmod_st* module) {
  return or_status(__func__, [&] { gpu_state().upload(reinterpret_cast<cuda::Module>(module)); });
}

int nvshmemx_culibrary_init(CUlib_st* library) {
  return or_status(__func__, [&] { gpu_state().upload_to_library(library); });
}

// The library keeps nothing for a module that the program loaded itself.
int nvshmemx_cumodule_finalize(CUmod_st* /*module*/) { return NVSHMEMX_SUCCESS; }
int nvshmemx_culibrary_finalize(CUlib_st* /*library*/) { return NVSHMEMX_SUCCESS; }

void farheap_nvshmem_enrol(uint32_t layout, farheap_nvshmem_upload upload) {
  or_die("nvshmem.h", [&] {
    if (layout != FARHEAP_LAYOUT) {
      throw Failure(Code::incompatible, "kernels were compiled for layout ", layout, " and farheap ",
                    farheap_version(), " has layout ", FARHEAP_LAYOUT,
                    "; rebuild them with the headers of this release");
    }
    register_module(upload);
  });
}

void farheap_nvshmem_withdraw(farheap_nvshmem_upload upload) { unregister_module(upload); }

int farheap_nvshmem_my_pe() { return Runtime::rank(); }

int farheap_nvshmem_n_pes() { return Runtime::size(); }

farheap_job* farheap_nvshmem_job(const char* call, bool needs_gpu) {
  return or_die(call, [&] {
    farheap_job* job = Runtime::get().job();
    needs_gpu ? &gpu_state() : gpu_state_if_chosen();
    return job;
  });
}

void farheap_nvshmem_exit_all(int status) {
  try {
    Runtime::get().exit_all(status);
  } catch (...) {
    Runtime::die("nvshmem_global_exit");
  }
}

void farheap_nvshmem_die(const char* call, const char* reason) { Runtime::die(call, reason); }

void farheap_nvshmem_log(const char* call, const char* text) { Runtime::log(call, text); }
