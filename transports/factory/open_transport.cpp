#include "transports/factory/open_transport.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "common/failure.hpp"
#include "transports/libfabric/libfabric_transport.hpp"
#include "transports/ucx/ucx_transport.hpp"

namespace farheap {
namespace {

/// Those that could keep a library from opening a NIC, like " FI_PROVIDER='efa'".
std::string list_variables(std::string_view prefix) {
  constexpr std::array kHarmless{"FI_LOG_", "UCX_LOG_", "UCX_TLS=", "UCX_NET_DEVICES="};
  std::string list;
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string_view entry = *next;
    const auto starts_entry = [&](const char* start) { return entry.starts_with(start); };
    if (!entry.starts_with(prefix) || std::ranges::any_of(kHarmless, starts_entry)) continue;
    const std::size_t sign = entry.find('=');
    list += cat(' ', printable(entry.substr(0, sign)), '=', quote(entry.substr(sign + 1)));
  }
  return list;
}

}  // namespace

std::unique_ptr<Transport> open_transport(const TransportRequest& request, BufferPool& pool) {
  // These are listed before any library has had its defaults set.
  static const std::string kUcxVariables = list_variables("UCX_");
  static const std::string kLibfabricVariables = list_variables("FI_");
  const bool is_ucx = request.library == Library::ucx;
  try {
    return is_ucx ? open_ucx_transport(request, pool) : open_libfabric_transport(request, pool);
  } catch (const Failure& failure) {
    const std::string& inherited = is_ucx ? kUcxVariables : kLibfabricVariables;
    if (inherited.empty() || failure.code() != Code::unavailable) throw;
    throw Failure(failure.code(), failure.what(),
                  "; or start the daemon without the variables that it inherited:", inherited);
  }
}

}  // namespace farheap
