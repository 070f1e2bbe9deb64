// The kit must catch each planted bug, by the right check, and must let sound layers through.
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/testing/gtest.hpp>
#include <minicnn/layers/layers.hpp>
#include <minicnn/models/sequential.hpp>

#include "support/expect.hpp"

#include <gtest/gtest-spi.h>

#include <atomic>
#include <thread>

namespace minicnn::testing {
namespace {

enum class Bug {
  none,
  gradient_to_every_tie,
  overlap_assigned,
  argmax_in_a_member,
  scratch_in_a_member,
  dx_not_cleared,
  last_output_skipped,
  declares_too_few,
  input_as_scratch,
  dy_scaled_in_place,
  first_sample_only,
  gain_left_out_of_dx,
  slightly_wrong_dx,
  gain_gradient_assigned,
  gain_gradient_of_last_row,
  handle_in_a_member,
  disowns_its_input,
  claims_any_layout,
  sum_per_thread,
  differs_in_inference,
};

// y[..., j] = gain * max(x[..., j], x[..., j + 1]), with one bug.
class PlantedPool : public LayerOf<PlantedPool> {
 public:
  explicit PlantedPool(Bug bug) : bug_(bug), gain_(filled({1}, 1)) { add_parameter("gain", gain_); }

  std::string describe() const override { return "PlantedPool"; }
  Traits traits() const override {
    return {.needs_input = !has(Bug::disowns_its_input),
            .layouts = has(Bug::claims_any_layout) ? Layouts::matching : Layouts::row_major};
  }

 private:
  bool has(Bug bug) const { return bug_ == bug; }
  const Parameter& gain() const { return has(Bug::handle_in_a_member) ? gain_ : parameter("gain"); }

  Shape infer_shape(const Shape& input) const override {
    return input.with(-1, input[-1] - (has(Bug::declares_too_few) ? 2 : 1));
  }

  void compute(ConstView x, View y, Record& record) const override {
    const Index width = x.shape()[-1] - 1;
    const Index count = x.size() / (width + 1) * width;
    auto* const argmax = record.keep<Index>(0, count);
    for (Index i = 0; i < count - (has(Bug::last_output_skipped) ? 1 : 0); ++i) {
      Index left = i + i / width;
      if (has(Bug::first_sample_only)) left %= x.shape().elements_from(1);
      argmax[i] = x[left + 1] > x[left] ? left + 1 : left;
      float top = x[argmax[i]];
      if (has(Bug::scratch_in_a_member)) {
        *scratch_ = top;
        if (i == 0) std::this_thread::sleep_for(std::chrono::microseconds(200));  // as a longer computation would
        top = *scratch_;
      }
      y[i] = top * (has(Bug::differs_in_inference) && !record.recording() ? 1 : gain().data()[0]);
    }
    if (has(Bug::argmax_in_a_member)) argmax_.assign(argmax, argmax + count);
    if (has(Bug::input_as_scratch)) const_cast<float&>(x[3]) = 0;
  }

  void compute_gradients(const Backward& pass, Record& record) const override {
    const Index width = pass.y.shape()[-1];
    const Index* const argmax = has(Bug::argmax_in_a_member) ? argmax_.data() : record.kept<Index>(0);
    const float scale =
        has(Bug::gain_left_out_of_dx) ? 1 : gain().data()[0] * (has(Bug::slightly_wrong_dx) ? 1.01F : 1);
    if (!has(Bug::dx_not_cleared)) std::ranges::fill(pass.dx, 0.0F);
    float sum = 0;
    float earlier = 0;
    for (Index i = 0; i < pass.dy.size() - (has(Bug::last_output_skipped) ? 1 : 0); ++i) {
      const Index left = i + i / width;
      if (has(Bug::gain_gradient_of_last_row) && i % width == 0) sum = 0;
      if (has(Bug::sum_per_thread) && i % (pass.dy.size() / threads()) == 0) earlier += std::exchange(sum, 0.0F);
      sum += pass.dy[i] * pass.x[argmax[i]];
      if (has(Bug::overlap_assigned)) pass.dx[argmax[i]] = 0;
      pass.dx[argmax[i]] += scale * pass.dy[i];
      if (has(Bug::gradient_to_every_tie) && pass.x[left] == pass.x[left + 1]) pass.dx[left + 1] += scale * pass.dy[i];
      if (has(Bug::dy_scaled_in_place)) const_cast<float&>(pass.dy[i]) *= scale;
    }
    float& gradient = record.gradient(gain())[0];
    gradient = earlier + sum + (has(Bug::gain_gradient_assigned) ? 0 : gradient);
  }

  Bug bug_;
  Parameter gain_;
  mutable std::vector<Index> argmax_;
  std::shared_ptr<std::atomic<float>> scratch_ = std::make_shared<std::atomic<float>>();
};

const Shape kInput{2, 3, 4, 5};

TEST(Kit, PassesTheLayerWithoutABug) {
  for (std::uint64_t seed = 0; seed < 10; ++seed) MINICNN_EXPECT_LAYER(PlantedPool(Bug::none), kInput, {.seed = seed});
}

TEST(Kit, CatchesEachPlantedBug) {
  const struct {
    Bug bug;
    const char* check;
    const char* message;  // in which # is a number, and @ an element's position
  } planted[] = {
      {Bug::gradient_to_every_tie, "ties", "x@ and # more cells are all #; their dx add up to #, but finite .* give #"},
      {Bug::overlap_assigned, "input gradient", "dx@ is #, but finite differences give #"},
      {Bug::argmax_in_a_member, "state", "dx@ is # if another call comes between forward and backward, but # if .*"},
      {Bug::scratch_in_a_member, "threads", "y@ is # while other threads call the layer, but # alone"},
      {Bug::dx_not_cleared, "written", "dx@ is -?nan in a buffer that held NaN, but # in one that held 1"},
      {Bug::last_output_skipped, "written", "y\\[1, 2, 3, 3\\] is -?nan in a buffer that held NaN, but 1 in .*"},
      {Bug::declares_too_few, "shape", "y was declared as \\(2, 3, 4, 3\\), .* but # was written at position 72"},
      {Bug::input_as_scratch, "untouched", "x\\[0, 0, 0, 3\\] is 0 after inference, but # before"},
      {Bug::dy_scaled_in_place, "untouched", "dy@ is # after backward, but # before"},
      {Bug::first_sample_only, "batch", "y\\[1, 0, 0, 0\\] is # in a batch, but # for that sample alone"},
      {Bug::gain_left_out_of_dx, "input gradient", "dx@ is #, but finite differences give #"},
      {Bug::slightly_wrong_dx, "input gradient", "dx@ is #, but finite differences give #"},
      {Bug::gain_gradient_assigned, "accumulation", "the gradient of gain@ is # after two passes, but # as the sum .*"},
      {Bug::gain_gradient_of_last_row, "parameter gradients", "the gradient of gain@ is #, but finite .* give #"},
      {Bug::handle_in_a_member, "clone", "a clone trains the original's gain.*"},
      {Bug::disowns_its_input, "traits", "the gradient of gain@ is -?nan without the x or y .*, but # with them"},
      {Bug::claims_any_layout, "layouts", "y@ is # from channels-last x to channels-last y, but # in row-major .*"},
      {Bug::sum_per_thread, "threads", "the gradient of gain@ is # on 3 threads, but # on 1"},
      {Bug::differs_in_inference, "inference", "y@ is # in inference, but # in a context that does not train"},
  };
  for (const auto& [bug, check, message] : planted) {
    std::string pattern;
    for (const char c : std::string_view(message))
      pattern += c == '#' ? "[-+.e0-9]+" : c == '@' ? "\\[[0-9, ]+\\]" : std::string{c};
    const Report report = check_layer(PlantedPool(bug), kInput);
    ASSERT_FALSE(report) << message;
    EXPECT_EQ(report.failures[0].check, check) << report;
    EXPECT_THAT(report.failures[0].message, ::testing::MatchesRegex(pattern));
  }
}

TEST(Kit, FailsTheGoogleTestThatUsesIt) {
  EXPECT_NONFATAL_FAILURE(MINICNN_EXPECT_LAYER(PlantedPool(Bug::overlap_assigned), {2, 3, 4, 5}),
                          "input gradient: dx[");
}

TEST(Kit, ReportsAnInputThatDoesNotFitOrLeavesTheDomain) {
  EXPECT_THAT(check_layer(Linear(3, 2), {2, 4}).failures.at(0).message, ::testing::HasSubstr("expected 3 features"));
  const Lambda root([](const Tensor& x) { return xt::sqrt(x); },
                    [](const Tensor& x, const Tensor& dy) { return dy / (2.0F * xt::sqrt(x)); });
  EXPECT_THAT(check_layer(root, {2, 9}).failures.at(0).message, ::testing::HasSubstr("set .low and .high"));
  MINICNN_EXPECT_LAYER(root, {2, 9}, {.low = 0.001F, .high = 1});
  EXPECT_ERROR(check_layer(root, {2, 9}, {.most_elements = 0}), "most_elements above 0");
}

// Hundreds of kinks lie within the first step of any weight here.
Sequential kinked(AnyLayer last) {
  return {Conv2D(2, 6, {.kernel = 3, .padding = 1}),
          BatchNorm(6),
          ReLU(),
          MaxPool2D(3, 1),
          Dropout(0.2F),
          Conv2D(6, 4, 3),
          LeakyReLU(0.2F),
          GlobalMaxPool2D(),
          std::move(last)};
}

TEST(Kit, RaisesNoFalseAlarmAtKinksAndStillSeesThroughThem) {
  const Lambda leaking([](const Tensor& x) { return x; }, [](const Tensor&, const Tensor& dy) { return 0.98F * dy; });
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    manual_seed(seed);
    MINICNN_EXPECT_LAYER(kinked(Identity()), {3, 2, 8, 8}, {.most_elements = 30, .seed = seed});
    EXPECT_FALSE(check_layer(kinked(leaking), {3, 2, 8, 8}, {.most_elements = 30, .seed = seed}));
  }
}

TEST(Kit, LeavesTheLayerAndTheThreadCountAsTheyWere) {
  const BatchNorm norm(3);
  const int before = threads();
  MINICNN_EXPECT_LAYER(norm, kInput);
  EXPECT_THAT(flat(norm.weight().value()), ::testing::Each(1));
  EXPECT_THAT(flat(norm.running_mean().value()), ::testing::Each(0));
  EXPECT_EQ(threads(), before);
}

}  // namespace
}  // namespace minicnn::testing
