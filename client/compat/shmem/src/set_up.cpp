#include "client/compat/shmem/src/set_up.hpp"

#include <atomic>
#include <cstdio>
#include <cstring>

#include "client/compat/shmem/src/collectives.hpp"
#include "client/compat/shmem/src/statics.hpp"
#include "common/environment.hpp"

namespace farheap::shmem {
namespace {

farheap_team* find(shmem_team_t team) { return Runtime::get().teams().find(number_of(team)); }

compat::Teams::Child child_with(const shmem_team_config_t* config, long mask) {
  return {config != nullptr && (mask & SHMEM_TEAM_NUM_CONTEXTS) != 0 ? config->num_contexts : 0};
}

void announce() {
  if (Runtime::rank() != 0) return;
  if (variable("SHMEM_VERSION") || variable("SMA_VERSION"))
    std::printf("OpenSHMEM %d.%d by farheap %s\n", SHMEM_MAJOR_VERSION, SHMEM_MINOR_VERSION,
                farheap_version());
  if (variable("SHMEM_INFO") || variable("SMA_INFO")) {
    std::puts(
        "SHMEM_VERSION         prints the version\n"
        "SHMEM_INFO            prints this\n"
        "SHMEM_SYMMETRIC_SIZE  is not needed, since the heap grows\n"
        "SHMEM_DEBUG           does nothing; set FARHEAP_LOG=info");
  }
}

}  // namespace

int rank_of(shmem_ctx_t ctx, int pe) {
  if (team_of(ctx) == 0) return pe;
  if (ctx == SHMEM_CTX_INVALID) throw Failure(Code::invalid_argument, "the context is SHMEM_CTX_INVALID");
  const farheap_team* team = Runtime::get().teams().at(team_of(ctx));
  const int rank = farheap_team_translate(team, pe, farheap_world(job()));
  if (rank >= 0) return rank;
  throw Failure(Code::invalid_argument, "there is no PE ", pe, " in the context's team; use one from 0 to ",
                farheap_team_size(team) - 1);
}

namespace routines {

void init() {
  if (!Runtime::start(nullptr)) return;
  farheap_team* neighbours = nullptr;
  must(farheap_split_by_node(farheap_world(job()), &neighbours));
  Runtime::get().teams().predefine(neighbours);
  forget_all_teams();
  for (farheap_team* team : {farheap_world(job()), neighbours}) prepare_team(team);
  const SetInUse formed_now({0, 0, n_pes()});
  share_statics(job());
  announce();
}

int init_thread(int /*requested*/, int* provided) {
  init();
  if (provided != nullptr) query_thread(provided);
  return 0;
}

void finalize() {
  if (Runtime::is_last_finish()) Runtime::finish();
}

int addr_accessible(const void* address, int pe) {
  if (is_constant(address)) return pe_accessible(pe);
  void* peer = nullptr;
  return farheap_peer_pointer(job(), in_heap(address), pe, &peer) == FARHEAP_OK ? 1 : 0;
}

void* ptr(const void* address, int pe) {
  void* peer = nullptr;
  if (farheap_peer_pointer(job(), in_heap(address), pe, &peer) != FARHEAP_OK) return nullptr;
  return pe == my_pe() ? const_cast<void*>(address) : peer;
}

void info_get_version(int* major, int* minor) {
  *major = SHMEM_MAJOR_VERSION;
  *minor = SHMEM_MINOR_VERSION;
}

void info_get_name(char* name) { std::memcpy(name, SHMEM_VENDOR_STRING, sizeof SHMEM_VENDOR_STRING); }

void* allocate(std::size_t size, long /*hints*/) {
  return Runtime::get().allocate("shmem_malloc", FARHEAP_HOST, size);
}

void* allocate_array(std::size_t count, std::size_t size) {
  return Runtime::get().allocate("shmem_calloc", FARHEAP_HOST, compat::product(count, size));
}

void* align(std::size_t alignment, std::size_t size) {
  return Runtime::get().allocate("shmem_align", FARHEAP_HOST, size, alignment);
}

void* reallocate(void* pointer, std::size_t size) {
  return Runtime::get().reallocate("shmem_realloc", farheap_world(job()), FARHEAP_HOST, pointer, size);
}

void release(void* pointer) {
  if (pointer != nullptr) Runtime::get().release(farheap_world(job()), pointer);
}

int team_my_pe(shmem_team_t team) { return farheap_team_rank(find(team)); }

int team_n_pes(shmem_team_t team) { return farheap_team_size(find(team)); }

int team_get_config(shmem_team_t team, long mask, shmem_team_config_t* config) {
  const bool wants_contexts = (mask & SHMEM_TEAM_NUM_CONTEXTS) != 0;
  if (find(team) == nullptr || (wants_contexts && config == nullptr)) return 1;
  if (wants_contexts) config->num_contexts = Runtime::get().teams().contexts(number_of(team));
  return 0;
}

int team_translate_pe(shmem_team_t from, int pe, shmem_team_t to) {
  return farheap_team_translate(find(from), pe, find(to));
}

void* team_ptr(shmem_team_t team, const void* address, int pe) {
  return ptr(address, team_translate_pe(team, pe, SHMEM_TEAM_WORLD));
}

int team_split_strided(shmem_team_t parent, int start, int stride, int size,
                       const shmem_team_config_t* config, long mask, shmem_team_t* team) {
  auto child = child_with(config, mask);
  const bool has_split = Runtime::get().teams().split_strided("shmem_team_split_strided", number_of(parent),
                                                              start, stride, size, child);
  *team = handle_of(child.number);
  prepare_team(find(*team));
  return has_split ? 0 : 1;
}

int team_split_2d(shmem_team_t parent, int width, const shmem_team_config_t* row_config, long row_mask,
                  shmem_team_t* row, const shmem_team_config_t* column_config, long column_mask,
                  shmem_team_t* column) {
  auto across = child_with(row_config, row_mask);
  auto down = child_with(column_config, column_mask);
  const bool has_split =
      Runtime::get().teams().split_2d("shmem_team_split_2d", number_of(parent), width, across, down);
  *row = handle_of(across.number);
  *column = handle_of(down.number);
  for (shmem_team_t made : {*row, *column}) prepare_team(find(made));
  return has_split ? 0 : 1;
}

void team_destroy(shmem_team_t team) {
  if (team == SHMEM_TEAM_INVALID) return;
  must(farheap_quiet(job()));  // its contexts go with it
  forget_team(native(team));
  Runtime::get().teams().destroy(number_of(team));
}

int team_create_ctx(shmem_team_t team, long /*options*/, shmem_ctx_t* ctx) {
  static std::atomic<std::uintptr_t> made = 0;
  const std::uintptr_t handle = ++made * kTeamHandles + reinterpret_cast<std::uintptr_t>(team);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  *ctx = find(team) != nullptr ? reinterpret_cast<shmem_ctx_t>(handle) : SHMEM_CTX_INVALID;
  return *ctx != SHMEM_CTX_INVALID ? 0 : 1;
}

int ctx_get_team(shmem_ctx_t ctx, shmem_team_t* team) {
  *team = handle_of(team_of(ctx));
  return ctx != SHMEM_CTX_INVALID ? 0 : 1;
}

}  // namespace routines
}  // namespace farheap::shmem
