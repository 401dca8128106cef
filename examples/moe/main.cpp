// Mixture-of-experts dispatch and combine, over any number of ranks. layer.hpp explains the exchange.
//
//   farheap run -n 4 --nodes 2 -- farheap-moe --tokens 128 --experts 256 --rounds 5
#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <string>
#include <vector>

#include "batch.hpp"
#include "command_line.hpp"
#include "memory_choice.hpp"

namespace {

constexpr const char* kUsage =
    "usage: farheap-moe [--tokens N] [--experts E] [--rounds R] [--memory auto|host|gpu]";
constexpr const char* kDetails = R"(

In each of R rounds (5), every rank sends each of its N tokens (128) to the best 8 of E experts (256), and sums
their answers. A token is 7,168 bfloat16 values. A rank allocates about 270 KB for each of its own.)";

struct Arguments {
  int tokens = 128;
  int experts = 256;
  int rounds = 5;
  std::string_view memory = "auto";
};

Arguments parse(const std::vector<Flag>& flags) {
  Arguments arguments;
  for (const Flag& flag : flags) {
    if (flag.name == "--tokens") {
      arguments.tokens = flag.number(1, 1 << 16);
    } else if (flag.name == "--experts") {
      arguments.experts = flag.number(kChoices, 1 << 16);
    } else if (flag.name == "--rounds") {
      arguments.rounds = flag.number(1, 1 << 20);
    } else if (flag.chooses_memory()) {
      arguments.memory = flag.value;
    } else {
      throw std::invalid_argument(kUsage);
    }
  }
  return arguments;
}

/// Owns the memory of a `Layer`, and its totals from round to round.
class Buffers {
 public:
  Buffers(const farheap::Job& job, int tokens, farheap::Memory memory)
      : job_(job),
        memory_(memory),
        tokens_(job.allocate<Token>(tokens, memory)),
        routes_(job.allocate<Route>(tokens_.size() * kChoices, memory)),
        answers_(job.allocate<Token>(routes_.size(), memory)),
        results_(job.allocate<Token>(tokens, memory)),
        sent_(job.allocate<std::uint64_t>(job.size(), memory)),
        first_tickets_(job.allocate<std::uint64_t>(job.size(), memory)),
        next_ticket_(job.allocate<std::uint64_t>(1, memory)),
        loads_(job.allocate<std::uint64_t>(job.size(), farheap::Memory::host)),
        arrived_(job.counter(memory)),
        answered_(job.counter(memory)) {}

  /// Collective. When it returns every rank has finished the round before, so the inboxes are free.
  Layer prepare(const Batch& batch) {
    job_.put(tokens_.data(), batch.tokens().data(), tokens_.size(), job_.rank());
    job_.put(routes_.data(), batch.routes().data(), routes_.size(), job_.rank());
    job_.put(sent_.data(), batch.sent().data(), sent_.size(), job_.rank());
    job_.quiet();

    std::copy(batch.sent().begin(), batch.sent().end(), loads_.begin());
    job_.world().run(farheap::all_reduce(loads_.data(), loads_.data(), loads_.size(), farheap::Reduce::sum));
    if (heaviest_load() > inbox_.size()) {  // All ranks agree on this.
      inbox_ = job_.allocate<Token>(heaviest_load() + heaviest_load() / 8, memory_);
      inbox_routes_ = job_.allocate<Route>(inbox_.size(), memory_);
    }

    answers_due_ += routes_.size();
    tickets_ += loads_[job_.rank()];
    return {.token_count = static_cast<int>(tokens_.size()),
            .tokens = tokens_.data(),
            .routes = routes_.data(),
            .sent = sent_.data(),
            .first_tickets = first_tickets_.data(),
            .answers = answers_.data(),
            .results = results_.data(),
            .answered = answered_,
            .answers_due = answers_due_,
            .next_ticket = next_ticket_.data(),
            .slots = inbox_.size(),
            .inbox = inbox_.data(),
            .inbox_routes = inbox_routes_.data(),
            .arrived = arrived_,
            .tickets_begin = tickets_ - loads_[job_.rank()],
            .tickets_end = tickets_};
  }

  /// The most tokens that any rank's experts get in this round.
  std::uint64_t heaviest_load() const { return *std::max_element(loads_.begin(), loads_.end()); }

  std::vector<Token> results() const {
    std::vector<Token> copy(results_.size());
    job_.get(copy.data(), results_.data(), copy.size(), job_.rank());
    return copy;
  }

 private:
  const farheap::Job& job_;
  farheap::Memory memory_;
  farheap::Array<Token> tokens_;
  farheap::Array<Route> routes_;
  farheap::Array<Token> answers_;
  farheap::Array<Token> results_;
  farheap::Array<std::uint64_t> sent_;
  farheap::Array<std::uint64_t> first_tickets_;
  farheap::Array<std::uint64_t> next_ticket_;
  farheap::Array<std::uint64_t> loads_;
  farheap::Counter arrived_;
  farheap::Counter answered_;
  farheap::Array<Token> inbox_;
  farheap::Array<Route> inbox_routes_;
  std::uint64_t answers_due_ = 0;
  std::uint64_t tickets_ = 0;
};

void run(const std::vector<Flag>& flags) {
  const Arguments arguments = parse(flags);
  farheap::Job job = farheap::join();
  const MemoryChoice choice = choose_memory(job, arguments.memory);
  const auto run_layer = choice.on_gpu() ? EXAMPLE_IF_BUILT(run_layer_on_gpu) : run_layer_on_host;
  const int ranks = job.size();
  const bool speaks = job.rank() == 0;
  if (speaks) {
    std::printf("moe: %d tokens on each of %d ranks, top %d of %d experts, %s\n", arguments.tokens, ranks,
                kChoices, arguments.experts, choice.description.c_str());
  }

  Buffers buffers(job, arguments.tokens, choice.memory);
  const auto seconds = job.allocate<double>(1, farheap::Memory::host);
  const auto checksum = job.allocate<std::uint64_t>(1, farheap::Memory::host);
  const std::int64_t tokens = std::int64_t{arguments.tokens} * ranks;
  for (int round = 0; round < arguments.rounds; ++round) {
    const Batch batch({arguments.tokens, arguments.experts, ranks}, job.rank(), round);
    const Layer layer = buffers.prepare(batch);

    const auto start = std::chrono::steady_clock::now();
    run_layer(job, layer);
    job.quiet();
    seconds[0] = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    job.world().run(farheap::all_reduce(seconds.data(), seconds.data(), 1, farheap::Reduce::max));
    if (speaks) {
      std::printf("round %d of %d: %.3f ms, %.0f tokens/s, %" PRIu64 " slots on the busiest rank\n",
                  round + 1, arguments.rounds, 1e3 * seconds[0], static_cast<double>(tokens) / seconds[0],
                  buffers.heaviest_load());
    }

    const std::vector<Token> results = buffers.results();
    batch.check(results);
    checksum[0] += batch.checksum(results);
  }

  // A rank with a wrong result has failed the job before this point, so passing it means that every rank was
  // right.
  job.world().run(farheap::all_reduce(checksum.data(), checksum.data(), 1, farheap::Reduce::sum));
  job.leave();
  if (speaks) {
    std::printf("checked %" PRId64 " tokens bit for bit, checksum %016" PRIx64 "\n",
                tokens * arguments.rounds, checksum[0]);
  }
}

}  // namespace

int main(int argc, char** argv) {
  return run_example({"farheap-moe", std::string(kUsage) + kDetails, run}, argc, argv);
}
