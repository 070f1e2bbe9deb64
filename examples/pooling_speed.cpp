// Max pooling, from the textbook loop to the library's kernel, timed at each step. See docs/guide/6-speed.md.
// Usage: pooling_speed [--quick]
#include <minicnn/minicnn.hpp>

#include <chrono>
#include <cstdio>

namespace nn = minicnn;

namespace {

// [textbook]
void textbook(const nn::Tensor& x, nn::Tensor& y, nn::Index k) {
  const nn::Shape out = y.shape();
  for (nn::Index n = 0; n < out[0]; ++n)
    for (nn::Index c = 0; c < out[1]; ++c)
      for (nn::Index i = 0; i < out[2]; ++i)
        for (nn::Index j = 0; j < out[3]; ++j) {
          float top = x(n, c, i * k, j * k);
          for (nn::Index r = 0; r < k; ++r)
            for (nn::Index s = 0; s < k; ++s) top = std::max(top, x(n, c, i * k + r, j * k + s));
          y(n, c, i, j) = top;
        }
}
// [end]

// [pointers]
template <class Size>  // an Index, or a std::integral_constant
void by_pointers(nn::ConstView x, nn::View y, Size k) {
  const nn::Index width = y.shape()[3];
  const float* in = x.data();
  for (float* out = y.begin(); out != y.end(); out += width, in += k * k * width) {
    for (nn::Index j = 0; j < width; ++j) {
      float top = in[j * k];
      for (nn::Index r = 0; r < k; ++r)
        for (nn::Index s = 0; s < k; ++s) top = std::max(top, in[(r * width + j) * k + s]);
      out[j] = top;
    }
  }
}
// [end]

class Table {
 public:
  Table(const std::string& title, int repeats) : repeats_(repeats) {
    std::printf("\n%s\n\n| step | ms | speed-up |\n|---|---|---|\n", title.c_str());
  }

  // Prints the shortest time of `job`, which must write what the first step wrote.
  void add(const char* name, const std::function<void(nn::Tensor& y)>& job, const nn::Shape& output) {
    nn::Tensor y = nn::filled(output, 0);
    std::vector<double> times;
    for (int i = 0; i < repeats_; ++i) {
      const auto start = std::chrono::steady_clock::now();
      job(y);
      times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
    }
    const double least = std::ranges::min(times);
    if (first_time_ == 0) first_time_ = least, first_result_ = y;
    const auto near = [](float a, float b) { return std::abs(a - b) < 1e-4F; };
    if (!std::ranges::equal(nn::ConstView(y), nn::ConstView(first_result_), near)) {
      throw nn::Error(std::string(name) + ": the result differs from the first step's");
    }
    std::printf("| %s | %.3f | %.1f |\n", name, least, first_time_ / least);
  }

 private:
  int repeats_;
  double first_time_ = 0;
  nn::Tensor first_result_;
};

void time_each_step(const nn::Shape& input, int repeats) {
  const nn::MaxPool2D pool(2);
  const nn::Tensor x = nn::Random(0).normal(input);
  const nn::Shape pooled = pool.output_shape(input);
  const volatile nn::Index k = 2;  // as from a model file: the compiler cannot know it
  const std::integral_constant<nn::Index, 2> two;
  const int all_threads = nn::threads();

  Table table("2x2 max pooling of " + to_string(input), repeats);
  nn::set_threads(1);
  table.add("the textbook loop", [&](nn::Tensor& y) { textbook(x, y, k); }, pooled);
  table.add("pointers", [&](nn::Tensor& y) { by_pointers(x, y, k); }, pooled);
  table.add("a constant kernel", [&](nn::Tensor& y) { by_pointers(x, y, two); }, pooled);
  table.add("SIMD: `MaxPool2D`", [&](nn::Tensor& y) { pool(x, y); }, pooled);
  nn::set_threads(all_threads);
  table.add("all threads", [&](nn::Tensor& y) { pool(x, y); }, pooled);
}

}  // namespace

int main(int argc, char** argv) {
  const int repeats = argc > 1 && std::string_view(argv[1]) == "--quick" ? 1 : 101;
  time_each_step({64, 32, 32, 32}, repeats);
  time_each_step({64, 32, 28, 28}, repeats);  // rows that fill no whole vector

  const nn::Tensor images = nn::Random(1).normal({64, 1, 32, 32});
  const nn::Sequential block{nn::Conv2D(1, 32, {.kernel = 3, .padding = 1}), nn::ReLU(), nn::MaxPool2D(2)};
  const nn::Shape pooled = block.output_shape(images.shape());
  nn::Tensor convolved, rectified;
  const auto one_by_one = [&](nn::Tensor& y) {
    block.at(0)(images, convolved);
    block.at(1)(convolved, rectified);
    block.at(2)(rectified, y);
  };
  Table fused("The same behind Conv2D 1 -> 32 and ReLU", repeats);
  fused.add("three calls", one_by_one, pooled);
  fused.add("fused: `Sequential`", [&](nn::Tensor& y) { block(images, y); }, pooled);
}
