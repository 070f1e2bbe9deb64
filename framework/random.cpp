#include <minicnn/framework/random.hpp>

#include <cmath>
#include <mutex>
#include <numbers>

namespace minicnn {
namespace {

struct GlobalStream {
  std::mutex mutex;
  Random random{0};
};

GlobalStream& global_stream() {
  static GlobalStream stream;
  return stream;
}

}  // namespace

Tensor Random::uniform(const Shape& shape, float low, float high) {
  Tensor tensor = uninitialized(shape);
  for (float& value : View(tensor)) value = low + (high - low) * uniform();
  return tensor;
}

Tensor Random::normal(const Shape& shape, float mean, float deviation) {
  Tensor tensor = uninitialized(shape);
  for (float& value : View(tensor)) {  // Box-Muller
    const float radius = std::sqrt(-2 * std::log(1 - uniform()));
    value = mean + deviation * radius * std::cos(2 * std::numbers::pi_v<float> * uniform());
  }
  return tensor;
}

void manual_seed(std::uint64_t seed) {
  const std::scoped_lock lock(global_stream().mutex);
  global_stream().random = Random(seed);
}

Random fork_random() {
  const std::scoped_lock lock(global_stream().mutex);
  return Random(global_stream().random.next());
}

}  // namespace minicnn
