#pragma once

#include <minicnn/framework/tensor.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Expects a minicnn::Error whose message contains `text`.
#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT([&] { (void)(statement); }, ::testing::ThrowsMessage<minicnn::Error>(::testing::HasSubstr(text)))

/// A tensor of `shape` that counts up from `first` in row order.
inline minicnn::Tensor counting(const minicnn::Shape& shape, float first = 1) {
  minicnn::Tensor tensor = minicnn::uninitialized(shape);
  for (float& value : minicnn::View(tensor)) value = first++;
  return tensor;
}

/// The elements of an array in row order, for matchers.
template <class T>
std::vector<T> flat(const xt::xarray<T>& array) {
  return {array.data(), array.data() + array.size()};
}
