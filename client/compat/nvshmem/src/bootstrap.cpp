#include "client/compat/nvshmem/src/bootstrap.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <vector>

#include "client/compat/runtime/runtime.hpp"

namespace farheap::nvshmem {
namespace {

constexpr int kIdVersion = 0x66680002;  // "fh", 2: `internal` starts with a `farheap_unique_id`

static_assert(sizeof(nvshmemx_uniqueid_t) == 128);

JoinOptions parse_id(const nvshmemx_uniqueid_t& id, int rank, int size) {
  if (id.version != kIdVersion) {
    throw Failure(Code::invalid_argument,
                  "the unique id is not from farheap's nvshmemx_get_uniqueid; make it on one rank, and send "
                  "all of its ",
                  sizeof id, " bytes to the others");
  }
  if (rank < 0 || rank >= size)
    throw Failure(Code::invalid_argument, "there can be no rank ", rank, " of ", size);
  JoinOptions options{{}, rank, size};
  std::memcpy(options.id.text, id.internal, sizeof options.id.text - 1);
  return options;
}

/// A symbol of the program's MPI or OpenSHMEM. They are looked up and not linked, so that one build serves
/// every implementation, whether the program links it or loads it, and whichever header it includes first.
void* find_symbol(const char* name) {
  if (void* symbol = dlsym(RTLD_DEFAULT, name)) return symbol;
  std::vector<std::string> libraries;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(object->dlpi_name);
        return 0;
      },
      &libraries);
  for (const std::string& path : libraries) {  // for one that was loaded privately, as Python does
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    void* symbol = dlsym(library, name);
    dlclose(library);
    if (symbol != nullptr) return symbol;
  }
  return nullptr;
}

template <class Result, class... Arguments>
Result call(const char* name, Arguments... arguments) {
  void* function = find_symbol(name);
  if (function == nullptr) {
    throw Failure(Code::unavailable, "the process has no ", name,
                  "; link its library as a shared one and initialise it first, or start by unique id");
  }
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

template <class... Arguments>
void call_mpi(const char* name, Arguments... arguments) {
  if (const int error = call<int>(name, arguments...); error != 0)
    throw Failure(Code::unavailable, name, " failed with MPI error ", error);
}

template <class Handle>
JoinOptions broadcast_id(const void* communicator, Handle byte_type) {
  const Handle all = *static_cast<const Handle*>(communicator);
  int rank = 0;
  int size = 0;
  call_mpi("MPI_Comm_rank", all, &rank);
  call_mpi("MPI_Comm_size", all, &size);
  nvshmemx_uniqueid_t id = make_unique_id();
  call_mpi("MPI_Bcast", &id, static_cast<int>(sizeof id), byte_type, 0, all);
  return parse_id(id, rank, size);
}

/// Handles are pointers in Open MPI, and integers in MPICH and those that share its ABI.
JoinOptions bootstrap_with_mpi(const void* communicator) {
  constexpr int kMpichByte = 0x4c00010d;
  if (communicator == nullptr)
    throw Failure(Code::invalid_argument, "`mpi_comm` is null; point it to an MPI_Comm");
  int is_initialised = 0;
  call_mpi("MPI_Initialized", &is_initialised);
  if (is_initialised == 0)
    throw Failure(Code::invalid_argument, "MPI is not initialised; call MPI_Init first");
  if (void* byte_type = find_symbol("ompi_mpi_byte")) return broadcast_id(communicator, byte_type);
  if (find_symbol("MPIR_Dup_fn") != nullptr) return broadcast_id(communicator, kMpichByte);
  throw Failure(Code::incompatible, "this MPI has the ABI of neither Open MPI nor MPICH; start by unique id");
}

JoinOptions bootstrap_with_shmem() {
  nvshmemx_uniqueid_t id = make_unique_id();
  void* shared = call<void*>("shmem_malloc", sizeof id);
  if (shared == nullptr) throw Failure(Code::exhausted, "shmem_malloc has no room for a unique id");
  std::memcpy(shared, &id, sizeof id);
  call<void>("shmem_barrier_all");
  call<void>("shmem_getmem", &id, shared, sizeof id, 0);
  call<void>("shmem_free", shared);
  return parse_id(id, call<int>("shmem_my_pe"), call<int>("shmem_n_pes"));
}

}  // namespace

nvshmemx_uniqueid_t make_unique_id() {
  farheap_unique_id native{};
  compat::must(farheap_make_unique_id(&native));
  nvshmemx_uniqueid_t id{kIdVersion, {}};
  std::memcpy(id.internal, &native, sizeof native);
  return id;
}

std::optional<JoinOptions> find_join_options(unsigned flags, const nvshmemx_init_attr_t* attr) {
  if (flags == 0) return std::nullopt;
  if (flags == NVSHMEMX_INIT_WITH_SHMEM) return bootstrap_with_shmem();
  if (flags != NVSHMEMX_INIT_WITH_MPI_COMM && flags != NVSHMEMX_INIT_WITH_UNIQUEID)
    throw Failure(Code::invalid_argument, "the flags are ", flags, "; pass 0 or one of NVSHMEMX_INIT_WITH_*");
  if (attr == nullptr) throw Failure(Code::invalid_argument, "the attributes are null");
  if (flags == NVSHMEMX_INIT_WITH_MPI_COMM) return bootstrap_with_mpi(attr->mpi_comm);
  const nvshmemx_uniqueid_args_t& given = attr->args.uid_args;
  if (given.id == nullptr)
    throw Failure(Code::invalid_argument,
                  "the attributes have no unique id; call nvshmemx_set_attr_uniqueid_args");
  return parse_id(*given.id, given.myrank, given.nranks);
}

}  // namespace farheap::nvshmem
