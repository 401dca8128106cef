// With -rdc, this is a second translation unit that uses the job.
#include <nvshmem.h>

__device__ int own_mark() { return 1000 * nvshmem_my_pe(); }
