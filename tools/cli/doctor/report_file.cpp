#include "tools/cli/doctor/report_file.hpp"

#include <gnu/libc-version.h>
#include <sys/utsname.h>

#include <array>
#include <ctime>
#include <fstream>
#include <utility>

#include "tools/cli/commands/topo.hpp"

namespace farheap::cli {
namespace {

std::string name_report() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 64> name{};
  std::strftime(name.data(), name.size(), "farheap-doctor-%Y%m%d-%H%M%S.json", localtime_r(&now, &parts));
  return name.data();
}

Json describe_system(const SystemInfo& info, const GpuInventory& inventory) {
  utsname system{};
  uname(&system);
  Json gpus = Json::array();
  for (const GpuInventory::Gpu& gpu : inventory.gpus)
    gpus.push_back({{"name", gpu.name}, {"mig", gpu.is_mig_instance}, {"dma_buf", gpu.has_dma_buf}});
  return {{"farheap", FARHEAP_RELEASE},
          {"linux", cat(system.release, ' ', system.machine)},
          {"glibc", gnu_get_libc_version()},
          {"driver", or_null(inventory.version)},
          {"driver_cuda", inventory.cuda_version},
          {"nvidia_peermem", inventory.has_peer_memory},
          {"transport", or_null(info.status ? info.status->daemon.transport() : "")},
          {"gpus", gpus},
          {"topology", topology_as_json(info.topology)}};
}

}  // namespace

ReportFile::ReportFile(std::string path) : path_(path.empty() ? name_report() : std::move(path)) {
  if (!std::ofstream(path_, std::ios::app)) {
    throw Failure(Code::invalid_argument, "cannot write the report to ", quote(path_), ": ",
                  describe_errno(errno), "; name another file with --report");
  }
}

void ReportFile::write(const Json& results, const SystemInfo& info, const GpuInventory& inventory) const {
  Json whole{{"system", describe_system(info, inventory)}};
  whole.update(results);
  if (!(std::ofstream(path_) << format_json(whole) << std::flush)) throw_errno(cat("write ", quote(path_)));
}

}  // namespace farheap::cli
