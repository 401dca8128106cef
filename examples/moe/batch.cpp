// Draws tokens and their scores from seeds, routes each to its best experts, and checks what comes back.
#include "batch.hpp"

#include <algorithm>
#include <functional>
#include <stdexcept>
#include <string>
#include <utility>

#include "mix.hpp"

namespace {

/// Returns a number that is greater than 0 and at most 1.
float draw(std::uint64_t seed) { return static_cast<float>(mix(seed) % 65536 + 1) / 65536; }

}  // namespace

Batch::Batch(const Shape& shape, int rank, int round)
    : shape_(shape), rank_(rank), round_(round), tokens_(shape.tokens), sent_(shape.ranks) {
  for (std::size_t token = 0; token < tokens_.size(); ++token) {
    const std::uint64_t seed = seed_of(token);
    for (int column = 0; column < kWidth; ++column)
      tokens_[token].values[column] = farheap::to_bfloat16(4 * draw(seed + column) - 2);
    route_token(token);
  }
}

std::uint64_t Batch::seed_of(std::size_t token) const {
  return mix(mix(round_ + 1) + rank_ * tokens_.size() + token);
}

void Batch::route_token(std::size_t token) {
  std::vector<std::pair<float, int>> scores(shape_.experts);
  for (int expert = 0; expert < shape_.experts; ++expert)
    scores[expert] = {draw(seed_of(token) + kWidth + expert), expert};
  std::partial_sort(scores.begin(), scores.begin() + kChoices, scores.end(), std::greater());
  scores.resize(kChoices);

  float total = 0;
  for (const auto& [score, expert] : scores) total += score;
  for (const auto& [score, expert] : scores) {
    const auto index = static_cast<int>(routes_.size());
    const auto place = static_cast<int>(sent_[rank_of_expert(expert, shape_.ranks)]++);
    routes_.push_back({expert, rank_, index, place, farheap::to_bfloat16(score / total)});
  }
}

void Batch::check(const std::vector<Token>& results) const {
  for (std::size_t token = 0; token < tokens_.size(); ++token) {
    std::vector<float> sums(kWidth);
    for (int choice = 0; choice < kChoices; ++choice) {
      const Route route = routes_[token * kChoices + choice];
      for (int column = 0; column < kWidth; ++column) {
        const farheap::BFloat16 answer = apply_expert(route.expert, column, tokens_[token].values[column]);
        sums[column] = add_weighted(sums[column], route, answer);
      }
    }
    for (int column = 0; column < kWidth; ++column) {
      const farheap::BFloat16 expected = farheap::to_bfloat16(sums[column]);
      const farheap::BFloat16 found = results[token].values[column];
      if (found.bits == expected.bits) continue;
      throw std::runtime_error("wrong result on rank " + std::to_string(rank_) + " in round " +
                               std::to_string(round_ + 1) + ": column " + std::to_string(column) +
                               " of token " + std::to_string(token) + " is " +
                               std::to_string(farheap::to_float(found)) + " instead of " +
                               std::to_string(farheap::to_float(expected)));
    }
  }
}

std::uint64_t Batch::checksum(const std::vector<Token>& results) const {
  std::uint64_t sum = 0;
  for (std::size_t token = 0; token < results.size(); ++token) {
    std::uint64_t place = seed_of(token);
    for (const farheap::BFloat16 value : results[token].values) sum += mix(mix(place++) + value.bits);
  }
  return sum;
}
