#include "client/src/identity.hpp"

#include <algorithm>
#include <cstring>

#include "common/environment.hpp"
#include "common/failure.hpp"
#include "common/units.hpp"
#include "proto/limits.hpp"

namespace farheap::client {
namespace {

/// A caller built against another release has a longer or a shorter struct.
farheap_options widen(const farheap_options* given) {
  constexpr std::size_t kFirstSize = 56;
  static_assert(sizeof(farheap_options) >= kFirstSize);
  farheap_options options{};
  if (given == nullptr) return options;
  if (given->struct_size < kFirstSize || given->struct_size > 4096) {
    throw Failure(Code::invalid_argument, "farheap_options.struct_size is ", given->struct_size,
                  "; set it to sizeof(farheap_options)");
  }
  const auto* bytes = reinterpret_cast<const char*>(given);
  const std::size_t known = std::min(given->struct_size, sizeof options);
  if (std::any_of(bytes + known, bytes + given->struct_size, [](char byte) { return byte != 0; })) {
    throw Failure(Code::incompatible,
                  "an option is set that libfarheap " FARHEAP_RELEASE " does not know; upgrade it");
  }
  std::memcpy(&options, given, known);
  return options;
}

template <class Parse>
auto parse_variable(const char* name, const std::string& value, Parse parse) {
  try {
    return parse(value);
  } catch (const Failure& failure) {
    throw Failure(failure.code(), name, ": ", failure.what());
  }
}

std::string text(const char* given, const char* variable_name, const std::string& otherwise) {
  std::string value =
      given != nullptr && *given != '\0' ? given : variable(variable_name).value_or(otherwise);
  if (value.size() > kMaxNameBytes) {
    throw Failure(Code::invalid_argument, "the value for ", variable_name, " has ", value.size(),
                  " bytes, and the limit is ", kMaxNameBytes);
  }
  return value;
}

std::uint64_t timeout(std::uint64_t given, const char* variable_name, std::uint64_t otherwise) {
  const auto value = variable(variable_name);
  if (given == 0 && value) given = parse_variable(variable_name, *value, parse_duration).count();
  return given != 0 ? given : otherwise;
}

void read_place(Identity& identity) {
  const auto rank = variable("FARHEAP_RANK");
  const auto size = variable("FARHEAP_RANKS");
  if (!rank || !size) {
    throw Failure(Code::invalid_argument, rank ? "FARHEAP_RANKS" : "FARHEAP_RANK",
                  " is not set, so this process has no place in a job; launch it with `farheap run -n N`, ",
                  "set both FARHEAP_RANK and FARHEAP_RANKS, or pass a rank and a size");
  }
  const auto within = [](std::uint64_t least, std::uint64_t most) {
    return [=](const std::string& value) { return static_cast<int>(parse_count(value, least, most)); };
  };
  identity.size = parse_variable("FARHEAP_RANKS", *size, within(1, kMaxRanks));
  identity.rank = parse_variable("FARHEAP_RANK", *rank, within(0, identity.size - 1));
}

}  // namespace

Identity identify(const farheap_options* options) {
  const farheap_options given = widen(options);
  const std::string log = variable("FARHEAP_LOG").value_or("");
  Identity identity{
      .socket = text(given.socket, "FARHEAP_SOCKET", client_socket_path()),
      .name = text(given.name, "FARHEAP_JOB", "default"),
      .secret = text(given.secret, "FARHEAP_JOB_SECRET", ""),
      .rank = given.rank,
      .size = given.size,
      .join_timeout_ns = timeout(given.join_timeout_ns, "FARHEAP_JOIN_TIMEOUT", 300'000'000'000),
      .timeout_ns = timeout(given.timeout_ns, "FARHEAP_TIMEOUT", FARHEAP_FOREVER),
      .verbose = log == "info" || log == "debug"};
  if (given.size == 0 && given.rank == 0) read_place(identity);
  if (identity.rank < 0 || identity.rank >= identity.size || identity.size > static_cast<int>(kMaxRanks)) {
    throw Failure(Code::invalid_argument, "there can be no rank ", identity.rank, " of ", identity.size,
                  "; a size is from 1 to ", kMaxRanks, ", and ranks count from 0");
  }
  return identity;
}

}  // namespace farheap::client
