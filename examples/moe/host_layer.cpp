// The layer for host memory. layer.hpp explains its steps.
#include "layer.hpp"

namespace {

void reserve(const farheap::Job& job, const Layer& layer) {
  for (int rank = 0; rank < job.size(); ++rank)
    job.fetch_nbi(&layer.first_tickets[rank], farheap::atomic::add(layer.next_ticket, layer.sent[rank]),
                  rank);
  job.quiet();
}

void dispatch(const farheap::Job& job, const Layer& layer) {
  for (int index = 0; index < layer.route_count(); ++index) {
    const Route& route = layer.routes[index];
    const int rank = rank_of_expert(route.expert, job.size());
    const std::uint64_t slot = layer.slot_of(layer.first_tickets[rank] + route.place);
    job.put_signal_nbi(&layer.inbox[slot], &layer.tokens[index / kChoices], 1, layer.arrived, rank);
    job.put_signal_nbi(&layer.inbox_routes[slot], &route, 1, layer.arrived, rank);
  }
}

void run_experts(const farheap::Job& job, const Layer& layer) {
  for (std::uint64_t ticket = layer.tickets_begin; ticket < layer.tickets_end; ++ticket) {
    const Route route = layer.inbox_routes[layer.slot_of(ticket)];
    Token& token = layer.inbox[layer.slot_of(ticket)];
    for (int column = 0; column < kWidth; ++column)
      token.values[column] = apply_expert(route.expert, column, token.values[column]);
    job.put_signal_nbi(&layer.answers[route.index], &token, 1, layer.answered, route.home);
  }
}

void combine(const Layer& layer) {
  for (int token = 0; token < layer.token_count; ++token) {
    for (int column = 0; column < kWidth; ++column)
      layer.results[token].values[column] = layer.combine(token, column);
  }
}

}  // namespace

void run_layer_on_host(const farheap::Job& job, const Layer& layer) {
  reserve(job, layer);
  dispatch(job, layer);
  job.wait(layer.arrived, kSignalsPerSlot * layer.tickets_end);
  run_experts(job, layer);
  job.wait(layer.answered, layer.answers_due);
  combine(layer);
}
