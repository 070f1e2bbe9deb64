#include <minicnn/framework/data/npy.hpp>

#include <minicnn/framework/data/detail/naming.hpp>
#include <minicnn/framework/data/files.hpp>

#include <charconv>

namespace minicnn {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr Index kNpyMaxHeader = 65535;
// In the order of ElementType. NumPy has no bfloat16.
constexpr std::array<std::string_view, 13> kNpyTypes = {"b1", "u1", "i1", "u2", "i2", "u4", "i4",
                                                        "u8", "i8", "f2", "",   "f4", "f8"};

// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
// This gives the text from the value of `key` on. Quotes are single and blanks are gone by now.
std::string_view npy_field(std::string_view header, std::string_view key) {
  const std::size_t at = header.find(fmt::format("'{}':", key));
  if (at == std::string_view::npos) fail("expected '{}' in the header, got none", key);
  return header.substr(at + key.size() + 3);
}

Shape npy_shape(std::string_view text) {
  if (!text.starts_with('(')) fail("expected a tuple as the shape in the header");
  Shape shape;
  for (text.remove_prefix(1); !text.starts_with(')');) {
    Index size = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
    if (error != std::errc()) fail("expected whole numbers as the shape in the header");
    shape.push_back(size);
    text.remove_prefix(end - text.data());
    if (text.starts_with('L')) text.remove_prefix(1);  // Python 2's long integers
    if (text.starts_with(',')) text.remove_prefix(1);
  }
  return shape;
}

// Reorders an array whose first axis runs fastest.
void from_fortran_order(RawArray& array) {
  const Shape& shape = array.shape;
  const Index size = element_size(array.type);
  std::vector<std::uint8_t> rows(array.bytes.size());
  std::array<Index, Shape::kMaxRank> at{}, strides{};
  for (Index axis = 0; axis < shape.rank(); ++axis) strides[axis] = shape.elements_from(axis + 1);
  for (Index from = 0, to = 0; from < shape.elements(); ++from) {
    std::copy_n(array.bytes.data() + from * size, size, rows.data() + to * size);
    for (Index axis = 0; axis < shape.rank(); ++axis) {
      to += strides[axis];
      if (++at[axis] < shape[axis]) break;
      to -= std::exchange(at[axis], 0) * strides[axis];
    }
  }
  array.bytes = std::move(rows);
}

RawArray parse_npy(const InputFile& file) {
  const std::string start = file.read(0, std::min<Index>(file.size(), 8));
  if (start.starts_with("PK")) fail("expected a .npy file, got a zip archive such as .npz");
  if (start.size() < 8 || !start.starts_with(kNpyMagic)) fail("expected a .npy file, got something else");
  if (start[6] < 1 || start[6] > 3) fail("expected .npy version 1, 2 or 3, got {}", int{start[6]});
  const Index length_bytes = start[6] == 1 ? 2 : 4;
  Index length = 0;
  file.read(8, length_bytes, &length);
  if (length > kNpyMaxHeader) fail("expected a header of at most {} bytes, got {}", kNpyMaxHeader, length);
  std::string header = file.read(8 + length_bytes, length);
  std::erase_if(header, [](char c) { return c == ' ' || c == '\n' || c == '\t'; });
  std::ranges::replace(header, '"', '\'');

  const std::string_view type = npy_field(header, "descr");
  const auto* const known = std::ranges::find_if(kNpyTypes, [&](std::string_view name) {
    return type.size() > 4 && type[0] == '\'' && type[4] == '\'' && type.substr(2, 2) == name &&
           std::string_view("<>|=").find(type[1]) != std::string_view::npos;
  });
  if (known == kNpyTypes.end()) fail("expected booleans, integers or floats, got {}", type.substr(0, type.find(',')));
  const std::string_view order = npy_field(header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) fail("expected True or False as 'fortran_order'");

  RawArray array{static_cast<ElementType>(known - kNpyTypes.begin()), npy_shape(npy_field(header, "shape"))};
  const Index offset = 8 + length_bytes + length;
  file.expect(offset, array.byte_count());
  if (const Index held = file.size() - offset; held != array.byte_count()) {
    fail("expected {} bytes for the shape {}, got {}", array.byte_count(), array.shape, held);
  }
  array.bytes.reserve(array.byte_count());
  prefer_huge_pages(array.bytes.data(), array.byte_count());
  array.bytes.resize(array.byte_count());
  file.read(offset, array.byte_count(), array.bytes.data());
  if (type[1] == '>') {
    const Index size = element_size(array.type);
    for (auto at = array.bytes.begin(); at != array.bytes.end(); at += size) std::reverse(at, at + size);
  }
  if (order.starts_with("True")) from_fortran_order(array);
  return array;
}

}  // namespace

RawArray read_npy(const std::filesystem::path& path) {
  return detail::naming(path.string(), [&] { return parse_npy(InputFile(path)); });
}

void write_npy(const std::filesystem::path& path, const RawArray& array) {
  if (array.type == ElementType::bfloat16) return save_npy(path, array.as());
  array.expect_whole();
  std::string shape = to_string(array.shape);
  if (array.shape.rank() == 1) shape = fmt::format("({},)", array.shape[0]);
  const std::string fields =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': {}, }}",
                  element_size(array.type) == 1 ? '|' : '<', kNpyTypes.at(static_cast<std::size_t>(array.type)), shape);
  // The data starts at a multiple of 64 bytes.
  const auto length = static_cast<std::uint16_t>(round_up(std::ssize(fields) + 11, 64) - 10);
  AtomicFile file(path);
  file.write(kNpyMagic);
  file.write("\1\0", 2);
  file.write(&length, sizeof(length));
  file.write(fmt::format("{:<{}}\n", fields, length - 1));
  file.write(array.bytes.data(), array.bytes.size());
  file.commit();
}

}  // namespace minicnn
