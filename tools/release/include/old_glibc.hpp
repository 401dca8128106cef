// The functions that farheap uses and glibc 2.28 lacks. A release compiles each C++ source with this header.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <cstring>

inline pid_t gettid() { return static_cast<pid_t>(syscall(SYS_gettid)); }

inline int tgkill(pid_t process, pid_t thread, int signal) {
  return static_cast<int>(syscall(SYS_tgkill, process, thread, signal));
}

inline ssize_t getdents64(int directory, void* entries, size_t bytes) {
  return syscall(SYS_getdents64, directory, entries, bytes);
}

/// It allocates nothing, so a forked child may call it.
inline void closefrom(int first) {
  const int directory = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (directory < 0) return;
  alignas(dirent64) std::array<char, 1024> entries{};
  for (ssize_t bytes = 0; (bytes = getdents64(directory, entries.data(), entries.size())) > 0;) {
    for (ssize_t offset = 0; offset < bytes;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(&entries[offset]);
      offset += entry.d_reclen;
      int number = -1;
      std::from_chars(entry.d_name, entry.d_name + std::strlen(entry.d_name), number);
      if (number >= first && number != directory) close(number);
    }
  }
  close(directory);
}
