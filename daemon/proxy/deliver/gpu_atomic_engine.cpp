#include "daemon/proxy/deliver/gpu_atomic_engine.hpp"

#include <algorithm>

namespace farheap::daemon {
namespace {

constexpr std::size_t kLargestBatch = 256;
constexpr std::size_t kMostCounts = 65536;

std::byte* cell_of(std::byte* word) { return word - reinterpret_cast<std::uintptr_t>(word) % 8; }

template <class Word>
bool apply(const GpuAtomicEngine::Request& request, std::byte* value) {
  if (request.guard != nullptr && !request.guard->is_open()) return false;
  const auto old = load<Word>(value);
  const Word next = updated(old, request.op, request.operands);
  store(value, next);
  if (request.result != nullptr) store<std::uint64_t>(request.result, old);
  return next != old;
}

}  // namespace

GpuAtomicEngine::Serial GpuAtomicEngine::submit(const Request& request) {
  ++submitted_;
  if (requests_.empty() && apply_without_reading(request)) {
    applied_ = submitted_;
  } else {
    requests_.push_back(request);
  }
  return submitted_;
}

/// A set needs no read, and neither does adding to a counter whose value is cached. Most signals are one of
/// those, which halves their latency.
bool GpuAtomicEngine::apply_without_reading(const Request& request) {
  if (request.result != nullptr) return false;
  std::uint64_t value = request.operands.operand;
  if (request.op == Operator::count) {
    const auto count = counts_.find(request.word);
    if (count == counts_.end()) return false;
    count->second += value;
    value = count->second;
  } else if (request.op != Operator::set) {
    return false;
  }
  stream_.write(request.word, &value, request.width);
  return true;
}

bool GpuAtomicEngine::progress(const TimeSlice& slice) {
  const bool batch_is_read = batch_size_ > 0 && stream_.reached(read_);
  if (batch_is_read) apply_batch();
  if (batch_size_ > 0 || requests_.empty()) return batch_is_read;
  read_batch(slice.is_shared() ? TimeSlice::kFewGpuWords : kLargestBatch);
  return true;
}

void GpuAtomicEngine::read_batch(std::size_t most) {
  batch_size_ = std::min(requests_.size(), most);
  cells_.clear();
  for (std::size_t i = 0; i < batch_size_; ++i) cells_.push_back(cell_of(requests_[i].word));
  std::ranges::sort(cells_);
  cells_.erase(std::unique(cells_.begin(), cells_.end()), cells_.end());

  values_ = pool_.take(8 * cells_.size());
  for (std::size_t first = 0; first < cells_.size();) {
    // Adjacent cells within a page are within one chunk, so they take one copy.
    std::size_t end = first + 1;
    while (end < cells_.size() && cells_[end] == cells_[end - 1] + 8 &&
           reinterpret_cast<std::uintptr_t>(cells_[end]) % 4096 != 0) {
      ++end;
    }
    stream_.copy(values_.data() + 8 * first, cells_[first], 8 * (end - first));
    first = end;
  }
  read_ = stream_.tail();
}

void GpuAtomicEngine::apply_batch() {
  if (counts_.size() > kMostCounts) counts_.clear();
  bool changed = false;
  for (std::size_t i = 0; i < batch_size_; ++i) {
    const Request& request = requests_[i];
    const auto cell = std::lower_bound(cells_.begin(), cells_.end(), cell_of(request.word));
    std::byte* value = values_.data() + 8 * (cell - cells_.begin()) + (request.word - *cell);
    changed |=
        request.width == 8 ? apply<std::uint64_t>(request, value) : apply<std::uint32_t>(request, value);
    if (request.op == Operator::count && request.width == 8)
      counts_[request.word] = load<std::uint64_t>(value);

    // Only neighbours in the batch share a write. A fence may stand between any others.
    const bool same_word_follows = i + 1 < batch_size_ && requests_[i + 1].word == request.word &&
                                   requests_[i + 1].width == request.width;
    if (changed && !same_word_follows) {
      stream_.write(request.word, value, request.width);
      changed = false;
    }
  }
  requests_.erase(requests_.begin(), requests_.begin() + static_cast<std::ptrdiff_t>(batch_size_));
  applied_ += batch_size_;
  batch_size_ = 0;
  values_ = {};
}

}  // namespace farheap::daemon
