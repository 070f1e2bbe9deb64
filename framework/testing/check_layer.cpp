#include <minicnn/framework/testing/check_layer.hpp>

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/testing/detail/trial.hpp>

#include <array>
#include <future>
#include <latch>
#include <numeric>
#include <ostream>

namespace minicnn::testing {
namespace {

using namespace detail;

// For results that may be summed in another order.
constexpr double kReordering = 1e-4;

// Each check throws at its first fault.
class Checks {
 public:
  Checks(const Layer& layer, const Shape& input, const CheckOptions& options)
      : original_(layer), layer_(layer.clone()), options_(options), random_(options.seed), example_(draw(input)) {
    for (const Parameter& weight : layer_->parameters()) {
      for (float& value : weight.edit()) value += (value == 0 ? 1 : value) * (random_.uniform() - 0.5F) / 2;
    }
    for (const auto& [name, parameter] : layer_->state()) state_.push_back({name, parameter.value()});
  }

  void shape() { Trial(layer_, example_, {.in = own_layout(), .out = own_layout()}).forward(nullptr); }

  // A layer that reads what it disowned would find a null pointer. An inspecting context keeps the memory.
  void traits() {
    if (!layer_->children().empty()) return;
    const auto run = [&](bool without_x, bool without_y) {
      Context context({.inspect = true, .seed = 0});
      Trial trial(layer_, example_, {.in = own_layout(), .out = own_layout(), .fill = 0});
      trial.forward(&context);
      if (without_x) std::ranges::fill(trial.x.view(), kUnwritten);
      if (without_y) std::ranges::fill(trial.y.view(), kUnwritten);
      Results results = trial.backward(context);
      results.front().name.clear();
      return results;
    };
    const Traits traits = layer_->traits();
    if (traits.needs_input && traits.needs_output) return;
    expect_match(run(!traits.needs_input, !traits.needs_output), "without the x or y that traits() does not ask for",
                 run(false, false), "with them");
  }

  void written() {
    const TrialOptions over_nan{.in = own_layout(), .out = own_layout()};
    const TrialOptions over_one{.in = own_layout(), .out = own_layout(), .fill = 1};
    const auto expect_written = [](std::string_view name, const Tensor& got, const Tensor& other) {
      for (Index i = 0; i < std::ssize(got); ++i) {
        if (std::isfinite(got.data()[i])) continue;
        const std::string element = element_name(name, got.shape(), i);
        if (std::isfinite(other.data()[i])) {
          fail("{} is {} in a buffer that held NaN, but {} in one that held 1", element, got.data()[i],
               other.data()[i]);
        }
        fail("{} is {}; if the inputs are outside the layer's domain, set .low and .high", element, got.data()[i]);
      }
    };
    expect_written("y", Trial(layer_, example_, over_nan).forward(nullptr),
                   Trial(layer_, example_, over_one).forward(nullptr));
    const Results got = Trial(layer_, example_, over_nan).run();
    const Results other = Trial(layer_, example_, over_one).run();
    for (std::size_t i = 0; i < got.size(); ++i) expect_written(got[i].name, got[i].values, other[i].values);
  }

  void untouched() {
    Trial trial(layer_, example_, {.in = own_layout(), .out = own_layout()});
    trial.forward(nullptr);
    expect_match("x", trial.x.values("x"), "after inference", example_.x, "before");
    const Tensor y = trial.run().front().values;
    expect_match("x", trial.x.values("x"), "after forward and backward", example_.x, "before");
    expect_match("y", trial.y.values("y"), "after backward", y, "before");
    expect_match("dy", trial.dy.values("dy"), "after backward", example_.dy, "before");
    for (const auto& [name, values] : state_) {
      expect_match(name, layer_->parameter(name).value(), "after running", values, "before");
    }
  }

  void state() {
    const Results alone = Trial(layer_, example_).run();
    expect_match(Trial(layer_, example_).run(), "the second time", alone, "the first time");

    const Example other = draw(example_.x.shape());
    Context context({.seed = 0});
    Trial trial(layer_, example_);
    trial.forward(&context);
    Trial(layer_, other).run();
    Trial(layer_, other).forward(nullptr);
    expect_match(trial.backward(context), "if another call comes between forward and backward", alone, "if none does");

    context.clear();
    Trial reused(layer_, example_);  // one trial, so that the context reuses its record
    copy(other.x, reused.x.view());
    reused.run(context);
    context.clear();
    copy(example_.x, reused.x.view());
    expect_match(reused.run(context), "in a context that ran another input", alone, "in a fresh one");
  }

  void clone() {
    Context context({.seed = 0});
    Trial(layer_, example_).run(context);
    for (const auto& [name, weight] : trainable_weights(original_)) {
      if (context.pending_gradient(weight))
        fail("a clone trains the original's {}: fetch it with parameter(name)", name);
    }
  }

  void inference() {
    expect_match("y", Trial(layer_, example_).forward(nullptr), "in inference",
                 Trial(layer_, example_).run(false).front().values, "in a context that does not train", kReordering);
  }

  void batch() {
    const Shape input = example_.x.shape();
    const Shape output = example_.dy.shape();
    if (options_.mixes_samples && !layer_->traits().per_sample) return;
    if (input.rank() < 2 || output.rank() < 1 || output[0] != input[0]) return;
    Results whole = Trial(layer_, example_).run(false);
    whole.resize(2);
    Results joined = whole;
    for (Index n = 0; n < input[0]; ++n) {
      expect_same_shape(output.with(0, 1), layer_->output_shape(input.with(0, 1)));
      const Example one{to_tensor(ConstView(example_.x).samples(n, 1)),
                        to_tensor(ConstView(example_.dy).samples(n, 1))};
      const Results alone = Trial(layer_, one).run(false);
      for (const std::size_t i : {0, 1}) copy(alone[i].values, View(joined[i].values).samples(n, 1));
    }
    expect_match(whole, "in a batch", joined, "for that sample alone", kReordering);
  }

  void layouts() {
    const Results plain = Trial(layer_, example_).run();
    const Tensor inferred = Trial(layer_, example_).forward(nullptr);
    for (const Layout in : {Layout::channels_last, Layout::row_major}) {
      for (const Layout out : {Layout::channels_last, Layout::row_major}) {
        const auto name = [](Layout layout) { return layout == Layout::row_major ? "row-major" : "channels-last"; };
        const std::string how = fmt::format("from {} x to {} y", name(in), name(out));
        expect_match(Trial(layer_, example_, {in, out}).run(), how, plain, "in row-major memory", kReordering);
        expect_match("y", Trial(layer_, example_, {in, out}).forward(nullptr), how + " in inference", inferred,
                     "in row-major memory", kReordering);
      }
    }
  }

  void accumulation() {
    Context context({.seed = 0});
    Trial trial(layer_, example_);
    Results expected = trial.run(context);
    context.clear();
    trial.forward(&context);
    expect_match(trial.backward(context, false), "when dx is not wanted", expected, "when it is", kReordering);
    for (std::size_t i = 2; i < expected.size(); ++i) add_to(expected[i].values, expected[i].values);
    expect_match(trial.run(context), "after two passes", expected, "as the sum of both", kReordering);
  }

  void input_gradient() {
    for (const bool training : modes()) {
      Tensor x = example_.x;
      check_elements("dx", x, Trial(layer_, example_).run(training)[1].values, x, nullptr, training);
    }
  }

  void parameter_gradients() {
    for (const bool training : modes()) {
      const Results results = Trial(layer_, example_).run(training);
      for (std::size_t i = 2; const auto& [name, weight] : trainable_weights(*layer_)) {
        Tensor values = weight.value();
        check_elements(results[i].name, values, results[i].values, example_.x, &weight, training);
        ++i;
      }
    }
  }

  // At a tie no single cell has a derivative. But cells that move together stay tied, and their sum has one.
  void ties() {
    Example tied = example_;
    const View x = tied.x;
    const Tensor levels = random_.uniform({3}, options_.low, options_.high);
    std::array<std::vector<Index>, 3> cells;
    for (Index i = 0; i < x.size(); ++i) {
      const Index level = random_.below(3);
      x[i] = levels.data()[level];
      cells.at(level).push_back(i);
    }
    const Tensor dx = Trial(layer_, tied).run()[1].values;
    Context context({.seed = 0});
    for (const std::vector<Index>& elements : cells) {
      if (elements.empty()) continue;
      Probe probe{x, elements, 0, root_mean_square(dx) * std::sqrt(elements.size())};
      for (const Index i : elements) probe.claimed += dx.data()[i];
      if (const auto slope = refute(probe, [&] { return evaluate(tied.x, context); }, tied.dy, options_.tolerance)) {
        fail("{} and {} more cells are all {}; their dx add up to {:g}, but finite differences give {:g}",
             element_name("x", x.shape(), elements[0]), elements.size() - 1, x[elements[0]], probe.claimed, *slope);
      }
    }
  }

  void threads() {
    const auto run_on = [&](int count) {
      const struct Restore {
        int before = minicnn::threads();
        ~Restore() { set_threads(before); }
      } restore;
      set_threads(count);
      return Trial(layer_, example_).run();
    };
    expect_match(run_on(3), "on 3 threads", run_on(1), "on 1");

    constexpr int kCallers = 3;
    constexpr int kRounds = 8;
    std::latch start(kCallers);
    std::vector<std::pair<Example, Results>> jobs;
    for (int caller = 0; caller < kCallers; ++caller) {
      const Example own = draw(example_.x.shape());
      jobs.emplace_back(own, Trial(layer_, own).run());
    }
    std::vector<std::future<void>> callers;
    callers.reserve(kCallers);
    for (const auto& job : jobs) {
      callers.push_back(std::async(std::launch::async, [&] {
        start.arrive_and_wait();
        for (int round = 0; round < kRounds; ++round) {
          expect_match(Trial(layer_, job.first).run(), "while other threads call the layer", job.second, "alone");
        }
      }));
    }
    for (auto& caller : callers) caller.get();
  }

 private:
  Example draw(const Shape& input) {
    const Shape batch = input.rank() > 0 && layer_->traits().sample_rank == input.rank() ? input.with_batch() : input;
    const Shape output = layer_->output_shape(batch);
    return {random_.uniform(batch, options_.low, options_.high), random_.normal(output)};
  }

  // The layout in which the layer gets the kit's memory itself.
  Layout own_layout() const {
    return layer_->traits().layouts == Layouts::channels_last ? Layout::channels_last : Layout::row_major;
  }

  // Training, and not training if that is another function.
  std::vector<bool> modes() const {
    const bool differ = Trial(layer_, example_).run()[0].values != Trial(layer_, example_).run(false)[0].values;
    return differ ? std::vector{true, false} : std::vector{true};
  }

  Tensor evaluate(const Tensor& x, Context& context) const {
    context.reseed(0);
    return layer_->forward(x, context);
  }

  // `values` is x itself, or a copy of `weight`.
  void check_elements(std::string_view name, Tensor& values, const Tensor& gradient, const Tensor& x,
                      const Parameter* weight, bool training) {
    std::vector<Index> order(values.size());
    std::iota(order.begin(), order.end(), 0);
    if (std::ssize(order) > options_.most_elements) {
      for (Index i = 0; i < options_.most_elements; ++i)
        std::swap(order[i], order[i + random_.below(std::ssize(order) - i)]);
      order.resize(options_.most_elements);
    }
    Context context({.training = training, .seed = 0});
    const auto output = [&] {
      if (weight != nullptr) weight->set(values);
      return evaluate(x, context);
    };
    const double typical = root_mean_square(gradient);
    for (const Index i : order) {
      const auto slope = refute({values, {i}, gradient.data()[i], typical}, output, example_.dy, options_.tolerance);
      if (weight != nullptr) weight->set(values);
      if (!slope) continue;
      fail("{} is {:g}, but finite differences give {:g}{}", element_name(name, values.shape(), i), gradient.data()[i],
           *slope, training ? "" : ", when not training");
    }
  }

  const Layer& original_;
  std::shared_ptr<Layer> layer_;
  CheckOptions options_;
  Random random_;
  Example example_;
  Results state_;  // the parameters before anything ran
};

struct Check {
  const char* name;
  void (Checks::*run)();
  bool basic;  // if it fails, the later ones would only repeat that, or crash
};

constexpr std::array<Check, 14> kChecks = {{{"shape", &Checks::shape, true},
                                            {"traits", &Checks::traits, true},
                                            {"written", &Checks::written, true},
                                            {"untouched", &Checks::untouched, true},
                                            {"state", &Checks::state, true},
                                            {"clone", &Checks::clone, true},
                                            {"inference", &Checks::inference, false},
                                            {"batch", &Checks::batch, false},
                                            {"layouts", &Checks::layouts, false},
                                            {"accumulation", &Checks::accumulation, false},
                                            {"input gradient", &Checks::input_gradient, false},
                                            {"parameter gradients", &Checks::parameter_gradients, false},
                                            {"ties", &Checks::ties, false},
                                            {"threads", &Checks::threads, false}}};

}  // namespace

Report check_layer(const Layer& layer, const Shape& input, const CheckOptions& options) {
  if (!(options.low < options.high && options.tolerance > 0 && options.most_elements > 0)) {
    fail("check_layer: expected low below high, and a tolerance and most_elements above 0");
  }
  Report report{fmt::format("{} on {}, seed {}", layer.describe(), input, options.seed), {}};
  std::optional<Checks> checks;
  for (const Check& check : kChecks) {
    try {
      if (!checks) checks.emplace(layer, input, options);
      (*checks.*check.run)();
    } catch (const std::exception& error) {
      report.failures.push_back({check.name, error.what()});
      if (check.basic) break;
    }
  }
  return report;
}

std::ostream& operator<<(std::ostream& out, const Report& report) {
  out << report.subject << (report ? ": passed" : ":");
  for (const auto& [check, message] : report.failures) out << "\n  " << check << ": " << message;
  return out;
}

}  // namespace minicnn::testing
