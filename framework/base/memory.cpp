#include <minicnn/framework/base/memory.hpp>

#include <sys/mman.h>

#include <new>
#include <vector>

namespace minicnn {
namespace {

constexpr Index kHugePage = Index{2} << 20;

struct ScratchStack {
  std::vector<std::unique_ptr<Buffer>> buffers;
  std::size_t depth = 0;

  Buffer& push() {
    if (depth == buffers.size()) buffers.push_back(std::make_unique<Buffer>());
    return *buffers[depth++];
  }
};

thread_local ScratchStack scratch_stack;

}  // namespace

void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] Index bytes) {
#ifdef MADV_HUGEPAGE
  auto space = static_cast<std::size_t>(bytes);
  if (std::align(kHugePage, kHugePage, memory, space) != nullptr) madvise(memory, space, MADV_HUGEPAGE);
#endif
}

void Buffer::Free::operator()(void* memory) const { ::operator delete(memory, std::align_val_t{alignment}); }

void Buffer::grow(Index bytes) {
  memory_.reset();
  capacity_ = 0;
  const auto alignment = static_cast<std::size_t>(bytes >= kHugePage ? kHugePage : kCacheLine);
  memory_ = {::operator new(bytes, std::align_val_t{alignment}), Free{alignment}};
  capacity_ = bytes;
  prefer_huge_pages(memory_.get(), bytes);
}

Scratch::Scratch() : buffer_(scratch_stack.push()) {}
Scratch::~Scratch() { --scratch_stack.depth; }

}  // namespace minicnn
