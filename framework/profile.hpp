#pragma once

#include <minicnn/framework/shape.hpp>

#include <chrono>
#include <string>
#include <vector>

namespace minicnn {

class Layer;

/// While it lives, times every layer and fused step that the creating thread runs. Keep it in a local variable.
class Profile {
 public:
  struct Entry {
    std::string step;
    Shape sample;  ///< the step's input, without the batch axis
    double forward_seconds = 0;
    double backward_seconds = 0;
  };

  Profile();
  ~Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  /// In order of first use. Steps alike in description and input share an entry, and a container's entry
  /// holds only the time that it spent outside its children.
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  friend class Record;
  using Clock = std::chrono::steady_clock;

  class Timer {
   public:
    Timer(const Layer& layer, const Shape& input, bool backward);
    ~Timer();
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;

   private:
    Profile* profile_;
    Timer* outer_ = nullptr;
    std::size_t entry_ = 0;
    bool backward_;
    Clock::time_point entered_, started_;
    Clock::duration in_children_{};
  };

  Profile* outer_;
  Timer* running_ = nullptr;
  std::vector<Entry> entries_;
};

}  // namespace minicnn
