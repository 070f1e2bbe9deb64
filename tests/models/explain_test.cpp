#include <minicnn/minicnn.hpp>
#include <minicnn/models/explain.hpp>

#include "support/expect.hpp"

namespace minicnn::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(Explain, HoldsTheWindowsTheArgmaxAndTheGradient) {
  const std::string page = explain(MaxPool2D({.kernel = 3, .stride = 2, .padding = 1}), counting({1, 4, 4}));
  EXPECT_THAT(page, HasSubstr(R"("argmax":[5,7,13,15])"));
  EXPECT_THAT(page, HasSubstr(R"("windows":[[0,2],[1,3]])"));
  EXPECT_THAT(page, HasSubstr(R"("target":true,"value":11.0)"));
  // The mean of four cells gives each a gradient of 1/4: four times 0x7FFF in base 64.
  EXPECT_THAT(page, HasSubstr(R"("dy":{"base64":"f/9//3//f/8","height":2,"largest":0.25,"width":2})"));
}

TEST(Explain, NamesStayText) {
  const std::string name = "</script><!--<b>\xFF";
  Sequential model;
  model.add(name, Linear(2, 1));
  const std::string page = explain(model, counting({2}), {.title = name, .classes = {name}});
  EXPECT_THAT(page, Not(HasSubstr("<b>")));
  EXPECT_THAT(page, Not(HasSubstr("<!--")));
  EXPECT_THAT(page, HasSubstr(R"("position":"\u003c/script>)"));
}

TEST(Explain, StaysSmallForALargeModel) {
  Sequential model;
  for (int i = 0; i < 60; ++i) model.add(MaxPool2D({.kernel = 3, .stride = 1, .padding = 1})).add(ReLU());
  EXPECT_LT(explain(model, Random(1).normal({8, 64, 64})).size(), 2'500'000U);
}

TEST(Explain, RefusesABatchOrAClassOutOfRange) {
  EXPECT_ERROR(explain(MaxPool2D(2), counting({2, 1, 4, 4})), "expected images");
  EXPECT_ERROR(explain(MaxPool2D(2), counting({4, 4})), "with all its axes");
  EXPECT_ERROR(explain(Linear(2, 3), counting({2}), {.target = 3}), "a class from 0 to 2, got 3");
}

}  // namespace
}  // namespace minicnn::testing
