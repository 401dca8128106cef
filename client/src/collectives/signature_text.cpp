#include "client/src/collectives/signature_text.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "farheap/types.hpp"
#include "proto/fault_text.hpp"

namespace farheap::client {
namespace {

using impl::BarrierId;
using impl::Signature;

/// The ranks for which each text holds.
using RankGroups = std::map<std::string, std::vector<std::uint32_t>>;

unsigned call_of(const Signature& signature) { return signature.pattern & BarrierId::kCallMask; }

std::string describe_elements(const Signature& signature) {
  constexpr std::array kTypes{"int8",           "uint8",           "int16",         "uint16",
                              "int32",          "uint32",          "int64",         "uint64",
                              "float",          "double",          "half",          "bfloat16",
                              "bool",           "complex half",    "complex float", "complex double",
                              "float8_e4m3fn",  "float8_e4m3fnuz", "float8_e5m2",   "float8_e5m2fnuz",
                              "float8_e8m0fnu", "float4_e2m1fn_x2"};
  static_assert(kTypes.size() == FARHEAP_FLOAT4_E2M1FN_X2 + 1);
  const unsigned bytes = signature.element_bytes;
  if (signature.type >= kTypes.size()) return cat(bytes, "-byte elements of type ", signature.type);
  const auto type = static_cast<farheap_type>(signature.type);
  const bool is_scalar = bytes == (type <= FARHEAP_COMPLEX_DOUBLE ? impl::size_of(type) : 1);
  return is_scalar ? kTypes.at(type) : cat(bytes, "-byte elements of ", kTypes.at(type));
}

std::string describe_arguments(const Signature& signature) {
  constexpr std::array kReductions{"sum", "product", "min", "max", "and", "or", "xor"};
  const auto number = [](std::uint64_t argument) { return static_cast<std::int64_t>(argument); };
  const std::string elements = describe_elements(signature);
  switch (call_of(signature)) {
    case FARHEAP_BROADCAST:
      return cat(" of ", signature.count, " bytes with root ", signature.root, " (", elements, ')');
    case FARHEAP_ALL_GATHER:
    case FARHEAP_ALL_TO_ALL:
      return cat(" of ", signature.count, " bytes (", elements, ')');
    case FARHEAP_ALL_TO_ALL_UNEVEN:
      return signature.count > 0 ? " of " + elements : "";
    case FARHEAP_REDUCE_SCATTER:
    case FARHEAP_ALL_REDUCE:
      return cat(" of ", signature.count, " bytes (",
                 signature.reduce < kReductions.size() ? kReductions.at(signature.reduce) : "reduction",
                 " of ", elements, ')');
    case BarrierId::split_strided:
      return cat(" with start ", number(signature.count), ", stride ", number(signature.from), " and size ",
                 number(signature.to));
    case BarrierId::split_2d:
      return cat(" with width ", number(signature.count));
    default:
      return "";
  }
}

std::string describe_call(const Signature& signature) {
  if (call_of(signature) == BarrierId::unknown_call) return "had a bad argument";
  const bool is_refused = signature.complaint == Signature::bad_argument;
  return cat("called ", name_of_call(call_of(signature)),
             is_refused ? " with a bad argument" : describe_arguments(signature));
}

std::string describe_place(std::uint64_t place) {
  return cat(place >> 56U == static_cast<std::uint64_t>(impl::Region::gpu_heap) ? "GPU" : "host", " offset ",
             place << 8U >> 8U);
}

std::string describe_buffers(const Signature& signature) {
  if (signature.from == 0 && signature.to == 0) return "had no symmetric source";
  if (signature.from == 0) return "gathered in place at " + describe_place(signature.to);
  const std::string source = "had its source at " + describe_place(signature.from);
  return signature.to == 0 ? source : cat(source, " and its destination at ", describe_place(signature.to));
}

std::string describe_overflow(const Signature& signature) {
  if (signature.complaint != Signature::overflow) return "";
  return cat("would get ", signature.count, " bytes with room for ", signature.to);
}

/// It leaves out the ranks for which `describe` has no text.
RankGroups group_ranks(std::span<const Signature> signatures, std::span<const int> ranks,
                       const std::function<std::string(const Signature&)>& describe) {
  RankGroups groups;
  for (std::size_t index = 0; index < ranks.size(); ++index)
    groups[describe(signatures[index])].push_back(ranks[index]);
  groups.erase("");
  for (auto& [text, members] : groups) std::ranges::sort(members);
  return groups;
}

std::string list_groups(const RankGroups& groups) {
  std::string list;
  for (const auto& [text, members] : groups) list += cat(describe_ranks(members), ' ', text, "; ");
  return list;
}

}  // namespace

std::string describe_mismatch(std::span<const Signature> signatures, std::span<const int> ranks) {
  if (const RankGroups overflows = group_ranks(signatures, ranks, describe_overflow); !overflows.empty()) {
    return cat("the destination of an uneven all-to-all is too short: ", list_groups(overflows),
               "pass one that holds all that the rank is sent");
  }
  const RankGroups calls = group_ranks(signatures, ranks, describe_call);
  if (std::ranges::count(signatures, Signature::bad_argument, &Signature::complaint) > 0)
    return cat(list_groups(calls), "the error on the rank with the bad argument says what is wrong with it");
  if (calls.size() > 1)
    return cat("ranks disagree: ", list_groups(calls), "every rank must make the same call");
  return cat("every rank ", calls.begin()->first, ", but ",
             list_groups(group_ranks(signatures, ranks, describe_buffers)),
             "a symmetric buffer must be the same place on every rank");
}

}  // namespace farheap::client
