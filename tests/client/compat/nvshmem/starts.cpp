// Starts the NVSHMEM library in the way that its argument names, and checks the job that results. It needs no
// GPU.
#include <shmem.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "farheap/collectives.hpp"
#include "nvshmem/library.h"

#ifdef WITH_MPI
#include <mpi.h>
#endif

#define CHECK(condition) \
  ((condition) ? void() : (std::fprintf(stderr, "not so: %s\n", #condition), std::exit(2)))

namespace {

int size_of(nvshmem_team_t team) { return farheap_team_size(farheap_nvshmem_team("", team)); }

int number_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::atoi(value) : -1;
}

void report_and_finish(int rank, int size) {
  CHECK(nvshmemx_init_status() != NVSHMEM_STATUS_NOT_INITIALIZED);
  CHECK(farheap_nvshmem_my_pe() == rank && farheap_nvshmem_n_pes() == size);
  const auto barrier = farheap::barrier();
  for (nvshmem_team_t team = NVSHMEM_TEAM_WORLD; team <= NVSHMEMX_TEAM_SAME_MYPE_NODE; ++team)
    farheap_nvshmem_run("", team, &barrier, nullptr);
  std::printf("PE %d of %d has %d on its node and %d with its local index\n", rank, size,
              size_of(NVSHMEMX_TEAM_NODE), size_of(NVSHMEMX_TEAM_SAME_MYPE_NODE));
  nvshmem_finalize();
  CHECK(nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED);
}

void split_teams() {
  const nvshmem_team_config_t two{1, 2};
  nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
  nvshmem_team_t row = NVSHMEM_TEAM_INVALID;
  nvshmem_team_t column = NVSHMEM_TEAM_INVALID;
  CHECK(nvshmem_team_split_2d(NVSHMEM_TEAM_WORLD, 1, nullptr, 0, &row, &two,
                              NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS, &column) == 0);
  nvshmem_team_get_config(column, &config);
  CHECK(size_of(row) == 1 && size_of(column) == farheap_nvshmem_n_pes() && config.num_contexts == 2);
  nvshmem_team_destroy(row);
  CHECK(size_of(row) == -1);
  CHECK(nvshmem_team_split_strided(column, 0, 0, 2, nullptr, 0, &row) != 0 && row == NVSHMEM_TEAM_INVALID);
}

void start_plainly() {
  int level = 0;
  CHECK(nvshmem_init_thread(NVSHMEM_THREAD_SINGLE, &level) == 0 && level == NVSHMEM_THREAD_MULTIPLE);
  nvshmem_init();
  nvshmemx_hostlib_finalize();
  split_teams();
  report_and_finish(number_in("FARHEAP_RANK"), number_in("FARHEAP_RANKS"));
}

void start_forked() {
  nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
  nvshmemx_init_attr_t attr = NVSHMEMX_INIT_ATTR_INITIALIZER;
  nvshmemx_set_attr_uniqueid_args(0, 1, &id, &attr);
  CHECK(nvshmemx_hostlib_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attr) == NVSHMEMX_ERROR_INVALID_VALUE);
  CHECK(nvshmemx_get_uniqueid(&id) == 0);
  int rank = 2;
  while (rank > 0 && fork() != 0) --rank;
  for (int times = 0; times < 2; ++times) {
    nvshmemx_set_attr_uniqueid_args(rank, 3, &id, &attr);
    nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attr);
    report_and_finish(rank, 3);
  }
  for (int status = 0; rank == 0 && wait(&status) > 0;) CHECK(status == 0);
}

void start_by_shmem() {
  shmem_init();
  nvshmemx_init_attr(NVSHMEMX_INIT_WITH_SHMEM, nullptr);
  report_and_finish(shmem_my_pe(), shmem_n_pes());
  shmem_finalize();
}

/// Odd and even ranks make a job each.
void start_by_mpi() {
  nvshmemx_init_attr_t attr = NVSHMEMX_INIT_ATTR_INITIALIZER;
#ifdef WITH_MPI
  int rank = 0;
  int size = 0;
  MPI_Comm half = MPI_COMM_NULL;
  nvshmemx_set_attr_mpi_comm_args(&half, &attr);
  CHECK(nvshmemx_hostlib_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attr) != 0);
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attr);
  report_and_finish(rank / 2, size / 2);
  MPI_Finalize();
#else
  attr.mpi_comm = &attr;
  nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attr);
#endif
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view how = argc > 1 ? argv[1] : "";
  if (how == "plain") start_plainly();
  if (how == "forked") start_forked();
  if (how == "shmem") start_by_shmem();
  if (how == "mpi") start_by_mpi();
  if (how == "no-gpu") {
    nvshmem_init();
    CHECK(nvshmem_malloc(8) == nullptr && nvshmemx_init_status() == NVSHMEM_STATUS_IS_BOOTSTRAPPED);
  }
}
