// Teams, their allocations and their collectives.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "client/python/src/collective.hpp"
#include "client/python/src/job.hpp"
#include "client/python/src/tensor.hpp"

namespace farheap::python {
namespace {

using namespace nb::literals;

struct Team {
  explicit Team(Job& owner, farheap_team* held = nullptr) : job(owner), handle(held) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() { farheap_team_release(handle); }

  JobReference job;
  farheap_team* handle;
};

/// `form` is a collective call that stores a team. Null if that leaves this rank out.
template <class Form>
std::unique_ptr<Team> make_team(Job& job, Form form) {
  auto team = std::make_unique<Team>(job);
  job.enter([&] { return form(&team->handle); });
  return team->handle != nullptr ? std::move(team) : nullptr;
}

/// A call that runs on a thread of the library.
struct StartedCall {
  JobReference job;
  std::shared_ptr<farheap_collective_request> request;
};

void run(Team& team, const farheap_collective& call, std::optional<Address> stream) {
  team.job->enter([&] {
    return stream ? farheap_stream_run(team.handle, &call, pointer_to(*stream))
                  : farheap_run(team.handle, &call);
  });
}

/// Makes the usual call, whose arrays are contiguous, and are on the host or are tensors on the GPU
/// `ordinal`. For any other it does nothing and returns false, so that the Python side can adapt it or refuse
/// it.
bool try_run(Team& team, int pattern, nb::handle to, nb::handle source, nb::handle op, nb::handle root,
             nb::handle factor, int ordinal) {
  std::optional<Collective> call;
  std::optional<Address> stream;
  try {
    call.emplace(team.handle, pattern, to, source, op, root, factor);
    if (!call->is_plain()) return false;
    if (call->device != kHost) {
      const bool are_on_one_gpu = call->to.device == kHost || call->to.device == ordinal;
      if (call->device != ordinal || !are_on_one_gpu) return false;
      stream = current_stream_of(call->source.holder.is_valid() ? call->source : call->to);
      if (!stream) return false;
    }
    mark_written(call->to);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return false;
  } catch (const std::exception&) {
    return false;
  }
  run(team, call->arguments, stream);
  return true;
}

StartedCall start(Team& team, const Collective& call) {
  std::shared_ptr<farheap_collective_request> request;
  const nb::object arrays = nb::cast(call, nb::rv_policy::copy);
  try {
    team.job->enter([&] {
      farheap_collective_request* started = nullptr;
      const farheap_status status = farheap_start(team.handle, &call.arguments, &started);
      request.reset(started, farheap_collective_release);
      return status;
    });
  } catch (...) {  // Ctrl-C can follow a success
    if (request) team.job->keep_until_done(request, arrays);
    throw;
  }
  team.job->keep_until_done(request, arrays);
  return {team.job, request};
}

void bind_calls(nb::class_<Team>& team) {
  team.def("try_run", try_run, "pattern"_a, "to"_a.none(), "source"_a.none(), "op"_a.none(), "root"_a.none(),
           "factor"_a.none(), "ordinal"_a);
  team.def(
      "describe",
      [](Team& self, int pattern, nb::handle to, nb::handle source, nb::handle op, nb::handle root,
         nb::handle factor) { return Collective(self.handle, pattern, to, source, op, root, factor); },
      "pattern"_a, "to"_a.none(), "source"_a.none(), "op"_a.none(), "root"_a.none(), "factor"_a.none());
  team.def(
      "run",
      [](Team& self, const Collective& call, std::optional<Address> stream) {
        run(self, call.arguments, stream);
      },
      "call"_a, "stream"_a.none());
  team.def(
      "run_barrier",
      [](Team& self, int pattern, std::optional<Address> stream) {
        run(self, {static_cast<farheap_pattern>(pattern)}, stream);
      },
      "pattern"_a, "stream"_a.none());
  team.def(
      "run_group",
      [](Team& self, const std::vector<Collective>& described, std::optional<Address> stream) {
        std::vector<farheap_collective> calls(described.size());
        std::ranges::transform(described, calls.begin(), &Collective::arguments);
        self.job->enter([&] {
          return stream
                     ? farheap_stream_run_group(self.handle, calls.data(), calls.size(), pointer_to(*stream))
                     : farheap_run_group(self.handle, calls.data(), calls.size());
        });
      },
      "calls"_a, "stream"_a.none());
  team.def("start", start);
  team.def("agree_on_step", [](Team& self, std::uint64_t step) {
    std::pair<std::uint64_t, int> agreed;
    self.job->enter([&] { return farheap_agree_on_step(self.handle, step, &agreed.first, &agreed.second); });
    return agreed;
  });
  team.def("reserve_scratch", [](Team& self, bool on_gpu) {
    self.job->enter(
        [&] { return farheap_team_reserve_scratch(self.handle, on_gpu ? FARHEAP_GPU : FARHEAP_HOST); });
  });
}

void bind_splits(nb::class_<Team>& team) {
  team.def_static("world", [](Job& job) { return std::make_unique<Team>(job, farheap_world(job.get())); });
  team.def_static("form", [](Job& job, const std::vector<int>& ranks) {
    return make_team(job, [&](farheap_team** made) {
      return farheap_form_team(job.get(), ranks.data(), static_cast<int>(ranks.size()), made);
    });
  });
  team.def("split_strided", [](Team& self, int start, int stride, int size) {
    return make_team(*self.job, [&](farheap_team** made) {
      return farheap_split_strided(self.handle, start, stride, size, made);
    });
  });
  team.def("split_2d", [](Team& self, int width) {
    auto column = std::make_unique<Team>(*self.job);
    auto row = make_team(*self.job, [&](farheap_team** made) {
      return farheap_split_2d(self.handle, width, made, &column->handle);
    });
    return std::pair(std::move(row), std::move(column));
  });
  team.def("split_by_node", [](Team& self) {
    return make_team(*self.job,
                     [&](farheap_team** made) { return farheap_split_by_node(self.handle, made); });
  });
  team.def("split_by_gpu_access", [](Team& self) {
    return make_team(*self.job,
                     [&](farheap_team** made) { return farheap_split_by_gpu_access(self.handle, made); });
  });
}

}  // namespace

void bind_teams(nb::module_& module) {
  bind_collective(module);
  nb::class_<StartedCall>(module, "StartedCall")
      .def("wait", [](StartedCall& self, std::uint64_t timeout_ns, bool may_time_out) {
        const bool has_ended = self.job->enter(
            [&] { return farheap_collective_wait(self.request.get(), timeout_ns); }, may_time_out);
        self.job->forget_done_calls();
        return has_ended;
      });
  nb::class_<Team> team(module, "Team");
  bind_splits(team);
  bind_calls(team);
  team.def_prop_ro("rank", [](Team& self) { return farheap_team_rank(self.handle); });
  team.def_prop_ro("size", [](Team& self) { return farheap_team_size(self.handle); });
  team.def("translate", [](Team& self, int rank, Team& to) {
    return farheap_team_translate(self.handle, rank, to.handle);
  });
  team.def("refuse",
           [](Team& self) { self.job->enter([&] { return farheap_refuse_collective(self.handle); }); });
  team.def("refuse_allocation", [](Team& self, const nb::bytes& reason) {
    const char* text = reason.c_str();
    self.job->enter([&] { return farheap_refuse_allocation(self.handle, text); });
  });
  team.def("allocate", [](Team& self, bool on_gpu, std::size_t bytes, std::size_t alignment) {
    return Allocation::make(*self.job, bytes, [&](void** start) {
      return farheap_team_allocate(self.handle, on_gpu ? FARHEAP_GPU : FARHEAP_HOST, bytes, alignment, start);
    });
  });
  team.def("device", [](Team& self) {
    farheap_device_team device{};
    self.job->enter([&] { return farheap_team_device_handle(self.handle, FARHEAP_LAYOUT, &device); });
    return nb::bytes(&device, sizeof device);
  });
}

}  // namespace farheap::python
