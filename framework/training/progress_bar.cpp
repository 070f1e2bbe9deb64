#include <minicnn/framework/training/progress_bar.hpp>

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

namespace minicnn {

ProgressBar::ProgressBar(std::FILE* out, std::string title, Index total, Index done, Index later)
    : out_(out),
      title_(std::move(title)),
      total_(std::max<Index>(total, 1)),
      first_(done),
      later_(later),
      on_terminal_(out != nullptr && isatty(fileno(out)) != 0) {}

void ProgressBar::update(Index done, double loss) {
  const double now = seconds();
  if (out_ == nullptr || done <= first_ || now - shown_at_ < (on_terminal_ ? 0.1 : 30)) return;
  shown_at_ = now;
  done = std::clamp<Index>(done, 0, total_);
  const double rate = static_cast<double>(std::max<Index>(done - first_, 1)) / now;
  const auto left = static_cast<Index>(static_cast<double>(total_ - done + later_) / rate);
  const std::string figures = fmt::format("{:3}%  loss {:.4f}  {:.0f} samples/s  {}:{:02} left", 100 * done / total_,
                                          loss, rate, left / 60, left % 60);
  if (!on_terminal_) return print(fmt::format("{}  {}\n", title_, figures));

  winsize window{};  // a line that wraps could not be redrawn
  const Index columns = ioctl(fileno(out_), TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
  const Index cells = std::clamp<Index>(columns - std::ssize(title_) - 52, 0, 30);
  const std::string line =
      fmt::format("{} [{:<{}}] {}", title_, std::string(cells * done / total_, '='), cells, figures);
  print(fmt::format("\r{}\x1B[K", line.substr(0, columns - 1)));
  drawn_ = true;
}

void ProgressBar::finish(std::string_view summary) {
  erase();
  print(fmt::format("{}  {}\n", title_, summary));
}

void ProgressBar::erase() {
  if (drawn_) print("\r\x1B[K");
  drawn_ = false;
}

void ProgressBar::print(const std::string& text) const {
  if (out_ == nullptr) return;
  std::fputs(text.c_str(), out_);
  std::fflush(out_);
}

}  // namespace minicnn
