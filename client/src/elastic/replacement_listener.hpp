// Rank 0's side of an admission: it collects the requests of replacements, and invites them.
#pragma once

#include <memory>
#include <vector>

#include "client/src/elastic/invitation.hpp"
#include "client/src/endpoint/endpoint.hpp"

namespace farheap::client {

/// It attaches its endpoint at the first use, so a job that never admits pays nothing. Its calls throw only
/// if they are interrupted, because a replacement that gets no answer asks again.
class ReplacementListener {
 public:
  /// `identity` must outlive it.
  explicit ReplacementListener(const Identity& identity) : identity_(identity) {}

  /// Returns up to `most` replacements that have asked since the last call, and are still there.
  std::vector<farheap_peer> take_waiting(std::size_t most);
  /// Gives the replacements the last ranks of the job that `invitation` describes.
  void invite(const std::vector<farheap_peer>& replacements, Invitation invitation);
  /// Frees the name for the rank 0 of a successor.
  void close();

 private:
  std::vector<farheap_peer> take_requests(std::size_t most);
  bool has_succeeded(Operation& send, Clock::time_point deadline) const;

  const Identity& identity_;
  std::unique_ptr<Endpoint> endpoint_;
  std::shared_ptr<Operation> next_request_;
};

}  // namespace farheap::client
