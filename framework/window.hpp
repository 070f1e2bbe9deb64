#pragma once

#include <minicnn/framework/base/sweep.hpp>
#include <minicnn/framework/config.hpp>
#include <minicnn/framework/shape.hpp>

#include <concepts>
#include <limits>
#include <string>
#include <string_view>

namespace minicnn {

/// The first member of an options struct. It makes `{2, 3}` a compile error, so options are always named.
struct NamedFields {
  bool operator==(const NamedFields&) const = default;
};

/// A height and a width. One number means both.
struct Extent {
  static constexpr Index kUnset = std::numeric_limits<Index>::min();

  Index height = kUnset;
  Index width = kUnset;

  constexpr Extent() = default;
  constexpr Extent(std::integral auto both) : Extent(both, both) {}
  constexpr Extent(std::integral auto rows, std::integral auto columns)
      : height(static_cast<Index>(rows)), width(static_cast<Index>(columns)) {}

  bool operator==(const Extent&) const = default;
};

/// Cells around an image: one number, {rows, columns}, {top, left, bottom, right}, or `same`.
struct Padding {
  enum class Rule { given, same, same_lower };

  Index top = 0;
  Index left = 0;
  Index bottom = 0;
  Index right = 0;
  Rule rule = Rule::given;

  constexpr Padding() = default;
  constexpr explicit Padding(Rule automatic) : rule(automatic) {}
  constexpr Padding(std::integral auto all) : Padding(all, all) {}
  constexpr Padding(std::integral auto rows, std::integral auto columns) : Padding(rows, columns, rows, columns) {}
  constexpr Padding(std::integral auto above, std::integral auto before, std::integral auto below,
                    std::integral auto after)
      : top(static_cast<Index>(above)),
        left(static_cast<Index>(before)),
        bottom(static_cast<Index>(below)),
        right(static_cast<Index>(after)) {}

  bool operator==(const Padding&) const = default;
};

/// Pads so that the output is ceil(input / stride). An odd cell goes at the end, or with `same_lower` at the start.
inline constexpr Padding same{Padding::Rule::same};
inline constexpr Padding same_lower{Padding::Rule::same_lower};

/// Where a sliding layer looks. Every convolution and pooling layer holds one.
struct Window {
  /// The largest kernel, stride, padding or dilation.
  static constexpr Index kLimit = Index{1} << 24;

  NamedFields named_fields = {};
  Extent kernel = {};
  Extent stride = {};  ///< if unset, the kernel for pooling and 1 for convolution
  Padding padding = {};
  Extent dilation = 1;
  bool ceil_mode = false;

  /// A copy with the stride set. It is an error, in the name of `owner`, if a number is out of range.
  Window checked(std::string_view owner, Extent default_stride) const;

  /// How a checked window moves over the last two axes of `images`. It is an error if it does not fit.
  Sweep over(const Shape& images) const;

  /// As "3x3, stride 2, padding 1", without what is at its default.
  std::string describe(Extent default_stride) const;

  /// `config` with the options "kernel", "stride", "padding", "dilation" and "ceil_mode" added.
  Config added_to(Config config) const;
  static Window from_config(const Config& config);

  bool operator==(const Window&) const = default;
};

/// `images` with its last two axes as `sweep` leaves them.
Shape swept_shape(const Shape& images, const Sweep& sweep);

/// It is an error unless `shape` is (N, C, H, W).
void expect_images(const Shape& shape);

}  // namespace minicnn
