// A mixture-of-experts layer, and what its host and GPU versions have in common.
//
// Each rank has tokens of its own, and expert `e` is on rank `e % ranks`. A ticket is a number that
// gives a token its slot in a rank's inbox. A round has four steps:
//
//   reserve   one fetch-add on each rank takes a range of tickets, one for each token that will go there
//   dispatch  a token and its route go to the slot of the expert's inbox that their ticket names
//   experts   each slot is transformed in place, and sent back to where its route says
//   combine   a token's answers are summed with their weights, best expert first
//
// Tickets and counters only grow, so nothing is reset between rounds.
#pragma once

#include <cstddef>
#include <cstdint>

#include "anywhere.hpp"
#include "farheap/farheap.hpp"

constexpr int kWidth = 7168;
constexpr int kChoices = 8;  ///< experts for each token

struct alignas(16) Token {
  farheap::BFloat16 values[kWidth];
};

/// One token's way to one expert and back. Token `t` has the `kChoices` routes from `t * kChoices`.
struct alignas(16) Route {
  int expert;
  int home;   ///< the token's rank
  int index;  ///< its index among the routes of that rank
  int place;  ///< its index among those routes that go to the same rank
  farheap::BFloat16 weight;
};

// In the next two functions, both factors of each product have 8 significant bits. So the product is exact,
// and every processor gets the same bits whether or not it uses a fused multiply-add.

/// The toy expert: a scale, a bias and a leaky ReLU.
EXAMPLE_ANYWHERE inline farheap::BFloat16 apply_expert(int expert, int column, farheap::BFloat16 value) {
  const float scale = static_cast<float>(64 + ((expert * 37 + column) & 127)) / 128;
  const float result = farheap::to_float(value) * scale + static_cast<float>(expert % 61 - 30) / 64;
  return farheap::to_bfloat16(result * (result < 0 ? 0.125F : 1.0F));
}

EXAMPLE_ANYWHERE inline float add_weighted(float sum, const Route& route, farheap::BFloat16 answer) {
  return sum + farheap::to_float(route.weight) * farheap::to_float(answer);
}

EXAMPLE_ANYWHERE inline int rank_of_expert(int expert, int ranks) { return expert % ranks; }

/// A token and its route are sent by separate puts. Each put signals, so no fence is needed between them.
constexpr std::uint64_t kSignalsPerSlot = 2;

/// One rank's view of one round. Every pointer is to symmetric memory.
struct Layer {
  int token_count;
  const Token* tokens;
  const Route* routes;
  const std::uint64_t* sent;     ///< for each rank, how many routes go there
  std::uint64_t* first_tickets;  ///< for each rank, where the run that was reserved there starts
  Token* answers;                ///< one for each route
  Token* results;                ///< one for each token
  farheap::DeviceCounter answered;
  std::uint64_t answers_due;  ///< the total of this round and all earlier ones

  // The experts' side.
  std::uint64_t* next_ticket;
  std::uint64_t
      slots;  ///< the inbox's size on every rank, which is enough for any rank's tickets in this round
  Token* inbox;
  Route* inbox_routes;
  farheap::DeviceCounter arrived;
  std::uint64_t tickets_begin;  ///< the first ticket that this rank gives out in this round
  std::uint64_t tickets_end;

  EXAMPLE_ANYWHERE int route_count() const { return token_count * kChoices; }
  EXAMPLE_ANYWHERE std::uint64_t slot_of(std::uint64_t ticket) const { return ticket % slots; }

  EXAMPLE_ANYWHERE farheap::BFloat16 combine(int token, int column) const {
    float sum = 0;
    for (int index = token * kChoices; index < (token + 1) * kChoices; ++index)
      sum = add_weighted(sum, routes[index], answers[index].values[column]);
    return farheap::to_bfloat16(sum);
  }
};

/// Both functions run one round, and return when this rank has its results. Its puts are complete after the
/// next `quiet`.
void run_layer_on_host(const farheap::Job& job, const Layer& layer);
void run_layer_on_gpu(const farheap::Job& job, const Layer& layer);
