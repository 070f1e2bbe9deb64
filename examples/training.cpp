// Training from C++, on a dataset of one's own: by a loop, and by the Trainer.
#include <minicnn/framework/data/files.hpp>
#include <minicnn/framework/training/training.hpp>
#include <minicnn/models/reports.hpp>

#include <iostream>

namespace nn = minicnn;

namespace {

// [dataset]
// Noisy images of one bright line, drawn when they are asked for.
class Lines : public nn::Dataset {
 public:
  nn::Index size() const override { return 400; }
  nn::Shape sample_shape() const override { return {1, 12, 12}; }
  std::vector<std::string> classes() const override { return {"across", "down"}; }
  std::int64_t label(nn::Index sample) const override { return sample % 2; }

  void read(nn::Index sample, nn::View to) const override {
    nn::Random random(sample);
    for (float& pixel : to) pixel = random.uniform() / 2;
    const nn::Index place = random.below(12);
    for (nn::Index i = 0; i < 12; ++i) to[label(sample) == 0 ? place * 12 + i : i * 12 + place] = 1;
  }
};
// [end]

double train_by_hand(const nn::Layer& model, const nn::Dataset& data) {
  // [loop]
  const nn::Index epochs = 3, batch_size = 16, steps = data.size() / batch_size;
  nn::SGD optimizer(model.parameters(), {.learning_rate = 0.05, .momentum = 0.9});
  optimizer.follow(nn::cosine_decay(), epochs, steps);
  nn::Context context;
  nn::Batch batch;
  for (nn::Index epoch = 0; epoch < epochs; ++epoch) {
    const std::vector<nn::Index> order = nn::shuffled(data.size(), epoch);
    for (nn::Index step = 0; step < steps; ++step) {
      batch.load(data, std::span(order).subspan(step * batch_size, batch_size));
      const auto [loss, gradient] = nn::cross_entropy(model.forward(batch.samples, context), batch.labels);
      model.backward_parameters(gradient, context);
      optimizer.clip_gradient_norm(context, 1);
      optimizer.step(context);
    }
  }
  // [end]
  return nn::evaluate(model, data).accuracy();
}

double train_by_trainer(const nn::Dataset& data, const std::filesystem::path& folder) {
  // [fit]
  const nn::ModelFile classifier = nn::new_classifier("convnet", data);
  const nn::History history = nn::Trainer({.epochs = 3, .augmentation = {.flip = true}}).fit(classifier, data);
  nn::save(classifier.model, folder / "lines.safetensors", classifier.info);
  nn::write_file(folder / "curves.svg", nn::curves_svg(history));
  // [end]
  return history.validation.accuracy();
}

}  // namespace

int main() {
  const Lines data;
  const std::filesystem::path folder = "training_output";
  std::filesystem::create_directories(folder);
  const double fitted = train_by_trainer(data, folder);
  const double by_hand = train_by_hand(nn::new_classifier("convnet", data).model, data);
  std::cout << "accuracy by the Trainer: " << fitted << ", by hand: " << by_hand << '\n';
  return fitted > 0.9 && by_hand > 0.9 ? 0 : 1;
}
