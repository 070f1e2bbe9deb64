#include <minicnn/framework/testing/reference.hpp>

#include <cmath>
#include <limits>
#include <vector>

namespace minicnn::testing {
namespace {

Exact zeros(const Shape& shape) {
  Exact result = uninitialized<double>(shape);
  std::fill_n(result.data(), result.size(), 0.0);
  return result;
}

// One window of a plane.
struct Cell {
  Index tap;
  Index position;
};
struct PlainWindow {
  std::vector<Cell> cells;  // the real ones, in row order
  Index padded_cells = 0;   // with padding, without ceil mode's overhang
};

// The coordinates under a window along one axis, inside the input or not.
std::vector<Index> coordinates(const AxisSweep& axis, Index cell) {
  std::vector<Index> result;
  for (Index i = 0; axis.adaptive && i < axis.input; ++i) {
    if ((i + 1) * axis.output > cell * axis.input && i * axis.output < (cell + 1) * axis.input) result.push_back(i);
  }
  for (Index tap = 0; !axis.adaptive && tap < axis.kernel; ++tap) {
    result.push_back(cell * axis.stride - axis.before + tap * axis.dilation);
  }
  return result;
}

std::vector<PlainWindow> windows_of(const Sweep& sweep) {
  const auto& [rows, columns] = sweep;
  std::vector<PlainWindow> windows(sweep.outputs());
  for (Index out = 0; out < sweep.outputs(); ++out) {
    Index tap = 0;
    for (const Index h : coordinates(rows, out / columns.output)) {
      for (const Index w : coordinates(columns, out % columns.output)) {
        if (h < rows.input + rows.after && w < columns.input + columns.after) ++windows[out].padded_cells;
        if (h >= 0 && h < rows.input && w >= 0 && w < columns.input) {
          windows[out].cells.push_back({tap, h * columns.input + w});
        }
        ++tap;
      }
    }
  }
  return windows;
}

// Calls `visit(x_at, weight_at, y_at)` for every multiplication of a convolution.
template <class Visit>
void for_each_product(const Shape& x, const Shape& weight, const Sweep& sweep, const Visit& visit) {
  const std::vector<PlainWindow> windows = windows_of(sweep);
  const Index filters_per_group = weight[0] / (x[1] / weight[1]);
  for (Index n = 0; n < x[0]; ++n) {
    for (Index o = 0; o < weight[0]; ++o) {
      for (Index i = 0; i < weight[1]; ++i) {
        const Index plane = (n * x[1] + o / filters_per_group * weight[1] + i) * sweep.inputs();
        const Index filter = (o * weight[1] + i) * sweep.taps();
        const Index y_plane = (n * weight[0] + o) * sweep.outputs();
        for (Index out = 0; out < std::ssize(windows); ++out) {
          for (const Cell& cell : windows[out].cells) visit(plane + cell.position, filter + cell.tap, y_plane + out);
        }
      }
    }
  }
}

// Calls `visit(x_at, y_at, divisor)` for every cell of every window.
template <class Visit>
void for_each_cell(Index planes, const Sweep& sweep, bool count_include_pad, const Visit& visit) {
  const std::vector<PlainWindow> windows = windows_of(sweep);
  for (Index out = 0; out < planes * sweep.outputs(); ++out) {
    const PlainWindow& window = windows[out % sweep.outputs()];
    const auto divisor = static_cast<double>(count_include_pad ? window.padded_cells : std::ssize(window.cells));
    for (const Cell& cell : window.cells) visit(out / sweep.outputs() * sweep.inputs() + cell.position, out, divisor);
  }
}

// Calls `visit(at, channel)` for every element of (N, C, ...).
template <class Visit>
void for_each_element(const Shape& shape, const Visit& visit) {
  const Index pixels = shape.elements_from(2);
  for (Index at = 0; at < shape.elements(); ++at) visit(at, at / pixels % shape[1]);
}

struct Standardized {
  Exact values;
  Exact deviation;
  double count;
};

Standardized standardize(const Exact& x, double epsilon) {
  const Shape shape = x.shape();
  Standardized result{x, zeros({shape[1]}), static_cast<double>(shape[0] * shape.elements_from(2))};
  Exact mean = zeros({shape[1]});
  double* const values = result.values.data();
  for_each_element(shape, [&](Index at, Index c) { mean(c) += values[at] / result.count; });
  for_each_element(shape, [&](Index at, Index c) {
    values[at] -= mean(c);
    result.deviation(c) += values[at] * values[at] / result.count;
  });
  for (double& variance : result.deviation.storage()) variance = std::sqrt(variance + epsilon);
  for_each_element(shape, [&](Index at, Index c) { values[at] /= result.deviation(c); });
  return result;
}

}  // namespace

double relative_error(const Exact& got, const Exact& expected) {
  constexpr double kMismatch = std::numeric_limits<double>::infinity();
  if (Shape(got.shape()) != Shape(expected.shape())) return kMismatch;
  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double a = got.data()[i];
    const double b = expected.data()[i];
    if (std::isfinite(a) && std::isfinite(b)) {
      error += (a - b) * (a - b);
      norm += b * b;
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return kMismatch;
    }
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

Exact reference::conv_2d(const Exact& x, const Exact& weight, const Exact& bias, const Sweep& sweep) {
  Exact y = zeros({x.shape(0), weight.shape(0), sweep.rows.output, sweep.columns.output});
  for_each_element(y.shape(), [&](Index at, Index channel) { y.data()[at] = bias(channel); });
  for_each_product(x.shape(), weight.shape(), sweep,
                   [&](Index i, Index w, Index o) { y.data()[o] += x.data()[i] * weight.data()[w]; });
  return y;
}

reference::Gradients reference::conv_2d_gradients(const Exact& x, const Exact& weight, const Exact& dy,
                                                  const Sweep& sweep) {
  Gradients result{zeros(x.shape()), zeros(weight.shape()), zeros({weight.shape(0)})};
  for_each_element(dy.shape(), [&](Index at, Index channel) { result.bias(channel) += dy.data()[at]; });
  for_each_product(x.shape(), weight.shape(), sweep, [&](Index i, Index w, Index o) {
    result.x.data()[i] += dy.data()[o] * weight.data()[w];
    result.weight.data()[w] += dy.data()[o] * x.data()[i];
  });
  return result;
}

Indices reference::argmax_2d(const Exact& x, const Sweep& sweep) {
  const Shape shape = x.shape();
  Indices best = uninitialized<std::int64_t>({shape[0], shape[1], sweep.rows.output, sweep.columns.output});
  std::fill_n(best.data(), best.size(), -1);
  for_each_cell(shape[0] * shape[1], sweep, false, [&](Index i, Index o, double) {
    std::int64_t& winner = best.data()[o];
    if (winner < 0 || x.data()[i] > x.data()[winner] || std::isnan(x.data()[i])) winner = i;
  });
  for (std::int64_t& winner : best.storage()) winner %= sweep.inputs();
  return best;
}

Exact reference::gather_2d(const Exact& x, const Indices& indices) {
  Exact y = zeros(indices.shape());
  const Index inputs = Shape(x.shape()).elements_from(2);
  const Index outputs = Shape(indices.shape()).elements_from(2);
  for (Index o = 0; o < std::ssize(y); ++o) y.data()[o] = x.data()[o / outputs * inputs + indices.data()[o]];
  return y;
}

Exact reference::scatter_2d(const Exact& dy, const Indices& indices, const Shape& input) {
  Exact dx = zeros(input);
  const Index outputs = Shape(indices.shape()).elements_from(2);
  for (Index o = 0; o < std::ssize(dy); ++o) {
    dx.data()[o / outputs * input.elements_from(2) + indices.data()[o]] += dy.data()[o];
  }
  return dx;
}

Exact reference::avg_pool_2d(const Exact& x, const Sweep& sweep, bool count_include_pad) {
  const Shape shape = x.shape();
  Exact y = zeros({shape[0], shape[1], sweep.rows.output, sweep.columns.output});
  for_each_cell(shape[0] * shape[1], sweep, count_include_pad,
                [&](Index i, Index o, double divisor) { y.data()[o] += x.data()[i] / divisor; });
  return y;
}

Exact reference::avg_pool_2d_gradient(const Exact& dy, const Sweep& sweep, bool count_include_pad) {
  const Shape shape = dy.shape();
  Exact dx = zeros({shape[0], shape[1], sweep.rows.input, sweep.columns.input});
  for_each_cell(shape[0] * shape[1], sweep, count_include_pad,
                [&](Index i, Index o, double divisor) { dx.data()[i] += dy.data()[o] / divisor; });
  return dx;
}

Exact reference::batch_norm(const Exact& x, const Exact& weight, const Exact& bias, double epsilon) {
  Exact y = standardize(x, epsilon).values;
  for_each_element(x.shape(), [&](Index at, Index c) { y.data()[at] = y.data()[at] * weight(c) + bias(c); });
  return y;
}

reference::Gradients reference::batch_norm_gradients(const Exact& x, const Exact& weight, const Exact& dy,
                                                     double epsilon) {
  const Standardized z = standardize(x, epsilon);
  Gradients result{zeros(x.shape()), zeros(weight.shape()), zeros(weight.shape())};
  for_each_element(x.shape(), [&](Index at, Index c) {
    result.weight(c) += dy.data()[at] * z.values.data()[at];
    result.bias(c) += dy.data()[at];
  });
  for_each_element(x.shape(), [&](Index at, Index c) {
    const double through_statistics = (result.bias(c) + z.values.data()[at] * result.weight(c)) / z.count;
    result.x.data()[at] = (dy.data()[at] - through_statistics) * weight(c) / z.deviation(c);
  });
  return result;
}

}  // namespace minicnn::testing
