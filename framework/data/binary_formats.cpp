// IDX and CIFAR.
#include <minicnn/framework/data/detail/naming.hpp>
#include <minicnn/framework/data/detail/unzipper.hpp>
#include <minicnn/framework/data/formats.hpp>

namespace minicnn {
namespace {

ElementType idx_element_type(std::uint8_t code) {
  switch (code) {
    case 0x08:
      return ElementType::uint8;
    case 0x09:
      return ElementType::int8;
    case 0x0B:
      return ElementType::int16;
    case 0x0C:
      return ElementType::int32;
    case 0x0D:
      return ElementType::float32;
    case 0x0E:
      return ElementType::float64;
    default:
      fail("expected one of IDX's element types, got code {}", code);
  }
}

// Two zero bytes, the element type, the rank, the sizes and the elements, all big-endian.
RawArray parse_idx(detail::Unzipper file) {
  std::vector<std::uint8_t> header;
  if (file.append(header, 4) < 4 || header[0] != 0 || header[1] != 0) fail("expected an IDX file, got another kind");
  RawArray array{idx_element_type(header[2]), {}};
  for (Index axis = 0; axis < header[3]; ++axis) {
    if (file.append(header, 4) < 4) fail("the file is truncated in its header");
    Index size = 0;
    for (const std::uint8_t byte : std::span(header).last(4)) size = size * 256 + byte;
    array.shape.push_back(size);
  }
  const Index expected = array.byte_count();
  if (expected > detail::Unzipper::kMaxBytes) fail("expected at most 16 GiB of contents, got shape {}", array.shape);
  if (const Index got = file.append(array.bytes, expected + 1); got != expected) {
    fail("expected {} bytes for shape {}, got {}", expected, array.shape,
         got < expected ? std::to_string(got) : "more");
  }
  const Index width = element_size(array.type);
  for (auto at = array.bytes.begin(); width > 1 && at != array.bytes.end(); at += width) std::reverse(at, at + width);
  return array;
}

// Each record is a label (CIFAR-100: a coarse and a fine one) and three planes.
void append_cifar(const std::vector<std::uint8_t>& bytes, LabelledArray& all) {
  constexpr Index kPixels = 3 * 32 * 32;
  const auto fits = [&](Index label_bytes, int classes) {
    bool valid = !bytes.empty() && std::ssize(bytes) % (label_bytes + kPixels) == 0;
    for (Index at = 0; valid && at < std::ssize(bytes); at += label_bytes + kPixels) valid = bytes[at] < classes;
    return valid;
  };
  const Index label_bytes = fits(1, 10) ? 1 : fits(2, 20) ? 2 : fits(1, 256) ? 1 : 0;
  if (label_bytes == 0) fail("expected CIFAR records of 3073 or 3074 bytes, got {} bytes in all", bytes.size());
  for (auto at = bytes.begin(); at != bytes.end(); at += kPixels) {
    at += label_bytes;
    all.labels.push_back(std::to_string(at[-1]));
    all.samples.bytes.insert(all.samples.bytes.end(), at, at + kPixels);
  }
}

}  // namespace

RawArray read_idx(const std::filesystem::path& path) {
  return detail::naming(path.string(), [&] { return parse_idx(detail::Unzipper(path)); });
}

LabelledArray read_cifar(const std::vector<std::filesystem::path>& paths) {
  LabelledArray all{{ElementType::uint8}, {}};
  for (const std::filesystem::path& path : paths) {
    detail::naming(path.string(), [&] { append_cifar(detail::Unzipper(path).rest<std::vector<std::uint8_t>>(), all); });
  }
  all.samples.shape = {all.labels.size(), 3, 32, 32};
  return all;
}

}  // namespace minicnn
