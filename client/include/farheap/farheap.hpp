/// @file
/// The C++ interface for jobs. It wraps farheap.h in types that own their resources. Counts are in elements,
/// and every failure throws `farheap::Error`.
///
/// To name remote memory, pass a rank and your own pointer into an allocation. The call then uses the same
/// address on that rank. docs/memory-model.md has the rules for ordering and completion.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "farheap/registration.hpp"
#include "farheap/request.hpp"
#include "farheap/stream.hpp"
#include "farheap/team.hpp"

/// The C++ interface of farheap, for the host and for kernels.
namespace farheap {

/// How operations reach a rank.
enum class Path {
  direct = FARHEAP_DIRECT,   ///< The rank's memory is mapped into this process.
  proxied = FARHEAP_PROXIED  ///< The daemons carry out each operation.
};

/// The options of `join`. A field that is empty or zero takes the default that `farheap_options` lists.
struct Options {
  std::string socket;                       ///< The path of the daemon's socket.
  std::string name;                         ///< The job's name.
  std::string secret;                       ///< Ranks join the same job only if their secrets are equal.
  int rank = 0;                             ///< This process's rank. It is used only if `size` is set.
  int size = 0;                             ///< The number of ranks.
  std::chrono::nanoseconds join_timeout{};  ///< How long the join waits for the other ranks.
  /// How long a barrier, an allocation or a transfer may wait before the job fails.
  std::chrono::nanoseconds timeout{};
  /// An id from `make_unique_id`. An empty string is an error, as a damaged id is.
  std::optional<std::string> unique_id{};
  std::size_t machines = 0;     ///< The number of machines that the ranks are on.
  std::size_t max_heap = 0;     ///< A lower limit for each heap than the daemon's.
  bool is_replacement = false;  ///< The process waits until a running job takes it in with `admit`.
};

/// Makes an id for a new job. One rank calls it, and sends the id to the others by any means.
inline std::string make_unique_id() {
  farheap_unique_id id{};
  impl::check(farheap_make_unique_id(&id));
  return id.text;
}

/// This process's part in a job. Destroying it leaves the job. If an exception causes the destruction, the
/// job fails on every rank instead.
class Job {
 public:
  /// Takes ownership of a handle from `farheap_join`.
  explicit Job(farheap_job* handle) : job_(handle, farheap_close) {}
  /// Takes over the other object's job.
  Job(Job&&) noexcept = default;
  /// Leaves the current job, and takes over the job of `other`.
  Job& operator=(Job other) noexcept {
    job_.swap(other.job_);
    return *this;
  }
  /// Leaves the job, and ignores any failure.
  ~Job() {
    if (!job_) return;
    if (std::uncaught_exceptions() > exceptions_at_start_)
      farheap_abandon(handle(), "an exception ended its part");
    farheap_leave(handle());
  }

  /// Ends this rank's part in the job, and throws if that fails. It waits for this rank's GPU work and
  /// operations, but not for other ranks.
  void leave() { check(farheap_leave(handle())); }
  /// Fails the job on every rank. Their error messages include `reason`.
  void abandon(const std::string& reason) noexcept { farheap_abandon(handle(), reason.c_str()); }
  /// Throws if the job has failed. This is how the host learns why a call in a kernel returned false.
  void check() const { check(farheap_check(handle())); }
  /// Returns the rank that is at fault for a failure of the job, if one is known.
  std::optional<int> failed_rank() const noexcept {
    const int rank = farheap_failed_rank(handle());
    return rank >= 0 ? std::optional(rank) : std::nullopt;
  }

  /// Returns the ranks that still have the job open and whose daemons answer, in rising order.
  std::vector<int> survivors() const {
    std::vector<int> ranks(size());
    int count = 0;
    check(farheap_survivors(handle(), ranks.data(), &count));
    ranks.resize(count);
    return ranks;
  }
  /// Joins a new job of the survivors of this failed job. It returns the new job, and the rank that each of
  /// its ranks had in this one. Every survivor must call it or destroy this job.
  std::pair<Job, std::vector<int>> regroup() const {
    std::vector<int> former(size());
    farheap_job* next = nullptr;
    check(farheap_regroup(handle(), nullptr, former.data(), &next));
    former.resize(farheap_size(next));
    return {Job(next), std::move(former)};
  }
  /// Takes in the replacements that are waiting to join, if there are any. The rank then leaves this job, and
  /// gets a larger one in which it has the same rank. Every rank must call it.
  std::optional<Job> admit() {
    farheap_job* next = nullptr;
    check(farheap_admit(handle(), nullptr, &next));
    return next != nullptr ? std::optional<Job>(next) : std::nullopt;
  }
  /// Returns whether this process came into this job as a replacement.
  bool is_replacement() const noexcept { return farheap_is_replacement(handle()) != 0; }
  /// Joins a separate job of these ranks, numbered in the order of the list. Only they call it. A `timeout`
  /// of zero stands for this job's.
  Job form_job(const std::vector<int>& ranks, std::chrono::nanoseconds timeout = {}) const {
    farheap_options options{};
    options.struct_size = sizeof options;
    options.timeout_ns = impl::nanoseconds_of(timeout);
    farheap_job* formed = nullptr;
    check(farheap_form_job(handle(), ranks.data(), static_cast<int>(ranks.size()), &options, &formed));
    return Job(formed);
  }

  /// Returns this process's rank.
  int rank() const noexcept { return farheap_rank(handle()); }
  /// Returns the number of ranks.
  int size() const noexcept { return farheap_size(handle()); }
  /// Returns how many of the ranks before this one are on its node. Use it to choose a GPU.
  int local_rank() const noexcept { return farheap_local_rank(handle()); }
  /// Returns the name of the node that `rank` is on.
  std::string node_of(int rank) const {
    const char* name = "";
    check(farheap_node_of(handle(), rank, &name));
    return name;
  }
  /// Returns `Path::direct` if `rank` is on this node, and `Path::proxied` if it is not.
  Path path_to(int rank) const {
    farheap_path path = FARHEAP_PROXIED;
    check(farheap_path_to(handle(), rank, &path));
    return static_cast<Path>(path);
  }

  /// Returns the team of all ranks.
  Team world() const { return {job_, farheap_world(handle())}; }
  /// Makes a team of these ranks, which must be in rising order. Only these ranks call it.
  Team form_team(const std::vector<int>& ranks) const {
    farheap_team* team = nullptr;
    check(farheap_form_team(handle(), ranks.data(), static_cast<int>(ranks.size()), &team));
    return {job_, team};
  }
  /// Allocates `count` zeroed elements on every rank. Every rank must call it with the same arguments, and
  /// either all get the memory or all get the same error.
  template <class T>
  Array<T> allocate(std::size_t count, Memory memory, std::size_t alignment = alignof(T)) const {
    return world().allocate<T>(count, memory, alignment);
  }
  /// Turns memory that each rank already has into a symmetric allocation, and keeps its contents. Every rank
  /// must call it. `farheap_adopt` says which memory qualifies.
  template <class T>
  Array<T> adopt(T* own, std::size_t count) const {
    void* data = nullptr;
    check(farheap_adopt(handle(), own, impl::bytes_of<T>(count), &data));
    return Array<T>(job_, static_cast<T*>(data), count);
  }
  /// Allocates `count` counters on every rank, which start at 0. Every rank must call it.
  Counter counter(Memory memory, std::size_t count = 1) const { return world().counter(memory, count); }
  /// Lets every rank read and write this rank's memory at `pointer`. `farheap_register` says which memory
  /// qualifies.
  Registration register_memory(void* pointer, std::size_t bytes) const { return {job_, pointer, bytes}; }
  /// Has the daemon allocate zeroed GPU memory that any CUDA program can open, and registers it.
  Registration register_new(std::size_t bytes) const { return {job_, bytes}; }

  /// Returns an object that queues operations on `stream`, which is a `cudaStream_t`.
  Stream on(void* stream) const { return {handle(), stream}; }

  /// Returns a pointer for plain loads and stores to the same address on `rank`, or null if that memory is
  /// not mapped into this process.
  template <class T>
  T* peer_pointer(T* pointer, int rank) const {
    void* peer = nullptr;
    check(farheap_peer_pointer(handle(), pointer, rank, &peer));
    return static_cast<T*>(peer);
  }
  /// Returns the handle that kernels need. Pass it by value to a parameter of type `farheap::Device`, from
  /// farheap/device.cuh.
  DeviceHandle device() const {
    DeviceHandle device{};
    check(farheap_device_handle(handle(), FARHEAP_LAYOUT, &device));
    return device;
  }

  /// Copies `count` elements to the address `to` on `rank`. When it returns, `from` can be reused. The data
  /// has arrived by the next quiet.
  template <class T>
  void put(T* to, const T* from, std::size_t count, int rank) const {
    check(farheap_put(handle(), to, from, impl::bytes_of<T>(count), rank));
  }
  /// Like `put`, but do not change `from` until the request completes or the next quiet returns.
  template <class T>
  Request put_nbi(T* to, const T* from, std::size_t count, int rank) const {
    return started(farheap_put_nbi(handle(), to, from, impl::bytes_of<T>(count), rank));
  }
  /// Puts one value of up to 8 bytes. This is the fastest way to put so few bytes.
  template <class T>
  void put_value(T* to, impl::Exactly<T> value, int rank) const {
    static_assert(sizeof value <= sizeof(std::uint64_t), "a value has up to 8 bytes; use put");
    check(farheap_put_value(handle(), to, impl::reinterpret<std::uint64_t>(value), sizeof value, rank));
  }
  /// Copies `count` elements from the address `from` on `rank`. When it returns, `to` holds the data.
  template <class T>
  void get(T* to, const T* from, std::size_t count, int rank) const {
    check(farheap_get(handle(), to, from, impl::bytes_of<T>(count), rank));
  }
  /// Like `get`, but `to` holds the data only when the request completes or the next quiet returns.
  template <class T>
  Request get_nbi(T* to, const T* from, std::size_t count, int rank) const {
    return started(farheap_get_nbi(handle(), to, from, impl::bytes_of<T>(count), rank));
  }

  /// Does a put, and then adds `amount` to `counter` on `rank`. The signal never arrives before the data.
  template <class T>
  void put_signal(T* to, const T* from, std::size_t count, DeviceCounter counter, int rank,
                  std::uint64_t amount = 1) const {
    check(farheap_put_signal(handle(), to, from, impl::bytes_of<T>(count), counter.get(), amount, rank));
  }
  /// Like `put_signal`, but do not change `from` until the request completes or the next quiet returns.
  template <class T>
  Request put_signal_nbi(T* to, const T* from, std::size_t count, DeviceCounter counter, int rank,
                         std::uint64_t amount = 1) const {
    return started(
        farheap_put_signal_nbi(handle(), to, from, impl::bytes_of<T>(count), counter.get(), amount, rank));
  }
  /// Adds `amount` to `counter` on `rank`. Call `fence` first if the signal must arrive after earlier puts.
  void signal(DeviceCounter counter, int rank, std::uint64_t amount = 1) const {
    check(farheap_put_signal(handle(), nullptr, nullptr, 0, counter.get(), amount, rank));
  }

  /// Does a put, and then applies `update` on `rank`. The update never takes effect before the data has
  /// arrived. It cannot be a compare-and-swap.
  template <class T, class Word>
  void put_signal(T* to, const T* from, std::size_t count, const Update<Word>& update, int rank) const {
    const Transfer data = transfer(to, from, count, rank);
    check(farheap_put_update(handle(), &data, &update));
  }

  /// Like `put_signal`, but do not change `from` until the request completes or the next quiet returns.
  template <class T, class Word>
  Request put_signal_nbi(T* to, const T* from, std::size_t count, const Update<Word>& update,
                         int rank) const {
    const Transfer data = transfer(to, from, count, rank);
    return started(farheap_put_update_nbi(handle(), &data, &update));
  }

  /// Starts the puts that `rows` describes. If any is invalid, none is started.
  Request put_nbi(const Strided& rows) const { return started(farheap_put_strided(handle(), &rows)); }
  /// Starts the gets that `rows` describes. If any is invalid, none is started.
  Request get_nbi(const Strided& rows) const { return started(farheap_get_strided(handle(), &rows)); }
  /// Starts `count` puts. If any is invalid, none is started.
  Request put_nbi(const Transfer* batch, std::size_t count) const {
    return started(farheap_put_batch(handle(), batch, count));
  }
  /// Starts `count` gets. If any is invalid, none is started.
  Request get_nbi(const Transfer* batch, std::size_t count) const {
    return started(farheap_get_batch(handle(), batch, count));
  }
  /// Returns a request for all operations that host threads have started so far.
  Request request() const { return Request(job_); }

  /// Puts into registered memory at `offset` bytes. When it returns, `from` can be reused.
  template <class T>
  void put(const Remote& to, std::size_t offset, const T* from, std::size_t count) const {
    put_signal(to, offset, from, count, DeviceCounter());
  }
  /// Puts into registered memory at `offset` bytes, and then adds `amount` to `counter` on the memory's
  /// owner. The signal never arrives before the data.
  template <class T>
  void put_signal(const Remote& to, std::size_t offset, const T* from, std::size_t count,
                  DeviceCounter counter, std::uint64_t amount = 1) const {
    check(
        farheap_put_remote(handle(), &to, offset, from, impl::bytes_of<T>(count), counter.get(), amount, 1));
  }
  /// Starts a put into registered memory at `offset` bytes. Do not change `from` until it completes.
  template <class T>
  Request put_nbi(const Remote& to, std::size_t offset, const T* from, std::size_t count) const {
    return started(farheap_put_remote(handle(), &to, offset, from, impl::bytes_of<T>(count), nullptr, 0, 0));
  }
  /// Gets from registered memory at `offset` bytes. When it returns, `to` holds the data.
  template <class T>
  void get(T* to, const Remote& from, std::size_t offset, std::size_t count) const {
    check(farheap_get_remote(handle(), to, &from, offset, impl::bytes_of<T>(count), 1));
  }
  /// Starts a get from registered memory at `offset` bytes. `to` holds the data when it completes.
  template <class T>
  Request get_nbi(T* to, const Remote& from, std::size_t offset, std::size_t count) const {
    return started(farheap_get_remote(handle(), to, &from, offset, impl::bytes_of<T>(count), 0));
  }

  /// Applies `update` on `rank`. It takes effect by the next quiet.
  template <class Word>
  void apply(const Update<Word>& update, int rank) const {
    check(farheap_apply(handle(), &update, nullptr, rank));
  }
  /// Applies `update` on `rank`, and returns the word's previous value.
  template <class Word>
  Word fetch(const Update<Word>& update, int rank) const {
    Word old{};
    check(farheap_apply(handle(), &update, &old, rank));
    return old;
  }
  /// Starts `update` on `rank`. `*old` holds the word's previous value when the request completes or the next
  /// quiet returns.
  template <class Word>
  Request fetch_nbi(Word* old, const Update<Word>& update, int rank) const {
    return started(farheap_apply_nbi(handle(), &update, old, rank));
  }

  /// Waits until the condition holds, and returns the number of words that were found to satisfy it.
  std::size_t wait(const Watch& watch) const {
    std::size_t met = 0;
    check(farheap_wait_words(handle(), &watch, FARHEAP_FOREVER, &met));
    return met;
  }
  /// Like `wait`, but it returns nothing if `timeout` passes first. A timeout of 0 polls.
  std::optional<std::size_t> wait(const Watch& watch, std::chrono::nanoseconds timeout) const {
    std::size_t met = 0;
    if (!impl::in_time(farheap_wait_words(handle(), &watch, impl::nanoseconds_of(timeout), &met)))
      return std::nullopt;
    return met;
  }

  /// Returns the value of this rank's own counter. The data of every signal that the value includes is
  /// visible to the caller.
  std::uint64_t read(DeviceCounter counter) const {
    std::uint64_t value = 0;
    check(farheap_read_counter(handle(), counter.get(), &value));
    return value;
  }
  /// Waits until this rank's own counter is at least `at_least`. The data of every signal that the counter
  /// includes is then visible to the caller.
  void wait(DeviceCounter counter, std::uint64_t at_least) const {
    check(farheap_wait(handle(), counter.get(), at_least, FARHEAP_FOREVER));
  }
  /// Like `wait`, but it returns false if `timeout` passes first. That does not fail the job.
  bool wait(DeviceCounter counter, std::uint64_t at_least, std::chrono::nanoseconds timeout) const {
    return impl::in_time(farheap_wait(handle(), counter.get(), at_least, impl::nanoseconds_of(timeout)));
  }

  /// Guarantees that earlier puts and signals to a rank take effect before later ones to that rank.
  void fence() const { check(farheap_fence(handle())); }
  /// Waits until the caller's earlier operations have taken effect, and also those of this rank's kernels
  /// that have finished.
  void quiet() const { check(farheap_quiet(handle())); }
  /// Does a quiet, and then waits until every rank has done so.
  void barrier() const { check(farheap_barrier(handle())); }

  /// Returns the handle for the C interface. This object still owns it.
  farheap_job* handle() const noexcept { return job_.get(); }

 private:
  static void check(farheap_status status) { impl::check(status); }
  Request started(farheap_status status) const {
    check(status);
    return request();
  }

  std::shared_ptr<farheap_job> job_;
  int exceptions_at_start_ = std::uncaught_exceptions();
};

/// Joins a job, and returns when every rank has joined.
inline Job join(const Options& options = {}) {
  const farheap_options plain{sizeof plain,
                              options.socket.c_str(),
                              options.name.c_str(),
                              options.secret.c_str(),
                              options.rank,
                              options.size,
                              impl::nanoseconds_of(options.join_timeout),
                              impl::nanoseconds_of(options.timeout),
                              options.unique_id ? options.unique_id->c_str() : nullptr,
                              {},
                              options.machines,
                              options.max_heap,
                              options.is_replacement ? 1U : 0U};
  farheap_job* handle = nullptr;
  impl::check(farheap_join(&plain, &handle));
  return Job(handle);
}

}  // namespace farheap
