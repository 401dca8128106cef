#include "client/src/bootstrap/rendezvous_file.hpp"

#include <pwd.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "common/auto_started_daemons.hpp"
#include "common/environment.hpp"
#include "common/small_file.hpp"

namespace farheap::client {
namespace {

std::string home_advice() { return cat("for the ranks' machines to meet, ", RendezvousFile::kFix); }

std::string home_directory() {
  if (const auto home = variable("HOME")) return *home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> room{};
  getpwuid_r(geteuid(), &entry, room.data(), room.size(), &found);
  if (found == nullptr)
    throw Failure(Code::unavailable, "uid ", geteuid(), " has no home directory; ", home_advice());
  return found->pw_dir;
}

}  // namespace

RendezvousFile::RendezvousFile(const Identity& identity)
    : directory_(home_directory() + "/.farheap"),
      path_(cat(directory_, "/job-", id_digits(fingerprint(cat(identity.name, '\0', identity.secret)), 13))) {
  claim_private_directory(directory_, home_advice());
}

RendezvousFile::~RendezvousFile() {
  if (is_published_) unlink(path_.c_str());
}

std::optional<UniqueId> RendezvousFile::read() const {
  // NFS remembers for up to a minute that a name is missing, unless its directory is opened again.
  const Descriptor refresh(open(directory_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  try {
    return parse_unique_id(read_small_file(path_, "unique id", kKiB));
  } catch (const Failure& failure) {
    if (failure.code() == Code::exhausted) throw;
    return std::nullopt;
  }
}

void RendezvousFile::publish(const UniqueId& id) {
  remove_old_files();
  const std::string text = cat(to_text(id).text, '\n');
  std::string temporary = path_ + ".XXXXXX";
  const Descriptor file(mkostemp(temporary.data(), O_CLOEXEC));
  is_published_ = file && write(file.get(), text.data(), text.size()) == static_cast<ssize_t>(text.size()) &&
                  fsync(file.get()) == 0 && rename(temporary.c_str(), path_.c_str()) == 0;
  if (is_published_) return;
  const int error = errno;
  if (file) unlink(temporary.c_str());
  throw Failure(Code::unavailable, "cannot write in ", quote(directory_), ": ", describe_errno(error), "; ",
                home_advice());
}

/// Most job names are never used again, so nothing else would replace the file that a killed rank has left.
void RendezvousFile::remove_old_files() const {
  namespace fs = std::filesystem;
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::days(7);
  std::error_code error;
  for (const fs::directory_entry& file : fs::directory_iterator(directory_, error)) {
    if (file.path().filename().string().starts_with("job-") && file.last_write_time(error) < long_ago &&
        !error)
      fs::remove(file, error);
  }
}

}  // namespace farheap::client
