// One rank's tokens for one round: where they come from, where they go, and what must come back.
#pragma once

#include <cstdint>
#include <vector>

#include "layer.hpp"

class Batch {
 public:
  struct Shape {
    int tokens;  ///< on each rank
    int experts;
    int ranks;
  };

  /// A token and its scores depend only on the round and on its number among the tokens of all ranks.
  Batch(const Shape& shape, int rank, int round);

  const std::vector<Token>& tokens() const { return tokens_; }
  const std::vector<Route>& routes() const { return routes_; }
  /// For each rank, how many routes go there.
  const std::vector<std::uint64_t>& sent() const { return sent_; }

  /// Computes the layer locally, and throws unless `results` has exactly the same bits.
  void check(const std::vector<Token>& results) const;
  /// Returns a checksum whose sum over all ranks does not depend on how the tokens are divided among them.
  std::uint64_t checksum(const std::vector<Token>& results) const;

 private:
  std::uint64_t seed_of(std::size_t token) const;
  void route_token(std::size_t token);

  Shape shape_;
  int rank_;
  int round_;
  std::vector<Token> tokens_;
  std::vector<Route> routes_;
  std::vector<std::uint64_t> sent_;
};
