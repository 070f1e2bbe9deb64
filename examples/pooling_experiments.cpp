// Five experiments on what pooling does, on Fashion-MNIST. docs/experiments.md has their results.
// Usage: pooling_experiments [--quick] [--data FOLDER] [downsampling | nonlinearity | heads | pointnet |
// autoencoder]...
#include <minicnn/framework/data/open_data.hpp>
#include <minicnn/minicnn.hpp>
#include <minicnn/models/trainer.hpp>

#include <cstdio>
#include <map>
#include <numeric>

namespace nn = minicnn;

namespace {

constexpr nn::Index kSide = 28;

struct Setting {
  const nn::Dataset& train;
  const nn::Dataset& test;
  nn::Index epochs;
  std::uint64_t seeds;
};

// A dataset whose images are changed as they are read.
class Changed : public nn::Dataset {
 public:
  using Change = void (*)(nn::ConstView image, nn::View to, nn::Index sample);
  Changed(const nn::Dataset& images, const nn::Shape& shape, Change change)
      : images_(images), shape_(shape), change_(change) {}

  nn::Index size() const override { return images_.size(); }
  nn::Shape sample_shape() const override { return shape_; }
  std::vector<std::string> classes() const override { return images_.classes(); }
  std::int64_t label(nn::Index sample) const override { return images_.label(sample); }
  void read(nn::Index sample, nn::View to) const override {
    std::array<float, kSide * kSide> pixels{};
    const nn::View image(pixels.data(), {1, kSide, kSide});
    images_.read(sample, image);
    change_(image, to, sample);
  }

 private:
  const nn::Dataset& images_;
  nn::Shape shape_;
  Change change_;
};

nn::Tensor all_of(const nn::Dataset& data) {
  std::vector<nn::Index> numbers(data.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  nn::Batch batch;
  batch.load(data, numbers);
  return std::move(batch.samples);
}

// For each seed, makes a model and has `run` train and measure it. Prints each measure's mean and range.
void report(const Setting& setting, const char* name, const std::function<nn::Sequential()>& make,
            const std::function<std::vector<double>(const nn::Sequential&, std::uint64_t seed)>& run) {
  std::vector<std::vector<double>> columns;
  nn::Index weights = 0;
  for (std::uint64_t seed = 0; seed < setting.seeds; ++seed) {
    nn::manual_seed(seed);
    const nn::Sequential model = make();
    weights = 0;
    for (const nn::Parameter& each : model.parameters()) weights += each.shape().elements();
    const std::vector<double> measures = run(model, seed);
    columns.resize(measures.size());
    for (std::size_t i = 0; i < measures.size(); ++i) columns[i].push_back(measures[i]);
  }
  std::printf("| %s | %td |", name, weights);
  for (const std::vector<double>& values : columns) {
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
    std::printf(" %.1f (%.1f to %.1f) |", mean, std::ranges::min(values), std::ranges::max(values));
  }
  std::puts("");
  std::fflush(stdout);
}

void heading(const char* title, std::initializer_list<const char*> measures) {
  std::printf("\n%s\n\n| model | weights |", title);
  for (const char* measure : measures) std::printf(" %s |", measure);
  std::printf("\n|---|---|");
  for (std::size_t i = 0; i < measures.size(); ++i) std::printf("---|");
  std::puts("");
}

// Reports a classifier's accuracy on the test images, and on a changed form of them.
void classify(const Setting& setting, const nn::Dataset& changed, const char* name,
              const std::function<nn::Sequential()>& make) {
  report(setting, name, make, [&](const nn::Sequential& model, std::uint64_t seed) {
    const nn::Trainer trainer(
        {.epochs = setting.epochs, .learning_rate = 0.01, .validation_share = 0, .seed = seed, .log = nullptr});
    trainer.fit(model, setting.train);
    return std::vector{100 * nn::evaluate(model, setting.test).accuracy(),
                       100 * nn::evaluate(model, changed).accuracy()};
  });
}

template <nn::Index kBy>
void shift_right(nn::ConstView image, nn::View to, nn::Index /*sample*/) {
  for (nn::Index i = 0; i < to.size(); ++i) to[i] = i % kSide < kBy ? 0 : image[i - kBy];
}

nn::Conv2D conv(nn::Index in, nn::Index out, nn::Index stride = 1) {
  return {in, out, {.kernel = 3, .stride = stride, .padding = 1}};
}

// Two convolutions, each followed by `activation` and `pool`, and a dense layer.
nn::Sequential two_stages(const nn::AnyLayer& activation, const nn::AnyLayer& pool, nn::Index stride = 1) {
  return {conv(1, 16, stride), activation, pool,          conv(16, 32, stride),
          activation,          pool,       nn::Flatten(), nn::Linear(32 * 7 * 7, 10)};
}

void downsampling(const Setting& setting) {
  const Changed shifted(setting.test, {1, kSide, kSide}, shift_right<1>);
  heading("Three ways to halve an image", {"accuracy, %", "shifted by 1 pixel, %"});
  classify(setting, shifted, "max pooling", [] { return two_stages(nn::ReLU(), nn::MaxPool2D(2)); });
  classify(setting, shifted, "average pooling", [] { return two_stages(nn::ReLU(), nn::AvgPool2D(2)); });
  classify(setting, shifted, "strided convolution", [] { return two_stages(nn::ReLU(), nn::Identity(), 2); });
}

void nonlinearity(const Setting& setting) {
  const Changed shifted(setting.test, {1, kSide, kSide}, shift_right<1>);
  heading("Networks without an activation", {"accuracy, %", "shifted by 1 pixel, %"});
  classify(setting, shifted, "max pooling", [] { return two_stages(nn::Identity(), nn::MaxPool2D(2)); });
  classify(setting, shifted, "average pooling", [] { return two_stages(nn::Identity(), nn::AvgPool2D(2)); });
  classify(setting, shifted, "one dense layer", [] { return nn::Sequential{nn::Flatten(), nn::Linear(784, 10)}; });
}

void heads(const Setting& setting) {
  const auto with_head = [](nn::AnyLayer head, nn::Index features) {
    return nn::Sequential{conv(1, 16),
                          nn::BatchNorm(16),
                          nn::ReLU(),
                          nn::MaxPool2D(2),
                          conv(16, 32),
                          nn::BatchNorm(32),
                          nn::ReLU(),
                          nn::MaxPool2D(2),
                          conv(32, 32),
                          nn::BatchNorm(32),
                          nn::ReLU(),
                          std::move(head),
                          nn::Linear(features, 10)};
  };
  const Changed shifted(setting.test, {1, kSide, kSide}, shift_right<4>);
  heading("Two heads on the same three convolutions", {"accuracy, %", "shifted by 4 pixels, %"});
  classify(setting, shifted, "dense", [&] { return with_head(nn::Flatten(), 32 * 7 * 7); });
  classify(setting, shifted, "global average", [&] { return with_head(nn::GlobalAvgPool2D(), 32); });
}

constexpr nn::Index kPoints = 96;

// (row, column, brightness) of pixels at even steps through the bright ones, in reading order or shuffled.
template <bool kShuffled>
void to_points(nn::ConstView image, nn::View to, nn::Index sample) {
  std::array<nn::Index, kSide * kSide> bright{};
  nn::Index count = 0;
  for (nn::Index i = 0; i < image.size(); ++i) {
    bright[count] = i;
    count += image[i] > 0.1F ? 1 : 0;
  }
  const std::vector<nn::Index> order = kShuffled ? nn::shuffled(kPoints, sample) : std::vector<nn::Index>();
  for (nn::Index point = 0; point < kPoints; ++point) {
    const nn::Index pixel = bright[(kShuffled ? order[point] : point) * count / kPoints];
    const nn::Index row = pixel / kSide;
    to[point] = static_cast<float>(row) / 14 - 1;
    to[kPoints + point] = static_cast<float>(pixel % kSide) / 14 - 1;
    to[2 * kPoints + point] = 2 * image[pixel] - 1;
  }
}

void pointnet(const Setting& images) {
  const nn::Shape cloud{3, kPoints, 1};
  const Changed train(images.train, cloud, to_points<false>), test(images.test, cloud, to_points<false>);
  const Changed shuffled(images.test, cloud, to_points<true>);
  const Setting setting{train, test, images.epochs, images.seeds};
  heading("Bright pixels as point clouds", {"accuracy, %", "points shuffled, %"});
  classify(setting, shuffled, "PointNet", [] {
    return nn::Sequential{
        nn::Conv2D(3, 32, 1),  nn::BatchNorm(32),   nn::ReLU(), nn::Conv2D(32, 128, 1), nn::BatchNorm(128), nn::ReLU(),
        nn::GlobalMaxPool2D(), nn::Linear(128, 64), nn::ReLU(), nn::Linear(64, 10)};
  });
  classify(setting, shuffled, "dense",
           [] { return nn::Sequential{nn::Flatten(), nn::Linear(3 * kPoints, 48), nn::ReLU(), nn::Linear(48, 10)}; });
}

// Goes down two levels to a code of 2x7x7 and back. `level` makes one of them around an inner model.
nn::Sequential autoencoder_of(nn::AnyLayer (*level)(nn::AnyLayer inner)) {
  const nn::AnyLayer code = nn::Sequential{conv(16, 2), conv(2, 16), nn::ReLU()};
  const nn::AnyLayer middle = nn::Sequential{conv(16, 16), nn::ReLU(), level(code), conv(16, 16), nn::ReLU()};
  return {conv(1, 16), nn::ReLU(), level(middle), conv(16, 1)};
}

void autoencoder(const Setting& setting) {
  const nn::Tensor test = all_of(setting.test);
  const auto run = [&](const nn::Sequential& model, std::uint64_t seed) {
    constexpr nn::Index kBatch = 32;
    const std::vector<nn::Index> order = nn::shuffled(setting.train.size(), seed);
    const nn::Index steps = std::min<nn::Index>(setting.train.size() / kBatch, 1000);
    nn::Adam optimizer(model.parameters(), {.learning_rate = 0.003});  // at 0.01, the narrow code can die
    optimizer.follow(nn::one_cycle(), 1, steps);
    nn::Context context;
    nn::Batch batch;
    for (nn::Index step = 0; step < steps; ++step) {
      batch.load(setting.train, std::span(order).subspan(step * kBatch, kBatch));
      const nn::Loss loss = nn::mean_squared_error(model.forward(batch.samples, context), batch.samples);
      model.backward_parameters(loss.gradient, context);
      optimizer.step(context);
    }
    return std::vector{255.0 * std::sqrt(nn::mean_squared_error(nn::Predictor(model)(test), test).value)};
  };
  const auto unpooling = [](nn::AnyLayer inner) -> nn::AnyLayer { return nn::PoolUnpool2D(2, std::move(inner)); };
  const auto upsampling = [](nn::AnyLayer inner) -> nn::AnyLayer {
    return nn::Sequential{nn::MaxPool2D(2), std::move(inner), nn::Upsample2D(2)};
  };
  heading("Two ways back up in an autoencoder", {"root mean square error, of 255"});
  report(setting, "max unpooling", [&] { return autoencoder_of(unpooling); }, run);
  report(setting, "nearest upsampling", [&] { return autoencoder_of(upsampling); }, run);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string_view, void (*)(const Setting&)> experiments = {{"downsampling", downsampling},
                                                                            {"nonlinearity", nonlinearity},
                                                                            {"heads", heads},
                                                                            {"pointnet", pointnet},
                                                                            {"autoencoder", autoencoder}};
  bool quick = false;  // a few batches, to see that it runs
  const char* folder = nullptr;
  std::vector<void (*)(const Setting&)> chosen;
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i];
    if (argument == "--quick") {
      quick = true;
    } else if (argument == "--data" && i + 1 < argc) {
      folder = argv[++i];
    } else if (experiments.contains(argument)) {
      chosen.push_back(experiments.at(argument));
    } else {
      throw nn::Error(
          "expected --quick, --data FOLDER, downsampling, nonlinearity, heads, pointnet or autoencoder, got " +
          argument);
    }
  }
  if (chosen.empty()) chosen = {downsampling, nonlinearity, heads, pointnet, autoencoder};
  constexpr const char* kDebianFolder = "/usr/share/datasets/fashion-mnist";
  if (folder == nullptr && !std::filesystem::exists(kDebianFolder)) {
    std::puts("Install the package dataset-fashion-mnist, or give its files' folder with --data.");
    return 77;
  }

  const nn::DataParts data = nn::open_data(folder != nullptr ? folder : kDebianFolder);
  if (!data.test || data.train->sample_shape() != nn::Shape{1, kSide, kSide}) {
    throw nn::Error("expected a training part and a test part of grey 28x28 images");
  }
  const auto train = nn::Subset::range(*data.train, 0, quick ? 256 : data.train->size());
  const auto test = nn::Subset::range(*data.test, 0, quick ? 100 : data.test->size());
  for (const auto experiment : chosen) experiment({train, test, quick ? 1 : 2, quick ? 1U : 3U});
} catch (const nn::Error& error) {
  std::fprintf(stderr, "pooling_experiments: %s\n", error.what());
  return 1;
}
