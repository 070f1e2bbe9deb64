#include <minicnn/framework/data/raw_array.hpp>

#include <minicnn/framework/detail/fail.hpp>

#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

namespace minicnn {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read and written as they lie in memory");

float from_float16(std::uint16_t bits) {
  // Moved into a float's fields, a normal half is 2^112 too small. A subnormal one is a count of 2^-24.
  const std::uint32_t fields = (bits & 0x7FFFU) << 13U;
  const std::uint32_t exponent = bits & 0x7C00U;
  const float size = exponent == 0         ? static_cast<float>(bits & 0x3FFU) * 0x1p-24F
                     : exponent == 0x7C00U ? std::bit_cast<float>(fields | 0x7F800000U)
                                           : std::bit_cast<float>(fields) * 0x1p112F;
  return (bits & 0x8000U) != 0 ? -size : size;
}

float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

template <class To, class From>
To converted_number(From value) {
  if constexpr (std::integral<To>) {
    bool fits = false;
    if constexpr (std::integral<From>) {
      fits = std::in_range<To>(value);
    } else {
      fits = value == std::trunc(value) && std::abs(value) < 0x1p63F && std::in_range<To>(static_cast<Index>(value));
    }
    if (!fits) {
      fail("expected whole numbers from {} to {}, got {}", +std::numeric_limits<To>::min(),
           +std::numeric_limits<To>::max(), +value);
    }
  } else if constexpr (std::same_as<From, double> && std::same_as<To, float>) {
    if (std::isfinite(value) && std::isinf(static_cast<float>(value))) {
      fail("expected numbers that float32 can hold, got {}", value);
    }
  }
  return static_cast<To>(value);
}

template <class Stored, class To, class Decode = std::identity>
void convert_numbers(const std::vector<std::uint8_t>& bytes, To* to, Decode decode = {}) {
  if constexpr (std::same_as<Stored, To> && std::same_as<Decode, std::identity>) {
    std::copy_n(bytes.data(), bytes.size(), reinterpret_cast<std::uint8_t*>(to));
  } else {
    for (std::size_t i = 0; i < bytes.size() / sizeof(Stored); ++i) {
      Stored value;
      std::memcpy(&value, bytes.data() + i * sizeof(Stored), sizeof(Stored));
      to[i] = converted_number<To>(decode(value));
    }
  }
}

RawArray raw_copy(ElementType type, const Shape& shape, const void* values) {
  const auto* const bytes = static_cast<const std::uint8_t*>(values);
  return {type, shape, {bytes, bytes + shape.elements() * element_size(type)}};
}

}  // namespace

Index element_size(ElementType type) {
  constexpr std::array<Index, 13> kSizes = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
  return kSizes.at(static_cast<std::size_t>(type));
}

RawArray RawArray::of(const Input& values) {
  const ConstView view = values.view();
  if (!view.lies_as(Layout::row_major)) return of(to_tensor(view));
  return raw_copy(ElementType::float32, view.shape(), view.data());
}

RawArray RawArray::of_integers(const Labels& values) {
  return raw_copy(ElementType::int64, values.shape(), values.data());
}

void RawArray::expect_whole() const {
  if (std::ssize(bytes) != byte_count()) {
    fail("expected {} bytes for the shape {}, got {}", byte_count(), shape, bytes.size());
  }
}

template <class T>
void RawArray::convert(T* to) const {
  expect_whole();
  switch (type) {
    case ElementType::boolean:
      return convert_numbers<std::uint8_t>(bytes, to, [](std::uint8_t byte) { return byte != 0 ? 1 : 0; });
    case ElementType::uint8:
      return convert_numbers<std::uint8_t>(bytes, to);
    case ElementType::int8:
      return convert_numbers<std::int8_t>(bytes, to);
    case ElementType::uint16:
      return convert_numbers<std::uint16_t>(bytes, to);
    case ElementType::int16:
      return convert_numbers<std::int16_t>(bytes, to);
    case ElementType::uint32:
      return convert_numbers<std::uint32_t>(bytes, to);
    case ElementType::int32:
      return convert_numbers<std::int32_t>(bytes, to);
    case ElementType::uint64:
      return convert_numbers<std::uint64_t>(bytes, to);
    case ElementType::int64:
      return convert_numbers<std::int64_t>(bytes, to);
    case ElementType::float16:
      return convert_numbers<std::uint16_t>(bytes, to, from_float16);
    case ElementType::bfloat16:
      return convert_numbers<std::uint16_t>(bytes, to, from_bfloat16);
    case ElementType::float32:
      return convert_numbers<float>(bytes, to);
    case ElementType::float64:
      return convert_numbers<double>(bytes, to);
  }
}

template void RawArray::convert(float*) const;
template void RawArray::convert(double*) const;
template void RawArray::convert(std::int64_t*) const;
template void RawArray::convert(std::uint8_t*) const;

}  // namespace minicnn
