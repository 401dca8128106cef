#include "daemon/cluster/registry/etcd/entries.hpp"

#include <cctype>
#include <charconv>
#include <nlohmann/json.hpp>

#include "common/failure.hpp"
#include "daemon/base/host_port.hpp"

namespace farheap::daemon::entries {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kMaxValueBytes = 16384;

/// Escapes a name as in a URL, since a job's name may contain any bytes.
std::string escape(const std::string& name) {
  std::string text;
  for (const unsigned char c : name) {
    const bool plain = std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
    text += plain ? std::string(1, static_cast<char>(c)) : cat('%', hex(0x100U + c).substr(3));
  }
  return text;
}

/// The incarnation is text because many readers of JSON keep only 53 bits of a number.
Json entry_of(const wire::Node& owner) {
  return {{"version", kVersion},
          {"node", owner.name()},
          {"address", owner.address()},
          {"incarnation", hex(owner.incarnation())}};
}

std::uint64_t parse_id(std::string_view text) {
  std::uint64_t number = 0;
  if (text.starts_with("0x")) std::from_chars(text.data() + 2, text.data() + text.size(), number, 16);
  if (number == 0) throw Failure(Code::invalid_argument, quote(text), " is not an id");
  return number;
}

}  // namespace

std::string nodes_prefix(const std::string& prefix) { return prefix + "/nodes/"; }

std::string claim_key(const std::string& prefix, std::uint32_t uid, const std::string& job_name) {
  return cat(prefix, "/forming/", uid, '/', escape(job_name));
}

std::string job_key(const std::string& prefix, JobId job) {
  return cat(prefix, "/jobs/", hex(static_cast<std::uint64_t>(job)));
}

std::string successor_key(const std::string& prefix, std::uint32_t uid, std::uint64_t failed) {
  return cat(prefix, "/successors/", uid, '/', hex(failed));
}

std::string encode(const wire::Node& writer, std::uint64_t successor) {
  Json entry = entry_of(writer);
  entry["successor"] = hex(successor);
  return entry.dump();
}

std::uint64_t successor_in(const std::string& key, const std::string& value) {
  owner_of(key, value);  // which checks the form and the version
  const Json successor = Json::parse(value.substr(0, kMaxValueBytes)).value("successor", Json());
  return parse_id(successor.is_string() ? successor.get<std::string>() : successor.dump());
}

std::string encode(const wire::Node& owner) { return entry_of(owner).dump(); }

std::string encode(const wire::Roster& roster) {
  Json entry = entry_of(roster.nodes(0));
  entry.update({{"uid", roster.uid()}, {"name", escape(roster.name())}, {"ranks", roster.ranks_size()}});
  return entry.dump();
}

wire::Node owner_of(const std::string& key, const std::string& value) {
  std::int64_t version = 0;
  try {
    const Json entry = Json::parse(value.substr(0, kMaxValueBytes));
    version = entry.at("version").get<std::int64_t>();
    if (version == kVersion) {
      wire::Node owner;
      owner.set_name(entry.at("node").get<std::string>());
      owner.set_address(HostPort::parse(entry.at("address").get<std::string>()).text());
      owner.set_incarnation(parse_id(entry.at("incarnation").get<std::string>()));
      return owner;
    }
  } catch (const std::exception&) {
    throw Failure(
        Code::incompatible, "etcd's key ", quote(key), " holds ", quote(value),
        ", which is not an entry of farheap's; delete it, or give this cluster a prefix of its own");
  }
  throw Failure(Code::incompatible, "etcd's key ", quote(key), " holds an entry of version ", version,
                ", and release " FARHEAP_RELEASE " reads version ", kVersion,
                "; upgrade this daemon, or give this cluster a prefix of its own");
}

}  // namespace farheap::daemon::entries
