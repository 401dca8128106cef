/* An OpenSHMEM program in C, for the wrappers and for pkg-config. Its argument is what it expects GREETING to
 * be. */
#include <shmem.h>
#include <stdlib.h>
#include <string.h>

static int inbox = -1;

int main(int argc, char** argv) {
  const char* greeting = getenv("GREETING");
  shmem_init();
  shmem_int_p(&inbox, shmem_my_pe(), (shmem_my_pe() + 1) % shmem_n_pes());
  shmem_finalize();
  if (argc > 1 && (greeting == NULL || strcmp(greeting, argv[1]) != 0)) return 2;
  return (inbox + 1) % shmem_n_pes() == shmem_my_pe() ? 0 : 1;
}
