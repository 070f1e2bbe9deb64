// Moving a branch's tensor into and out of a merged one of the same layout.
#pragma once

#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/tensor.hpp>

namespace minicnn::detail {

/// `small` itself if it has the shape, or else a copy in `scratch` that repeats it along its axes of size 1.
ConstView broadcast(ConstView small, const Shape& shape, Scratch& scratch);

/// The gradient of broadcast: `large` summed down to the shape.
ConstView sum_to(ConstView large, const Shape& shape, Scratch& scratch);

/// Copies `part` to, or from, the channels of `whole` that start at `first`.
void put_channels(ConstView part, View whole, Index first);
void take_channels(ConstView whole, Index first, View part);

}  // namespace minicnn::detail
