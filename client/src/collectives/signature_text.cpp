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
  constexpr std::array kReductions{"sum",     "product",          "min", "max", "and", "or", "xor",
                                   "average", "premultiplied sum"};
  const auto number = [](std::uint64_t argument) { return static_cast<std::int64_t>(argument); };
  const std::string elements = describe_elements(signature);
  switch (signature.call) {
    case FARHEAP_BROADCAST:
    case FARHEAP_GATHER:
    case FARHEAP_SCATTER:
      return cat(" of ", signature.numbers[0], " bytes with root ", signature.root, " (", elements, ')');
    case FARHEAP_SEND:
    case FARHEAP_ALL_GATHER:
    case FARHEAP_ALL_TO_ALL:
      return cat(" of ", signature.numbers[0], " bytes (", elements, ')');
    case FARHEAP_ALL_GATHER_UNEVEN:
    case FARHEAP_ALL_TO_ALL_UNEVEN:
      return signature.numbers[0] > 0 ? " of " + elements : "";
    case FARHEAP_REDUCE_SCATTER:
    case FARHEAP_ALL_REDUCE:
    case FARHEAP_REDUCE:
      return cat(" of ", signature.numbers[0], " bytes",
                 signature.call == FARHEAP_REDUCE ? cat(" with root ", signature.root) : "", " (",
                 signature.reduce < kReductions.size() ? kReductions.at(signature.reduce) : "reduction",
                 " of ", elements, ')');
    case BarrierId::split_strided:
      return cat(" with start ", number(signature.numbers[0]), ", stride ", number(signature.numbers[1]),
                 " and size ", number(signature.numbers[2]));
    case BarrierId::split_2d:
      return cat(" with width ", number(signature.numbers[0]));
    case BarrierId::reserve_scratch:
      return signature.numbers[0] == FARHEAP_GPU ? " for the GPU" : " for the host";
    default:
      return "";
  }
}

std::string describe_call(const Signature& signature) {
  if (signature.call == BarrierId::unknown_call) return "had a bad argument";
  const bool is_refused = signature.error == Signature::bad_argument;
  return cat("called ", name_of_call(signature.call),
             is_refused ? " with a bad argument" : describe_arguments(signature));
}

std::string describe_overflow(const Signature& signature) {
  if (signature.error != Signature::overflow) return "";
  return cat("would get ", signature.numbers[0], " bytes with room for ", signature.numbers[1]);
}

/// It leaves out the ranks for which `describe` has no text.
RankGroups group_ranks(std::span<const Signature> signatures, std::span<const int> ranks,
                       const std::function<std::string(const Signature&)>& describe) {
  RankGroups groups;
  for (std::size_t index = 0; index < signatures.size(); ++index)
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
    return cat("the destination of an ", name_of_call(signatures.front().call),
               " is too short: ", list_groups(overflows), "pass one that holds all that the rank is sent");
  }
  const RankGroups calls = group_ranks(signatures, ranks, describe_call);
  if (std::ranges::count(signatures, Signature::bad_argument, &Signature::error) > 0)
    return cat(list_groups(calls), "the error on the rank with the bad argument says what is wrong with it");
  return cat("ranks disagree: ", list_groups(calls), "every rank must make the same call");
}

}  // namespace farheap::client
