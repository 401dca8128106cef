/* A program that is built in two ways, whose variables have the same size in all but lie differently. */
#include <shmem.h>

#ifdef SWAPPED
long other = 1, inbox = 1;
#else
long inbox = 1, other = 1;
#endif

int main(void) {
  shmem_init();
  shmem_long_p(&inbox, 42, (shmem_my_pe() + 1) % shmem_n_pes());
  shmem_finalize();
  return inbox == 42 && other == 1 ? 0 : 3;
}
