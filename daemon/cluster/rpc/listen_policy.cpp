#include "daemon/cluster/rpc/listen_policy.hpp"

#include "common/failure.hpp"

namespace farheap::daemon {
namespace {

LocalAddress find_advertised(const HostPort& advertised, bool listens_on_loopback) {
  const LocalAddress local = find_local_address(advertised.host).value_or(LocalAddress{});
  // Many machines resolve their own name to 127.0.1.1, which says nothing of how peers come.
  const bool misleading =
      local.loopback && !listens_on_loopback && !advertised.is_numeric() && advertised.host != "localhost";
  return misleading ? LocalAddress{} : local;
}

}  // namespace

LocalAddress resolve_listen_address(Settings& settings) {
  HostPort listen = HostPort::parse(settings.listen);
  const bool advertises = !settings.advertise.empty();
  const std::optional<LocalAddress> bound = listen.is_wildcard() && advertises
                                                ? LocalAddress{listen.host, "", false}
                                                : find_local_address(listen.host);
  if (!bound) {
    throw Failure(Code::invalid_argument, "cannot listen on ", quote(listen.host), ": ",
                  advertises ? "" : "peers are told this address, so ",
                  "it must be one of this machine's: ", describe_local_addresses(),
                  advertises ? "" : "; or listen on 0.0.0.0 or [::], and add --advertise HOST");
  }
  listen.host = bound->numeric_host;
  settings.listen = listen.text();

  LocalAddress local =
      advertises ? find_advertised(HostPort::parse(settings.advertise), bound->loopback) : *bound;
  if (!bound->loopback) check_traffic_allowed(settings, bound->interface);
  if (!local.loopback) check_traffic_allowed(settings, local.interface);
  return local;
}

void check_traffic_allowed(const Settings& settings, const std::string& interface) {
  if (settings.insecure || settings.uses_tls()) return;
  throw Failure(Code::invalid_argument, "traffic", interface.empty() ? "" : cat(" on ", quote(interface)),
                " would leave this machine unencrypted; make certificates with `farheap certs` and add "
                "--tls-dir, or if that network is trusted, add --insecure");
}

}  // namespace farheap::daemon
