#pragma once

#include <minicnn/framework/base/index.hpp>

#include <chrono>
#include <cstdio>
#include <string>
#include <string_view>

namespace minicnn {

/// Shows how far a pass over samples has come: on a terminal as a bar that is redrawn, and otherwise as a plain line
/// every half minute. With a null `out` it shows nothing.
class ProgressBar {
 public:
  /// `done` samples of `total` are behind it already. `later` ones come in further passes, and count in the time left.
  ProgressBar(std::FILE* out, std::string title, Index total, Index done = 0, Index later = 0);
  ~ProgressBar() { erase(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// Cheap enough for every step.
  void update(Index done, double loss);

  /// Puts the title and `summary` in the bar's place, for good.
  void finish(std::string_view summary);

  /// Since it was made.
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  void erase();
  void print(const std::string& text) const;

  std::FILE* out_;
  std::string title_;
  Index total_;
  Index first_;
  Index later_;
  bool on_terminal_;
  bool drawn_ = false;
  double shown_at_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace minicnn
