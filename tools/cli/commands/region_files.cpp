// The subcommands of `farheap regions` that go through the client library: load, save and remove.
#include "common/auto_started_daemons.hpp"
#include "common/environment.hpp"
#include "common/keeper_socket.hpp"
#include "farheap/endpoint.hpp"
#include "tools/cli/commands/region_destination.hpp"
#include "tools/cli/commands/region_source.hpp"
#include "tools/cli/commands/regions.hpp"
#include "tools/launch/daemon_status.hpp"
#include "tools/terminal/progress_bar.hpp"

namespace farheap::cli {
namespace {

constexpr std::uint64_t kStepBytes = 8 * kMiB;

Endpoint attach_for(const RegionOptions& options) try {
  return attach({options.socket});
} catch (const Error& error) {
  if (error.status() == FARHEAP_UNAVAILABLE) throw NoDaemon(Failure(Code::unavailable, error.what()));
  throw;
}

/// Calls `use` with an endpoint, and converts the library's errors. An unknown name counts as a wrong
/// argument.
template <class Use>
std::string with_endpoint(const RegionOptions& options, Use use) try {
  return use(attach_for(options));
} catch (const Error& error) {
  const bool is_absent = error.status() == FARHEAP_NOT_FOUND;
  throw Failure(is_absent ? Code::invalid_argument : static_cast<Code>(error.status()), error.what());
}

/// Calls `step` with each offset and length in turn, under a progress bar.
template <class Step>
void in_steps(std::uint64_t bytes, Step step) {
  ProgressBar bar((bytes + kStepBytes - 1) / kStepBytes);
  for (std::uint64_t done = 0; done < bytes; done += kStepBytes) {
    bar.begin(cat(format_size(done), " of ", format_size(bytes)));
    step(done, std::min(kStepBytes, bytes - done));
  }
}

}  // namespace

void restart_crashed_daemon() {
  const std::string socket = local_daemon_socket();
  if (!find_persistent_daemon() && !is_listened_on(socket) && is_listened_on(keeper_socket_for(socket)))
    attach_for({});
}

std::string remove_region(const RegionOptions& options) {
  return with_endpoint(options, [&](const Endpoint& endpoint) {
    endpoint.remove(options.name);
    return cat("Removed ", quote(options.name), ".\n");
  });
}

std::string load_region(const RegionOptions& options) {
  RegionSource source(options.file);
  return with_endpoint(options, [&](const Endpoint& endpoint) {
    const Region region = endpoint.create(options.name, source.bytes(),
                                          options.on_gpu ? Memory::gpu : Memory::host, options.group);
    std::vector<std::byte> step(options.on_gpu ? kStepBytes : 0);
    in_steps(region.bytes(), [&](std::uint64_t offset, std::uint64_t bytes) {
      source.read(options.on_gpu ? step.data() : region.data<std::byte>() + offset, bytes);
      if (options.on_gpu) region.put(offset, step.data(), bytes);
    });
    region.publish(options.time_to_live);
    return cat("Loaded ", format_size(region.bytes()), " into ", quote(options.name), " on node ",
               printable(region.node()), ".\n");
  });
}

/// The buffer is exported, so the daemon fills it directly. Any other buffer would cost a copy and a wait for
/// every few pages.
std::string save_region(const RegionOptions& options) {
  return with_endpoint(options, [&](const Endpoint& endpoint) {
    const Region region = endpoint.open(options.name, {}, options.owner);
    const Region step = endpoint.export_new(std::min(kStepBytes, region.bytes()), Memory::host);
    RegionDestination destination(options.file);
    in_steps(region.bytes(), [&](std::uint64_t offset, std::uint64_t bytes) {
      region.get(step.data<std::byte>(), offset, bytes);
      destination.append(step.data<std::byte>(), bytes);
    });
    destination.finish();
    return cat("Saved ", format_size(region.bytes()), " from node ", printable(region.node()), " in ",
               destination.description(), ".\n");
  });
}

}  // namespace farheap::cli
