#include "bench.hpp"

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/data/detail/json.hpp>
#include <minicnn/framework/profile.hpp>
#include <minicnn/framework/training/training.hpp>
#include <minicnn/models/predictor.hpp>

#include <chrono>
#include <functional>

namespace nn = minicnn;

namespace {

// The milliseconds of each step, sorted, over at least `seconds` and three steps.
std::vector<double> time_steps(const std::function<void()>& step, double seconds) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  double total = 0;
  while (total < 1000 * seconds || times.size() < 3) {
    const auto start = Clock::now();
    step();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    total += times.back();
  }
  std::ranges::sort(times);
  return times;
}

// The mean time of each layer or fused step, as rows of a table and as JSON.
std::string profile_steps(const std::function<void()>& step, double seconds, nn::detail::Json& list) {
  const nn::Profile profile;
  const double to_ms = 1000 / static_cast<double>(time_steps(step, seconds).size());
  double total = 0;
  for (const auto& entry : profile.entries()) total += entry.forward_seconds + entry.backward_seconds;
  std::string table = "\nforward ms  backward ms  share  input               step\n";
  for (const auto& [name, sample, forward, backward] : profile.entries()) {
    table += fmt::format("{:10.4f}  {:11.4f}  {:4.0f}%  {:18}  {}\n", forward * to_ms, backward * to_ms,
                         100 * (forward + backward) / total, sample, name);
    list.push_back({{"step", name},
                    {"input", std::vector(sample.begin(), sample.end())},
                    {"forward_ms", forward * to_ms},
                    {"backward_ms", backward * to_ms}});
  }
  return table;
}

std::string measure(const std::function<void()>& step, const BenchOptions& options) {
  time_steps(step, std::min(options.seconds / 4, 0.25));  // warms the buffers, the caches and the threads
  const std::vector<double> times = time_steps(step, options.seconds);
  const double median = times[times.size() / 2];
  const double rate = 1000 * static_cast<double>(options.batch) / median;
  nn::detail::Json report = {{"mode", options.mode},     {"batch", options.batch},    {"layout", options.layout},
                             {"threads", nn::threads()}, {"steps", times.size()},     {"median_ms", median},
                             {"min_ms", times.front()},  {"samples_per_second", rate}};
  std::string text =
      fmt::format("{}, batch {}, {}, threads {}: median {:.4f} ms, least {:.4f} ms, {:.0f} samples/s\n", options.mode,
                  options.batch, options.layout, nn::threads(), median, times.front(), rate);
  if (options.profile) text += profile_steps(step, options.seconds, report["profile"]);
  return options.json ? nn::detail::json_text(report) + "\n" : text;
}

}  // namespace

std::string bench(const nn::Layer& model, const nn::Shape& sample, const BenchOptions& options) {
  const nn::Shape input = sample.with_batch(options.batch);
  const nn::Shape output = model.output_shape(input);
  const nn::Layout layout = options.layout == "nhwc" ? nn::Layout::channels_last : nn::Layout::row_major;
  nn::Random random(0);
  nn::Tensor memory[] = {random.normal(input), nn::uninitialized(output), random.normal(output),
                         nn::uninitialized(input)};
  const nn::View x(memory[0].data(), input, layout), y(memory[1].data(), output, layout);
  const nn::View dy(memory[2].data(), output, layout), dx(memory[3].data(), input, layout);

  if (options.mode == "infer") {
    const nn::Predictor predictor(model);
    return measure([&] { predictor(x, y); }, options);
  }
  nn::Context context;
  if (options.mode == "backward") {
    const auto step = [&] {
      model.forward(x, y, context);
      model.backward(dy, dx, context);
      context.clear();
    };
    return measure(step, options);
  }
  if (output.rank() < 2 || model.parameters().empty()) {
    nn::fail("expected a model with weights and an output (N, classes, ...) to train, got {} weights and {}",
             model.parameters().size(), output);
  }
  nn::Labels labels = nn::uninitialized<std::int64_t>(output.without_batch().with(0, output[0]));
  std::generate_n(labels.data(), labels.size(), [&] { return random.below(output[1]); });
  nn::Adam optimizer(model.parameters());
  const auto step = [&] {
    model.forward(x, y, context);
    nn::cross_entropy(y, labels, dy);
    model.backward_parameters(dy, context);
    optimizer.step(context);
  };
  return measure(step, options);
}
