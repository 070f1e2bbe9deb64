// Running layers one after another: who fuses with whom, and where and how each tensor in between lies.
#pragma once

#include <minicnn/framework/layer.hpp>

#include <span>

namespace minicnn::detail {

void chain_forward(std::span<const NamedLayer> layers, ConstView x, View y, Record& record);
void chain_backward(std::span<const NamedLayer> layers, ConstView dy, View dx, Record& record);

/// The layout that a layer writes at no extra cost, given its input's.
Layout natural_layout(const Traits& traits, Layout input);

/// The traits of a container whose first `readers` layers receive its input.
Traits container_traits(std::span<const NamedLayer> layers, Index readers);

}  // namespace minicnn::detail
