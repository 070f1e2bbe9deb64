// The layer test kit as one line of GoogleTest, which the test program links itself.
#pragma once

#include <minicnn/framework/testing/check_layer.hpp>

#include <gtest/gtest.h>

namespace minicnn::testing {

inline ::testing::AssertionResult is_sound(const Layer& layer, const Shape& input, const CheckOptions& options = {}) {
  const Report report = check_layer(layer, input, options);
  return ::testing::AssertionResult(static_cast<bool>(report)) << report;
}

}  // namespace minicnn::testing

/// MINICNN_EXPECT_LAYER(Swish(), {2, 3, 4, 5}), and CheckOptions if need be.
#define MINICNN_EXPECT_LAYER(...) EXPECT_TRUE(::minicnn::testing::is_sound(__VA_ARGS__))
