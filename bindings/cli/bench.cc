// `tenon bench`.

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>

#include "bindings/cli/elements.h"
#include "bindings/cli/inputs.h"
#include "bindings/cli/json.h"

namespace tenon::cli {
namespace {

// The engine specialises on a shape's second appearance.
constexpr int kWarmUpRuns = 3;
constexpr size_t kMinRuns = 5;
constexpr size_t kMaxRuns = 1'000'000;
constexpr int kMaxProfiledRuns = 100;

template <typename Body>
double SecondsOf(Body body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::string Fixed(double number, int decimals) {
  return Concat(std::fixed, std::setprecision(decimals), number);
}

std::string Duration(double seconds) {
  return seconds < 1e-3 ? Fixed(seconds * 1e6, 2) + " us" : Fixed(seconds * 1e3, 2) + " ms";
}

// After a run has failed: which outputs are to blame, unless all are.
std::string AdviseOnOutputs(Model& model) {
  std::vector<std::string> failing;
  std::string working;
  for (const std::string& name : model.output_names()) {
    if (!model.CanCompute(name)) {
      failing.push_back(Concat("'", name, "'"));
    } else if (working.empty()) {
      working = name;
    }
  }
  if (failing.empty() || working.empty()) return "";
  return Concat(" Only the outputs ", Join(failing, ", "),
                " fail; choose among the others, as with --output ", working);
}

// Adds made-up inputs that the model accepts, and returns the seconds that their first run takes.
double CompleteInputsAndRun(Model& model, const Options& options, NamedTensors& inputs) {
  std::string first_failure;
  for (const Dims& guess : GuessesForUnknownRanks(model)) {
    NamedTensors made_up = MakeUpInputs(model, options, inputs, guess);
    std::vector<std::string> names;
    for (const auto& entry : made_up) names.push_back(entry.first);
    inputs.merge(made_up);
    model.SetInputs(inputs);
    try {
      return SecondsOf([&] { model.Run(); });
    } catch (const std::runtime_error& error) {
      const TF_Code code = model.last_code();
      if (code == TF_FAILED_PRECONDITION || code == TF_UNIMPLEMENTED) {
        Fail(error.what(), ". Other inputs would not help.", AdviseOnOutputs(model));
      }
      if (names.empty()) throw;
      if (first_failure.empty()) {
        first_failure = Concat(error.what(),
                               ". Inputs were made up: give real ones as NAME=FILE.npy or "
                               "NAME=JSON, or their sizes with --shape NAME=1,2,3.",
                               AdviseOnOutputs(model));
      }
    }
    for (const std::string& name : names) inputs.erase(name);
  }
  Fail(first_failure);
}

// Sorted.
std::vector<double> MeasureLatencies(Model& model, const Options& options) {
  for (int i = 0; i < kWarmUpRuns; ++i) model.Run();
  std::vector<double> latencies;
  double total = 0;
  const auto wants_more = [&] {
    if (options.runs > 0) return std::ssize(latencies) < options.runs;
    return latencies.size() < kMinRuns || (total < options.seconds && latencies.size() < kMaxRuns);
  };
  while (wants_more()) total += latencies.emplace_back(SecondsOf([&] { model.Run(); }));
  std::ranges::sort(latencies);
  return latencies;
}

// Where the time of some runs went.
class Breakdown {
 public:
  void Add(const TN_Profile* profile) {
    ++runs_;
    std::vector<TN_ProfileEvent> enclosing;
    for (int i = 0; i < TN_ProfileCount(profile); ++i) {
      const TN_ProfileEvent event = TN_ProfileAt(profile, i);
      while (!enclosing.empty() && enclosing.back().depth >= event.depth) enclosing.pop_back();
      const double seconds = static_cast<double>(event.duration_nanos) * 1e-9;
      Charge(event, 1, seconds);
      // A loop or branch keeps only the time that its body's steps do not account for.
      if (!enclosing.empty()) Charge(enclosing.back(), 0, -seconds);
      enclosing.push_back(event);
    }
  }

  void Print(size_t top) const {
    PrintCosts({"op"}, by_op_, by_op_.size());
    if (top > 0) PrintCosts({"op", "output", "node"}, by_node_, top);
  }

 private:
  struct Cost {
    int64_t calls = 0;
    double seconds = 0;
  };
  using Labels = std::vector<std::string>;
  using Costs = std::map<Labels, Cost>;

  void Charge(const TN_ProfileEvent& event, int calls, double seconds) {
    for (Cost* cost : {&by_op_[{event.op}], &by_node_[{event.op, event.output, event.node}]}) {
      cost->calls += calls;
      cost->seconds += seconds;
    }
    total_seconds_ += seconds;
  }

  void PrintCosts(const Labels& headings, const Costs& costs, size_t limit) const {
    std::vector<std::pair<Labels, Cost>> sorted(costs.begin(), costs.end());
    std::ranges::stable_sort(sorted, std::greater(),
                             [](auto& entry) { return entry.second.seconds; });
    sorted.resize(std::min(sorted.size(), limit));
    std::vector<Labels> rows = {{"time", "share", "calls"}};
    rows[0].insert(rows[0].end(), headings.begin(), headings.end());
    for (const auto& [labels, cost] : sorted) {
      const double share = total_seconds_ > 0 ? cost.seconds / total_seconds_ : 0;
      Labels row = {Duration(cost.seconds / runs_), Fixed(100 * share, 1) + "%",
                    Concat(static_cast<double>(cost.calls) / runs_)};
      row.insert(row.end(), labels.begin(), labels.end());
      rows.push_back(std::move(row));
    }
    std::cout << '\n';
    PrintTable(rows, "rrrlll", 0);
  }

  int runs_ = 0;
  double total_seconds_ = 0;
  Costs by_op_;
  Costs by_node_;
};

Owned<TN_Profile> ProfileOneRun(Model& model) {
  Owned<TN_Profile> profile(TN_NewProfile());
  const Owned<TN_RunOptions> options(TN_NewRunOptions());
  TN_RunOptionsSetProfile(options.get(), profile.get());
  model.Run(options.get());
  return profile;
}

// The Trace Event format, which chrome://tracing and Perfetto read.
std::string FormatTrace(const TN_Profile* profile) {
  const auto microseconds = [](int64_t nanos) {
    return Fixed(static_cast<double>(nanos) / 1e3, 3);
  };
  const int64_t origin = TN_ProfileAt(profile, 0).start_nanos;
  std::vector<std::string> events;
  for (int i = 0; i < TN_ProfileCount(profile); ++i) {
    const TN_ProfileEvent event = TN_ProfileAt(profile, i);
    events.push_back(Concat(R"({"ph": "X", "pid": 1, "tid": 1, "name": )", Quote(event.op),
                            R"(, "ts": )", microseconds(event.start_nanos - origin), R"(, "dur": )",
                            microseconds(event.duration_nanos), R"(, "args": {"node": )",
                            Quote(event.node), R"(, "output": )", Quote(event.output), "}}"));
  }
  return "{\"traceEvents\": [\n" + Join(events, ",\n") + "\n]}\n";
}

}  // namespace

int Bench(const Options& options) {
  std::optional<Model> model;
  const double load = SecondsOf([&] { model.emplace(options); });
  NamedTensors inputs = ReadInputs(*model, options);
  const double first_run = CompleteInputsAndRun(*model, options, inputs);
  std::vector<std::vector<std::string>> rows = {{"signature", TN_SignatureKey(model->signature())}};
  for (const auto& [name, tensor] : inputs) {
    rows.push_back({"input", name + " " + Describe(tensor.get())});
  }
  const std::vector<double> latencies = MeasureLatencies(*model, options);
  const double median = latencies[latencies.size() / 2];
  rows.push_back({"load", Duration(load)});
  rows.push_back({"first run", Duration(first_run)});
  rows.push_back({"latency", Concat("median ", Duration(median), ", p99 ",
                                    Duration(latencies[latencies.size() * 99 / 100]), ", min ",
                                    Duration(latencies[0]), " (", latencies.size(), " runs)")});
  PrintTable(rows, "ll", 0);

  // Profiled apart, since reading the clock at every step slows a run.
  Breakdown breakdown;
  Owned<TN_Profile> profile;
  const int64_t profiled_runs = std::clamp<int64_t>(std::ssize(latencies) / 4, 1, kMaxProfiledRuns);
  for (int64_t i = 0; i < profiled_runs; ++i) {
    profile = ProfileOneRun(*model);
    breakdown.Add(profile.get());
  }
  breakdown.Print(options.top);
  if (!options.trace.empty()) WriteFile(options.trace, FormatTrace(profile.get()));
  return 0;
}

}  // namespace tenon::cli
