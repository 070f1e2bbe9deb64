#pragma once

#include <minicnn/framework/tensor.hpp>

#include <cstdint>
#include <vector>

namespace minicnn {

enum class ElementType {
  boolean,
  uint8,
  int8,
  uint16,
  int16,
  uint32,
  int32,
  uint64,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
};

/// In bytes.
Index element_size(ElementType type);
constexpr bool is_floating(ElementType type) { return type >= ElementType::float16; }

/// An array as files hold it: numbers of any type, row-major and little-endian.
struct RawArray {
  ElementType type = ElementType::float32;
  Shape shape = {0};
  std::vector<std::uint8_t> bytes = {};

  static RawArray of(const Input& values);
  static RawArray of_integers(const Labels& values);

  /// What `bytes` must hold.
  Index byte_count() const { return shape.elements() * element_size(type); }

  /// The values as float, double, std::int64_t or std::uint8_t. It is an error if one is out of range,
  /// or is no whole number for an integer T.
  template <class T = float>
  xt::xarray<T> as() const {
    expect_whole();
    xt::xarray<T> values = uninitialized<T>(shape);
    convert(values.data());
    return values;
  }

  /// The same into the caller's memory.
  template <class T>
  void convert(T* to) const;

  /// It is an error unless `bytes` matches the shape and type.
  void expect_whole() const;

  bool operator==(const RawArray&) const = default;
};

}  // namespace minicnn
