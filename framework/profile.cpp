#include <minicnn/framework/profile.hpp>

#include <minicnn/framework/layer.hpp>

#include <utility>

namespace minicnn {
namespace {

thread_local Profile* active_profile = nullptr;

}  // namespace

Profile::Profile() : outer_(std::exchange(active_profile, this)) {}
Profile::~Profile() { active_profile = outer_; }

Profile::Timer::Timer(const Layer& layer, const Shape& input, bool backward)
    : profile_(active_profile), backward_(backward) {
  if (profile_ == nullptr) return;
  entered_ = Clock::now();
  Entry wanted{layer.describe(), input.rank() > 0 ? input.without_batch() : input};
  std::vector<Entry>& entries = profile_->entries_;
  const auto same_step = [&](const Entry& entry) { return entry.step == wanted.step && entry.sample == wanted.sample; };
  entry_ = std::ranges::find_if(entries, same_step) - entries.begin();
  if (entry_ == entries.size()) entries.push_back(std::move(wanted));
  outer_ = std::exchange(profile_->running_, this);
  started_ = Clock::now();
}

Profile::Timer::~Timer() {
  if (profile_ == nullptr) return;
  const Clock::time_point now = Clock::now();
  Entry& entry = profile_->entries_[entry_];
  (backward_ ? entry.backward_seconds : entry.forward_seconds) +=
      std::chrono::duration<double>(now - started_ - in_children_).count();
  if (outer_ != nullptr) outer_->in_children_ += now - entered_;
  profile_->running_ = outer_;
}

}  // namespace minicnn
