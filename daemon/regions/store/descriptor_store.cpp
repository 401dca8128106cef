#include "daemon/regions/store/descriptor_store.hpp"

#include <sys/mman.h>
#include <systemd/sd-daemon.h>

#include <cstdlib>
#include <filesystem>
#include <map>

#include "common/environment.hpp"
#include "daemon/base/log.hpp"

namespace farheap::daemon {
namespace {

constexpr std::string_view kStorePrefix = "farheap1-";
constexpr std::string_view kMemorySuffix = "-memory";
constexpr std::string_view kRecordSuffix = "-record";
constexpr const char* kRecordFileName = "farheap-record";
constexpr std::size_t kLongestRecord = 4096;
/// systemd passes all names in one variable, and no program can start with a variable of over 128 KiB. The
/// two names of a region take up to 96 bytes.
constexpr std::size_t kMostStored = 1300;

using NamedDescriptors = std::map<std::string, Descriptor>;

std::string stem_of(const RegionKey& key) { return cat(kStorePrefix, key.first, '-', key.second); }

/// systemd would drop a descriptor that reports an error when it is polled, as a driver's may.
void store_descriptor(const std::string& name, const Descriptor& descriptor) {
  const int number = descriptor.get();
  const int result =
      sd_pid_notify_with_fds(0, 0, cat("FDSTORE=1\nFDPOLL=0\nFDNAME=", name).c_str(), &number, 1);
  if (result < 0) throw Failure(Code::unavailable, describe_errno(-result));
}

void unstore(const std::string& name) { sd_notify(0, cat("FDSTOREREMOVE=1\nFDNAME=", name).c_str()); }

bool read_record(const Descriptor& file, wire::RegionRecord& record) {
  std::string bytes(kLongestRecord, '\0');
  const ssize_t size = pread(file.get(), bytes.data(), bytes.size(), 0);
  return size > 0 && record.ParseFromArray(bytes.data(), static_cast<int>(size));
}

bool is_record_file(const Descriptor& file) {
  std::error_code none;
  const std::string target = std::filesystem::read_symlink(cat("/proc/self/fd/", file.get()), none);
  return target.starts_with(cat("/memfd:", kRecordFileName, ' '));
}

/// The unit has systemd leave out the names, since a store that an earlier release has filled can have too
/// many. The two descriptors of a region were stored one after the other, and systemd keeps them next to each
/// other. If any is not in such a pair, none is given a name, so that no region can get another's memory.
NamedDescriptors name_by_position(std::vector<Descriptor> descriptors) {
  NamedDescriptors named;
  for (std::size_t i = 0; i + 1 < descriptors.size(); i += 2) {
    Descriptor& record_file = descriptors[i];
    Descriptor& memory = descriptors[i + 1];
    if (is_record_file(memory)) std::swap(record_file, memory);
    wire::RegionRecord record;
    if (is_record_file(memory) || !is_record_file(record_file) || !read_record(record_file, record)) break;
    named[cat(stem_of(key_of(record)), kRecordSuffix)] = std::move(record_file);
    named[cat(stem_of(key_of(record)), kMemorySuffix)] = std::move(memory);
  }
  if (named.size() == descriptors.size()) return named;
  log::error("systemd has kept ", descriptors.size(),
             " descriptors that cannot be matched without their names; ",
             "restart the daemon once without the unit's UnsetEnvironment");
  return {};
}

NamedDescriptors inherited_descriptors() {
  char** names = nullptr;
  const int count = sd_listen_fds_with_names(0, &names);
  const bool has_names = variable("LISTEN_FDNAMES").has_value();
  NamedDescriptors named;
  std::vector<Descriptor> unnamed;
  for (int i = 0; i < count; ++i) {
    Descriptor descriptor(SD_LISTEN_FDS_START + i);
    if (has_names) {
      named[names[i]] = std::move(descriptor);
    } else {
      unnamed.push_back(std::move(descriptor));
    }
    std::free(names[i]);
  }
  std::free(static_cast<void*>(names));
  return has_names ? std::move(named) : name_by_position(std::move(unnamed));
}

}  // namespace

bool DescriptorStore::is_offered() { return variable("NOTIFY_SOCKET").has_value(); }

/// The record goes in first and comes out last, so that a crash between the two leaves no memory behind.
void DescriptorStore::put(const wire::RegionRecord& record, const Descriptor& memory) {
  if (!is_offered()) return;
  try {
    if (keys_.size() >= kMostStored) {
      throw Failure(Code::exhausted, "it can pass on ", kMostStored,
                    " regions; run the keeper as a unit of its ", "own, or give this unit KillMode=process");
    }
    const auto file = Descriptor::checked(memfd_create(kRecordFileName, MFD_CLOEXEC), "create a record");
    const std::string bytes = record.SerializeAsString();
    if (write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) throw_errno("write a record");
    keys_.insert(key_of(record));
    store_descriptor(cat(stem_of(key_of(record)), kRecordSuffix), file);
    store_descriptor(cat(stem_of(key_of(record)), kMemorySuffix), memory);
  } catch (const Failure& failure) {
    log::warning("systemd will not keep ", describe(record), " for the next daemon: ", failure.what());
  }
}

void DescriptorStore::remove(const RegionKey& key) {
  if (keys_.erase(key) == 0) return;
  unstore(cat(stem_of(key), kMemorySuffix));
  unstore(cat(stem_of(key), kRecordSuffix));
}

void DescriptorStore::clear() {
  while (!keys_.empty()) remove(RegionKey(*keys_.begin()));
}

std::vector<DescriptorStore::Stored> DescriptorStore::take() {
  NamedDescriptors descriptors = inherited_descriptors();
  std::vector<Stored> regions;
  for (const auto& [name, file] : descriptors) {
    if (name.starts_with(kStorePrefix) && name.ends_with(kMemorySuffix)) continue;
    wire::RegionRecord record;
    if (!name.starts_with(kStorePrefix) || !read_record(file, record) ||
        name != cat(stem_of(key_of(record)), kRecordSuffix)) {
      log::warning("systemd has kept ", quote(name),
                   ", which release " FARHEAP_RELEASE " cannot read; it stays there");
    } else if (const auto memory = descriptors.find(cat(stem_of(key_of(record)), kMemorySuffix));
               memory != descriptors.end()) {
      keys_.insert(key_of(record));
      regions.push_back({record, std::move(memory->second)});
    } else {
      log::warning("systemd has not kept ", describe(record),
                   "; if its store is full, raise FileDescriptorStoreMax");
      unstore(name);
    }
  }
  return regions;
}

}  // namespace farheap::daemon
