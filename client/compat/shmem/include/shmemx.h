/* OpenSHMEM has every library provide this header for its extensions. farheap's are in farheap/farheap.h. */
#include "shmem.h"
