#include "common/auto_started_daemons.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "common/environment.hpp"
#include "common/packet_socket.hpp"

namespace farheap {
namespace {

namespace fs = std::filesystem;

/// The longest directory that leaves room for our names in the 107 bytes of a socket's path.
constexpr std::size_t kLongestBase = 72;

std::string fallback_directory() { return cat("/tmp/farheap-own-", geteuid()); }

std::string socket_for(std::string_view key) {
  return cat(auto_started_directory(), '/', hex(fingerprint(key)).substr(2), ".sock");
}

std::string lock_of(const std::string& socket) { return fs::path(socket).replace_extension(".lock"); }

/// Returns false if the file has been removed since it was opened, by its last holder or at the end of a
/// login.
bool is_lock_of(const Descriptor& lock, const std::string& socket) {
  struct stat held {};
  struct stat named {};
  return fstat(lock.get(), &held) == 0 && stat(lock_of(socket).c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

/// Returns the sockets that belong to the directory's files with this extension.
std::vector<std::string> sockets_in(const std::string& directory, std::string_view extension) {
  std::vector<std::string> sockets;
  if (!is_private_directory(directory)) return sockets;
  std::error_code none;
  for (fs::path file : fs::directory_iterator(directory, none)) {
    if (file.extension() == extension) sockets.push_back(file.replace_extension(".sock"));
  }
  return sockets;
}

}  // namespace

std::uint64_t fingerprint(std::string_view text) {
  std::uint64_t sum = 0xcbf29ce484222325;
  for (const char letter : text) sum = (sum ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return sum;
}

/// The host name is included because virtual machines that were cloned while they ran differ in nothing else.
std::uint64_t machine_fingerprint() {
  return fingerprint(cat(boot_id(), ' ', host_name(), ' ', namespace_of("pid"), ' ', namespace_of("net")));
}

/// The variable is checked because launchers and `su` pass it on to places where its directory is missing, or
/// belongs to another user.
std::string auto_started_directory() {
  const auto base = variable("XDG_RUNTIME_DIR");
  const bool is_fit = base && base->starts_with('/') && base->size() <= kLongestBase &&
                      printable(*base) == *base && is_private_directory(*base) &&
                      access(base->c_str(), W_OK) == 0;
  return is_fit ? *base + "/farheap-own" : fallback_directory();
}

void claim_private_directory(const std::string& directory, std::string_view fix) {
  if (mkdir(directory.c_str(), 0700) != 0 && errno != EEXIST) {
    throw Failure(Code::unavailable, "cannot create ", quote(directory), ": ", describe_errno(errno), "; ",
                  fix);
  }
  if (!is_private_directory(directory)) {
    throw Failure(Code::unavailable, quote(directory), " is not a directory that only uid ", geteuid(),
                  " can write; remove it, or ", fix);
  }
  chmod(directory.c_str(), 0700);  // the socket of root's daemon admits whoever can reach it
}

/// A container or a scheduler's job needs a daemon of its own, since it confines its processes to its devices
/// and kills them when it ends.
std::string local_daemon_socket() {
  std::string key = cat(FARHEAP_RELEASE " ", boot_id(), ' ', namespace_of("pid"));
  for (const char* name : {"SLURM_JOB_ID", "SLURM_STEP_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"})
    key += ' ' + variable(name).value_or("");
  return socket_for(key);
}

std::string cluster_daemon_socket(std::string_view id_name) {
  return socket_for(cat(id_name, ' ', machine_fingerprint()));
}

std::string auto_started_log_path(const std::string& socket) {
  return fs::path(socket).replace_filename("log");
}

/// Both directories are searched, since a login may have a runtime directory that an earlier job did not
/// have.
std::vector<std::string> list_auto_started_daemons() {
  std::vector<std::string> directories{auto_started_directory()};
  if (directories.front() != fallback_directory()) directories.push_back(fallback_directory());
  std::vector<std::string> sockets;
  for (const std::string& directory : directories) {
    std::vector<std::pair<fs::file_time_type, std::string>> found;
    std::error_code none;
    for (const std::string& socket : sockets_in(directory, ".sock")) {
      if (is_listened_on(socket)) found.emplace_back(fs::last_write_time(socket, none), socket);
    }
    std::ranges::sort(found, std::greater());
    for (auto& [since, socket] : found) sockets.push_back(std::move(socket));
  }
  return sockets;
}

Descriptor try_lock_daemon(const std::string& socket) {
  const std::string path = lock_of(socket);
  auto lock = Descriptor::checked(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600),
                                  cat("create ", quote(path)));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) throw_errno(cat("lock ", quote(path)));
    return {};
  }
  return is_lock_of(lock, socket) ? std::move(lock) : Descriptor();
}

void remove_daemon_files(const std::string& socket, const Descriptor& lock) {
  if (!is_lock_of(lock, socket)) return;
  unlink(socket.c_str());
  unlink(lock_of(socket).c_str());
}

void sweep_auto_started_directory() {
  for (const std::string& socket : sockets_in(auto_started_directory(), ".lock")) {
    if (const Descriptor lock = try_lock_daemon(socket)) remove_daemon_files(socket, lock);
  }
}

}  // namespace farheap
