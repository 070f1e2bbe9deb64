// Times the public calls on random input. For example: minicnn_benchmark --benchmark_filter=vgg
#include "workloads.hpp"

#include <benchmark/benchmark.h>

#include <cstdlib>

namespace minicnn::benchmarks {
namespace {

// `prepare` builds whatever a step needs, outside the timing, and returns the step.
template <class Prepare>
void add(const std::string& name, const Prepare& prepare) {
  const auto run = [prepare](benchmark::State& state) {
    auto step = prepare();
    step();
    for ([[maybe_unused]] auto iteration : state) step();
  };
  benchmark::RegisterBenchmark(name.c_str(), run)->UseRealTime()->Unit(benchmark::kMillisecond)->MinTime(0.2);
}

Tensor noise(const Shape& shape) { return fork_random().uniform(shape, -1, 1); }

void add_inference(const std::string& name, const Workload& work, const Shape& input, Layout layout) {
  add(name, [=] {
    const Predictor predictor(*work.make());
    const Shape output = predictor.output_shape(input);
    return [=, x = noise(input), y = uninitialized(output)]() mutable {
      predictor(ConstView(x.data(), input, layout), View(y.data(), output, layout));
    };
  });
}

void add_backward(const std::string& name, const Workload& work, Layout layout) {
  add(name, [=] {
    const AnyLayer layer = work.make();
    const Shape output = layer->output_shape(work.input);
    return [=, x = noise(work.input), dx = uninitialized(work.input), y = uninitialized(output), dy = noise(output),
            context = Context()]() mutable {
      const auto laid = [=](Tensor& tensor) { return View(tensor.data(), tensor.shape(), layout); };
      layer->forward(laid(x), laid(y), context);
      layer->backward(laid(dy), laid(dx), context);
      context.clear();
    };
  });
}

void add_training(const Workload& work) {
  add(work.name + "/train", [=] {
    const AnyLayer model = work.make();
    return [model, x = noise(work.input), labels = Labels(xt::zeros<std::int64_t>({work.input[0]})), logits = Tensor(),
            gradient = Tensor(), context = Context(), optimizer = Adam(model->parameters())]() mutable {
      model->forward(x, logits, context);
      cross_entropy(logits, labels, gradient);
      model->backward_parameters(gradient, context);
      optimizer.step(context);
    };
  });
}

// The calls that return new tensors, as a first program writes them.
void add_plain_calls(const Workload& work) {
  add(work.name + "/call", [=] { return [model = work.make(), x = noise(work.input)] { (*model)(x); }; });
  add(work.name + "/call_one",
      [=] { return [model = work.make(), x = noise(work.input.without_batch())] { (*model)(x); }; });
}

template <class T>
void add_pooling_functions(const std::string& type) {
  for (const Shape& shape : {Shape{3, 32, 32}, Shape{3, 2000, 3000}}) {
    for (const auto& [kernel, stride] : {std::pair{2, 2}, {3, 1}, {3, 3}, {15, 1}}) {
      const auto add_function = [&, k = kernel, s = stride](const std::string& function, auto pool) {
        add(function + "/" + type + "/" + std::to_string(shape[1]) + "/k" + std::to_string(k) + "s" + std::to_string(s),
            [=] {
              xt::xarray<T> x = uninitialized<T>(shape);
              Random random(1);
              for (T& value : x.storage()) value = static_cast<T>(random.below(256));
              return [=] { pool(x, k, s); };
            });
      };
      add_function("max_pool_2d", [](const xt::xarray<T>& x, int k, int s) { max_pool_2d(x, k, s); });
      add_function("avg_pool_2d", [](const xt::xarray<T>& x, int k, int s) { avg_pool_2d(x, k, s); });
      add_function("with_indices", [](const xt::xarray<T>& x, int k, int s) { max_pool_2d_with_indices(x, k, s); });
    }
  }
}

void add_activations() {
  const auto square =
      Lambda([](const Tensor& x) { return x * x; }, [](const Tensor& x, const Tensor& dy) { return 2 * x * dy; });
  const std::vector<NamedLayer> layers = {
      {"ReLU", ReLU()},       {"LeakyReLU", LeakyReLU()}, {"Sigmoid", Sigmoid()},
      {"Tanh", Tanh()},       {"GELU", GELU()},           {"SiLU", SiLU()},
      {"Softmax", Softmax()}, {"Dropout", Dropout()},     {"BatchNorm", BatchNorm(32)},
      {"Lambda", square}};
  for (const NamedLayer& each : layers) {
    for (const Shape& input : {Shape{4, 32, 4, 4}, Shape{64, 32, 28, 28}}) {
      const Workload work{each.name + "/" + std::to_string(input.elements()), input, [=] { return each.layer; }};
      add_inference(work.name + "/infer", work, input, Layout::row_major);
      add_backward(work.name + "/backward", work, Layout::row_major);
    }
  }
  add_training({"with_own_layer", {64, 1, 28, 28}, [=] {
                  return Sequential{Conv2D(1, 32, 3), ReLU(),       MaxPool2D(2), Conv2D(32, 64, 3),
                                    square,           MaxPool2D(2), Flatten(),    Linear(1600, 10)};
                }});
}

// A step includes a Linear layer's forward and backward on one row, since a step uses its gradients up.
template <class O>
void add_optimizer(const std::string& name) {
  for (const Index side : {32, 1024}) {
    add(name + "/" + std::to_string(side * side), [=] {
      const Linear layer(side, side);
      return [layer, x = noise({1, side}), y = Tensor(), context = Context(),
              optimizer = O(layer.parameters())]() mutable {
        layer.forward(x, y, context);
        layer.backward_parameters(x, context);
        optimizer.step(context);
      };
    });
  }
}

void add_files(const std::filesystem::path& folder) {
  for (const Workload& work : models()) {
    const auto path = folder / (work.name + ".safetensors");
    add(work.name + "/save", [=] { return [=, model = work.make()] { save(*model, path); }; });
    add(work.name + "/load", [=] {
      save(*work.make(), path);
      return [=] { load(path); };
    });
  }
  for (const Index images : {1, 10000}) {
    add("load_npy/" + std::to_string(images), [=] {
      save_npy(folder / "images.npy", noise({images, 1, 28, 28}));
      return [=] { load_npy(folder / "images.npy"); };
    });
  }
}

void add_all(const std::filesystem::path& folder) {
  for (const Workload& work : models()) {
    add_training(work);
    add_inference(work.name + "/infer", work, work.input, Layout::row_major);
    add_inference(work.name + "/infer_one", work, work.input.with(0, 1), Layout::row_major);
    add_plain_calls(work);
  }
  for (const Workload& work : layers()) {
    for (const auto& [suffix, layout] : {std::pair{"/nchw", Layout::row_major}, {"/nhwc", Layout::channels_last}}) {
      add_inference(work.name + "/infer" + suffix, work, work.input, layout);
      add_backward(work.name + "/backward" + suffix, work, layout);
    }
  }
  add_pooling_functions<float>("float");
  add_pooling_functions<double>("double");
  add_pooling_functions<std::uint8_t>("uint8");
  add_activations();
  add_optimizer<SGD>("SGD");
  add_optimizer<Adam>("Adam");
  add_optimizer<AdamW>("AdamW");
  add_files(folder);
}

}  // namespace
}  // namespace minicnn::benchmarks

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  std::string folder = std::filesystem::temp_directory_path() / "minicnn-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw minicnn::Error("cannot make a temporary folder for the files to load");
  minicnn::benchmarks::add_all(folder);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  std::filesystem::remove_all(folder);
}
