#include "tests/deploy/pod.hpp"

#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>

#include "common/failure.hpp"
#include "tests/harness/cluster.hpp"

namespace farheap::testing {
namespace {

namespace fs = std::filesystem;

constexpr int kPodNamespaces = CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWUTS;

void mount_at(const fs::path& place, const fs::path& source, const char* type, unsigned long flags = 0) {
  fs::create_directories(type != nullptr || fs::is_directory(source) ? place : place.parent_path());
  if (!fs::exists(place)) std::ofstream{place};
  if (mount(source.c_str(), place.c_str(), type, flags, nullptr) != 0)
    throw_errno(cat("mount ", place.native()));
}

/// The new root covers the old one's /run, which it has no use for.
void enter_new_root(const fs::path& socket_directory) {
  const fs::path root = "/run";
  fs::current_path(socket_directory);  // which may be in what is about to be covered
  mount_at(root, "tmpfs", "tmpfs");
  const auto bind_into_pod = [&](const fs::path& path) {
    if (fs::exists(path)) mount_at(root / path.relative_path(), path, nullptr, MS_BIND | MS_REC);
  };
  for (const char* path : {"/usr", "/lib", "/lib64", "/etc/ld.so.cache", "/sys", "/dev/null", "/dev/urandom"})
    bind_into_pod(path);
  for (const fs::path& device : fs::directory_iterator("/dev")) {
    if (device.filename().native().starts_with("nvidia")) bind_into_pod(device);
  }
  mount_at(root / "proc", "proc", "proc");
  for (const char* path : {"tmp", "dev/shm"}) mount_at(root / path, "tmpfs", "tmpfs");
  mount_at(root / "run/farheap", ".", nullptr, MS_BIND);
  mount_at(root / "run/farheap", ".", nullptr, MS_BIND | MS_REMOUNT | MS_RDONLY);
  if (chroot(root.c_str()) != 0) throw_errno("enter the pod's root");
  fs::current_path("/");
}

}  // namespace

bool can_make_pods() {
  cli::Process probe([] { return unshare(kPodNamespaces) == 0 ? 0 : 1; });
  return probe.wait(kTestTimeout).value_or(cli::Exit{1, 0}).code == 0;
}

/// The leak checker of `checked` cannot work in process 1.
std::function<int()> in_pod(std::string host_name, std::string socket_directory, std::function<void()> body) {
  return [name = std::move(host_name), directory = std::move(socket_directory), body = std::move(body)] {
    if (unshare(kPodNamespaces) != 0) return 1;
    if (const pid_t first = fork(); first != 0) {
      int status = 0;
      return waitpid(first, &status, 0) == first && WIFEXITED(status) ? WEXITSTATUS(status) : 1;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      keep_mounts_private();
      enter_new_root(directory);
      if (sethostname(name.data(), name.size()) != 0) throw_errno("name the pod");
      setenv("HOSTNAME", name.c_str(), 1);
      body();
    } catch (const std::exception& error) {
      ADD_FAILURE() << "in pod " << name << ": " << error.what();
    }
    return ::testing::Test::HasFailure() ? 1 : 0;
  };
}

void keep_mounts_private() {
  if (unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0)
    throw_errno("make a mount namespace");
}

void become_user(unsigned uid) {
  if (setgroups(0, nullptr) != 0 || setresgid(uid, uid, uid) != 0 || setresuid(uid, uid, uid) != 0)
    throw_errno(cat("become uid ", uid));
  prctl(PR_SET_DUMPABLE, 1);  // the change has reset both
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

}  // namespace farheap::testing
