// The functions that farheap uses and glibc 2.28 lacks. A release compiles each C++ source with this header.
#pragma once

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>

inline pid_t gettid() { return static_cast<pid_t>(syscall(SYS_gettid)); }

inline int tgkill(pid_t process, pid_t thread, int signal) {
  return static_cast<int>(syscall(SYS_tgkill, process, thread, signal));
}

inline ssize_t getdents64(int directory, void* entries, size_t bytes) {
  return syscall(SYS_getdents64, directory, entries, bytes);
}

namespace farheap::old_glibc {

/// Calls `visit` with each open descriptor from `first` on. It allocates nothing, so a forked child may use
/// it. Returns 0, or the error that kept it from listing the descriptors.
template <class Visit>
int for_each_descriptor(int first, Visit visit) {
  const int directory = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (directory < 0) return errno;
  alignas(dirent64) std::array<char, 1024> entries{};
  for (ssize_t bytes = 0; (bytes = getdents64(directory, entries.data(), entries.size())) > 0;) {
    for (ssize_t offset = 0; offset < bytes;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(&entries[offset]);
      offset += entry.d_reclen;
      int number = -1;
      std::from_chars(entry.d_name, entry.d_name + std::strlen(entry.d_name), number);
      if (number >= first && number != directory) visit(number);
    }
  }
  close(directory);
  return 0;
}

}  // namespace farheap::old_glibc

inline void closefrom(int first) { farheap::old_glibc::for_each_descriptor(first, close); }

/// This is the system's own function on glibc 2.34 or later. Elsewhere the child closes the descriptors that
/// are open now, so it inherits one that another thread opens without `O_CLOEXEC` before the spawn.
inline int posix_spawn_file_actions_addclosefrom_np(posix_spawn_file_actions_t* actions, int first) {
  using Function = int (*)(posix_spawn_file_actions_t*, int);
  if (void* native = dlsym(RTLD_DEFAULT, "posix_spawn_file_actions_addclosefrom_np"))
    return reinterpret_cast<Function>(native)(actions, first);
  return farheap::old_glibc::for_each_descriptor(
      first, [&](int number) { posix_spawn_file_actions_addclose(actions, number); });
}
