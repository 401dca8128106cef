// The layer for GPU memory, with a kernel for each of the steps in layer.hpp. The host only launches them.
#include "farheap/device.cuh"
#include "gpu.hpp"
#include "layer.hpp"

namespace {

constexpr int kThreads = 256;

// A thread for each rank.
__global__ void reserve(farheap::Device fabric, Layer layer) {
  for (int rank = threadIdx.x; rank < fabric.size(); rank += blockDim.x)
    layer.first_tickets[rank] = fabric.fetch(farheap::atomic::add(layer.next_ticket, layer.sent[rank]), rank);
}

// A block for each token, and a warp for each of its routes.
__global__ void dispatch(farheap::Device fabric, Layer layer) {
  const Route& route = layer.routes[blockIdx.x * kChoices + threadIdx.x / warpSize];
  const int rank = rank_of_expert(route.expert, fabric.size());
  const std::uint64_t slot = layer.slot_of(layer.first_tickets[rank] + route.place);
  fabric.put_signal_nbi(farheap::warp, &layer.inbox[slot], &layer.tokens[blockIdx.x], 1, layer.arrived, rank);
  fabric.put_signal_nbi(farheap::warp, &layer.inbox_routes[slot], &route, 1, layer.arrived, rank);
}

// A block for each ticket.
__global__ void run_experts(farheap::Device fabric, Layer layer) {
  const std::uint64_t slot = layer.slot_of(layer.tickets_begin + blockIdx.x);
  const Route route = layer.inbox_routes[slot];
  Token& token = layer.inbox[slot];
  for (int column = threadIdx.x; column < kWidth; column += blockDim.x)
    token.values[column] = apply_expert(route.expert, column, token.values[column]);
  fabric.put_signal_nbi(farheap::block, &layer.answers[route.index], &token, 1, layer.answered, route.home);
}

// A block for each token.
__global__ void combine(Layer layer) {
  for (int column = threadIdx.x; column < kWidth; column += blockDim.x)
    layer.results[blockIdx.x].values[column] = layer.combine(blockIdx.x, column);
}

}  // namespace

// The waits are queued on the stream, between the kernels. If the kernels' blocks waited instead, they could
// fill a GPU that another rank needs in order to send the data that they wait for.
void run_layer_on_gpu(const farheap::Job& job, const Layer& layer) {
  const farheap::Stream stream = job.on(cudaStreamLegacy);
  const auto tickets = static_cast<unsigned>(layer.tickets_end - layer.tickets_begin);
  reserve<<<1, kThreads>>>(job.device(), layer);
  dispatch<<<layer.token_count, 32 * kChoices>>>(job.device(), layer);
  stream.wait(layer.arrived, kSignalsPerSlot * layer.tickets_end);
  if (tickets > 0) run_experts<<<tickets, kThreads>>>(job.device(), layer);
  stream.wait(layer.answered, layer.answers_due);
  combine<<<layer.token_count, kThreads>>>(layer);
  finish_kernels(job);
}
