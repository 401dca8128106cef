// The commands that only look at regions. Those that use them are in region_files.cpp.
#include "tools/cli/commands/regions.hpp"

#include <array>
#include <ctime>

#include "proto/regions.hpp"
#include "proto/wire_error.hpp"
#include "tools/launch/daemon_status.hpp"
#include "tools/terminal/figures.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::cli {
namespace {

std::vector<wire::FoundRegion> fetch_regions(const std::string& socket) {
  wire::Request request;
  request.mutable_endpoint()->mutable_list();
  std::vector<wire::FoundRegion> regions;
  ask(socket, request, [&](const wire::Reply& reply) { regions.push_back(reply.region()); });
  std::ranges::sort(regions, {}, [](const wire::FoundRegion& found) {
    return std::tuple(found.record().owner(), found.record().name(), found.record().published_unix_ns());
  });
  return regions;
}

/// The caller's own region is asked for by its name, which costs the same however many there are. Only the
/// whole list has those of other users, and those of nodes that are away.
std::vector<wire::FoundRegion> fetch_candidates(const RegionOptions& options) {
  if (options.owner.empty()) {
    wire::Request request;
    wire::RegionQuery& query = *request.mutable_endpoint()->mutable_find();
    query.set_owner(kOwnUid);
    query.set_name(options.name.substr(0, kMaxNameBytes + 1));
    const wire::Reply reply = ask_once(options.socket, request);
    if (reply.has_region()) return {reply.region()};
    const Failure refusal = to_failure(reply.refused());
    if (refusal.code() == Code::unavailable) throw Failure(refusal);
    if (refusal.code() != Code::peer_lost) return {};
  }
  return fetch_regions(options.socket);
}

bool has_memory(const wire::RegionRecord& record) { return record.kind() != wire::RegionRecord::ENDPOINT; }

std::string kind_of(const wire::RegionRecord& record) {
  if (!has_memory(record)) return "endpoint";
  return record.kind() == wire::RegionRecord::NAMED ? "named" : "export";
}

std::string memory_of(const wire::RegionRecord& record) {
  if (!has_memory(record)) return "";
  return record.gpu().empty() ? "host" : "gpu";
}

/// Nothing for 0.
std::string format_utc(std::uint64_t unix_ns) {
  const auto seconds = static_cast<std::time_t>(unix_ns / 1'000'000'000);
  std::tm parts{};
  std::array<char, 32> text{};
  if (unix_ns != 0 && gmtime_r(&seconds, &parts) != nullptr)
    std::strftime(text.data(), text.size(), "%FT%TZ", &parts);
  return text.data();
}

std::string time_between(std::uint64_t from_unix_ns, std::uint64_t to_unix_ns) {
  return format_age(Duration(std::min(to_unix_ns - std::min(from_unix_ns, to_unix_ns), UINT64_MAX / 2)));
}

Json region_as_json(const wire::FoundRegion& found) {
  const wire::RegionRecord& record = found.record();
  return {{"name", record.name()},
          {"kind", kind_of(record)},
          {"uid", record.owner()},
          {"group", record.is_shared() ? Json(record.group()) : Json()},
          {"node", found.node()},
          {"memory", or_null(memory_of(record))},
          {"gpu", or_null(record.gpu())},
          {"bytes", record.bytes()},
          {"handle", has_memory(record) ? Json(handle_of(record)) : Json()},
          {"published", format_utc(record.published_unix_ns())},
          {"expires", or_null(format_utc(record.expires_unix_ns()))}};
}

}  // namespace

std::string list_regions(const std::string& socket, bool as_json) {
  Json all = Json::array();
  std::vector<Row> rows{
      headings({"NAME", "KIND", "USER", "NODE", "MEMORY", figures("SIZE"), "AGE", "EXPIRES IN"})};
  const std::uint64_t now = unix_now_ns();
  for (const wire::FoundRegion& found : fetch_regions(socket)) {
    const wire::RegionRecord& record = found.record();
    all.push_back(region_as_json(found));
    rows.push_back({record.name(), kind_of(record), user_name(record.owner()), found.node(),
                    memory_of(record), size_or_nothing(record.bytes()),
                    time_between(record.published_unix_ns(), now),
                    record.expires_unix_ns() != 0 ? time_between(now, record.expires_unix_ns()) : "-"});
  }
  if (as_json) return format_json({{"regions", all}});
  return all.empty() ? "You have no regions. `farheap regions load NAME FILE` makes one.\n"
                     : format_table(rows);
}

std::string describe_region(const RegionOptions& options, bool as_json) {
  const std::string owner = options.owner.empty() ? cat(geteuid()) : options.owner;
  for (const wire::FoundRegion& found : fetch_candidates(options)) {
    const wire::RegionRecord& record = found.record();
    if (record.name() != options.name || (owner != cat(record.owner()) && owner != user_name(record.owner())))
      continue;
    if (as_json) return format_json(region_as_json(found));
    std::vector<Row> rows{{"name", record.name()},
                          {"kind", kind_of(record)},
                          {"user", user_name(record.owner())},
                          {"node", found.node()}};
    if (has_memory(record)) {
      rows.insert(rows.end(), {{"memory", record.gpu().empty() ? "host" : record.gpu()},
                               {"size", cat(format_size(record.bytes()), " (", record.bytes(), " bytes)")},
                               {"shared with", record.is_shared() ? cat("group ", record.group()) : "nobody"},
                               {"handle", handle_of(record)}});
    }
    rows.push_back({"published", format_utc(record.published_unix_ns())});
    const std::string end =
        record.kind() == wire::RegionRecord::NAMED ? "when it is removed" : "with its process";
    rows.push_back({"ends", record.expires_unix_ns() != 0 ? format_utc(record.expires_unix_ns()) : end});
    return format_table(rows);
  }
  throw Failure(Code::invalid_argument, "there is no region ", quote(options.name),
                options.owner.empty() ? "" : cat(" that user ", quote(options.owner), " shares with you"),
                "; `farheap regions` lists what there is");
}

}  // namespace farheap::cli
