#include "tests/client/compat/shmem/world.hpp"

shmem_ctx_t farheap::testing::backwards() {
  static shmem_ctx_t context = SHMEM_CTX_INVALID;
  if (context != SHMEM_CTX_INVALID) return context;
  shmem_team_t team = SHMEM_TEAM_INVALID;
  shmem_team_split_strided(SHMEM_TEAM_WORLD, pes() - 1, -1, pes(), nullptr, 0, &team);
  shmem_team_create_ctx(team, SHMEM_CTX_PRIVATE, &context);
  return context;
}

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  int level = SHMEM_THREAD_SINGLE;
  if (shmem_init_thread(SHMEM_THREAD_MULTIPLE, &level) != 0 || level != SHMEM_THREAD_MULTIPLE) return 1;
  farheap::testing::backwards();
  const int status = RUN_ALL_TESTS();
  shmem_finalize();
  return status;
}
