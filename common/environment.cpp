#include "common/environment.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>

#include "common/failure.hpp"
#include "common/packet_socket.hpp"

namespace farheap {
namespace {

constexpr const char* kSystemDirectory = "/run/farheap";
constexpr const char* kSocketName = "/farheap.sock";
/// The longest directory that leaves room for our names in the 107 bytes of a socket's path.
constexpr std::size_t kLongestRuntimeBase = 86;

}  // namespace

std::optional<std::string> variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string boot_id() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

std::uint64_t namespace_of(const char* kind) {
  struct stat status {};
  stat(cat("/proc/self/ns/", kind).c_str(), &status);
  return status.st_ino;
}

bool is_private_directory(const std::string& directory) {
  struct stat status {};
  return lstat(directory.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::string runtime_directory() {
  if (geteuid() == 0) return kSystemDirectory;
  // Launchers and `su` pass the variable on to where its directory is missing, or is another user's.
  const std::string base = variable("XDG_RUNTIME_DIR").value_or("");
  if (base.starts_with('/') && base.size() <= kLongestRuntimeBase) {
    std::string directory = base + "/farheap";
    if (is_private_directory(directory) || access((base + "/.").c_str(), W_OK) == 0) return directory;
  }
  return cat("/tmp/farheap-", geteuid());
}

void claim_runtime_directory() {
  const std::string directory = runtime_directory();
  if (mkdir(directory.c_str(), 0755) != 0 && errno != EEXIST) {
    throw Failure(Code::unavailable, "cannot create ", quote(directory), ": ", describe_errno(errno),
                  "; give --socket and --secret-file paths elsewhere");
  }
  if (!is_private_directory(directory)) {
    throw Failure(Code::unavailable, quote(directory), " is not a directory that only uid ", geteuid(),
                  " can write; remove it, or give --socket and --secret-file paths elsewhere");
  }
}

std::string default_socket_path() { return runtime_directory() + kSocketName; }

std::string system_socket_path() { return cat(kSystemDirectory, kSocketName); }

std::optional<std::string> find_persistent_daemon() {
  if (auto path = variable("FARHEAP_SOCKET")) return path;
  const std::string users = default_socket_path();
  if (is_private_directory(runtime_directory()) && access(users.c_str(), F_OK) == 0 && is_listened_on(users))
    return users;
  if (is_listened_on(system_socket_path())) return system_socket_path();
  return std::nullopt;
}

bool is_listened_on(const std::string& socket) {
  const int error = connect_packet_socket(create_packet_socket(), socket);
  return error == 0 || error == EAGAIN;  // its backlog is full
}

}  // namespace farheap
