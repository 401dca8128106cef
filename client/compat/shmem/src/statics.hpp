// Makes the program's global and static variables symmetric.
//
// Their pages are replaced by a second mapping of an allocation in the host heap. So each variable also has
// an address in the heap, whose offset is the same on every rank wherever the program was loaded.
#pragma once

#include "farheap/farheap.h"

namespace farheap::shmem {

/// Moves the variables into the heap. Every rank must call it, and no other thread may write such a variable
/// meanwhile. It throws on a rank whose program is not the same build as rank 0's. The pages stay valid after
/// the job has ended.
void share_statics(farheap_job* job);

/// Returns the heap address of a global or static variable. Any other pointer is returned unchanged.
void* in_heap(const void* pointer);

/// Whether `pointer` is to a constant of the program, of which every rank has its own copy.
bool is_constant(const void* pointer);

}  // namespace farheap::shmem
