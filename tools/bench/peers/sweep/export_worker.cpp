// The sweep's worker for exports. Rank 0 moves all the items of a shape between its export and that of rank
// 1, as one operation. The word `gpu` after the file of shapes puts the exports in GPU memory.
#include <farheap/endpoint.hpp>

#include "../pair.hpp"
#include "worker.hpp"

namespace peers {
namespace {

class ExportBackend {
 public:
  ExportBackend(const Trial& trial, std::size_t extent)
      : pair_(trial),
        memory_(trial.wants("gpu") ? farheap::Memory::gpu : farheap::Memory::host),
        endpoint_(farheap::attach()),
        source_(endpoint_.export_new(extent, memory_, name_of("source", pair_.rank()))),
        target_(endpoint_.export_new(extent, memory_, name_of("target", pair_.rank()))),
        their_source_(endpoint_.open(name_of("source", pair_.other()), std::chrono::minutes(1))),
        their_target_(endpoint_.open(name_of("target", pair_.other()), std::chrono::minutes(1))),
        copy_(extent) {}

  const Group& group() const { return pair_; }
  void write_source(const char* data) const { source_.put(0, data, copy_.size()); }

  void prepare(const Shape& shape) {
    std::memset(copy_.data(), 0, shape.extent());
    target_.put(0, copy_.data(), shape.extent());
    char* local = shape.gets() ? target_.data<char>() : source_.data<char>();
    blocks_.clear();
    for (unsigned item = 0; item < shape.count; ++item)
      blocks_.push_back(farheap::block_at(shape.remote(item), local + shape.local(item), shape.bytes));
  }

  double time(const Shape& shape, std::uint64_t) const {
    return seconds_of([&] {
      const farheap::Operation operation =
          shape.gets() ? their_source_.get(blocks_) : their_target_.put(blocks_);
      operation.wait();
    });
  }

  const char* read_target(std::size_t bytes) {
    target_.get(copy_.data(), 0, bytes);
    return copy_.data();
  }

 private:
  static std::string name_of(const char* buffer, int rank) { return buffer + std::to_string(rank); }

  Pair pair_;
  farheap::Memory memory_;
  farheap::Endpoint endpoint_;
  farheap::Region source_;
  farheap::Region target_;
  farheap::Region their_source_;
  farheap::Region their_target_;
  std::vector<char> copy_;
  std::vector<farheap::Block> blocks_;
};

}  // namespace
}  // namespace peers

int main(int argc, char** argv) { peers::run_trial(argc, argv, peers::run_shapes<peers::ExportBackend>); }
