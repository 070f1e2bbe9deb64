// Saves and loads a model that has a layer of our own.
#include <minicnn/minicnn.hpp>
#include <minicnn/models/model_file.hpp>

#include <filesystem>
#include <iostream>

namespace nn = minicnn;

// [layer]
class Gain : public nn::LayerOf<Gain> {
 public:
  explicit Gain(double factor) : factor_(factor) {}

  nn::Config config() const override { return {"Gain", {{"factor", factor_}}}; }
  static Gain from_config(const nn::Config& config) { return Gain(config.get<double>("factor")); }
  // [end]

  std::string describe() const override { return "Gain"; }

 protected:
  nn::Shape infer_shape(const nn::Shape& input) const override { return input; }
  void compute(nn::ConstView x, nn::View y, nn::Record& /*record*/) const override { amplify(x, y); }
  void compute_gradients(const nn::Backward& pass, nn::Record& /*record*/) const override { amplify(pass.dy, pass.dx); }

 private:
  void amplify(nn::ConstView from, nn::View to) const {
    for (nn::Index i = 0; i < from.size(); ++i) to[i] = static_cast<float>(factor_ * from[i]);
  }

  double factor_;
};

int main() {
  // [register]
  nn::register_layer<Gain>("Gain");
  // [end]

  // [save]
  const nn::Sequential model{nn::Conv2D(1, 4, 3), nn::ReLU(), nn::GlobalAvgPool2D(), nn::Linear(4, 2), Gain(10)};
  nn::save(model, "pets.safetensors", {.input = {1, 8, 8}, .classes = {"cat", "dog"}});

  const nn::Sequential loaded = nn::load("pets.safetensors");
  const nn::ModelFile file = nn::read_model_file("pets.safetensors");  // with .info and .extras
  // [end]
  std::filesystem::remove("pets.safetensors");

  std::cout << nn::summary(loaded, file.info.input);
  const nn::Tensor image = nn::Random(1).normal(file.info.input);
  return loaded(image) == model(image) ? 0 : 1;
}
