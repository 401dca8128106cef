// nvshmem.h has it all.
#pragma once

#include "nvshmem.h"
