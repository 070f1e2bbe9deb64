#pragma once

#include <minicnn/framework/window.hpp>

namespace minicnn::detail {

/// It is an error if a window holds nothing but padding.
void expect_real_cells(const Sweep& sweep, const Shape& input);

/// It is an error if a plane's positions do not fit an argmax.
void expect_indexable(const Shape& input);

}  // namespace minicnn::detail
