// A file is the header's length in 8 bytes, the header as JSON, and then the tensors' bytes without gaps.
#include <minicnn/framework/data/safetensors.hpp>

#include <minicnn/framework/data/detail/json.hpp>
#include <minicnn/framework/data/detail/naming.hpp>
#include <minicnn/framework/data/files.hpp>

namespace minicnn {
namespace detail {

Json parse_json(std::string_view text, Index max_depth) {
  // The parser has no limit of its own, and each level costs a hundred times its one byte.
  bool quoted = false;
  for (Index i = 0, depth = 0; i < std::ssize(text); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      quoted = !quoted;
    } else if (!quoted) {
      depth += int{text[i] == '[' || text[i] == '{'} - int{text[i] == ']' || text[i] == '}'};
      if (depth > max_depth) fail("expected JSON nested at most {} deep, got more", max_depth);
    }
  }
  Json value = Json::parse(text, nullptr, false);
  if (value.is_discarded()) fail("expected JSON, got damaged text");
  return value;
}

std::string json_text(const Json& value) {
  try {
    return value.dump();
  } catch (const Json::type_error& error) {
    fail("expected names and text in UTF-8: {}", error.what());
  }
}

const Json& json_member(const Json& object, const std::string& key, Json::value_t type) {
  const auto found = object.find(key);
  if (found == object.end() || found->type() != type) fail("expected the {} '{}'", Json(type).type_name(), key);
  return *found;
}

std::vector<Index> json_integers(const Json& list) {
  std::vector<Index> numbers;
  for (const Json& item : list) {
    if (!item.is_number_integer() || (item.is_number_unsigned() && item.get<Index>() < 0)) {
      fail("expected a whole number below 2^63, got {}", item.is_number() ? item.dump() : item.type_name());
    }
    numbers.push_back(item.get<Index>());
  }
  return numbers;
}

std::vector<std::string> json_strings(const Json& list) {
  std::vector<std::string> strings;
  for (const Json& item : list) {
    if (!item.is_string()) fail("expected a string, got {}", item.type_name());
    strings.push_back(item.get<std::string>());
  }
  return strings;
}

}  // namespace detail

namespace {

using detail::Json;

constexpr Index kSafetensorsMaxHeader = Index{16} << 20;
constexpr const char* kSafetensorsMetadata = "__metadata__";
// In the order of ElementType.
constexpr std::array<std::string_view, 13> kSafetensorsTypes = {"BOOL", "U8",  "I8",  "U16",  "I16", "U32", "I32",
                                                                "U64",  "I64", "F16", "BF16", "F32", "F64"};

// Fills in the type and shape, and gives the offset of the bytes.
Index parse_tensor_entry(const Json& entry, RawArray& array) {
  const auto type = detail::json_member(entry, "dtype", Json::value_t::string).get<std::string>();
  const auto* const known = std::ranges::find(kSafetensorsTypes, type);
  if (known == kSafetensorsTypes.end()) fail("expected integers or floats of 16 to 64 bits, got {}", type);
  array.type = static_cast<ElementType>(known - kSafetensorsTypes.begin());
  array.shape = detail::json_integers(detail::json_member(entry, "shape", Json::value_t::array));
  const auto range = detail::json_integers(detail::json_member(entry, "data_offsets", Json::value_t::array));
  if (range.size() != 2 || range[0] < 0 || range[1] < range[0] || range[1] - range[0] != array.byte_count()) {
    fail("expected offsets that span {} bytes, for {} of shape {}", array.byte_count(), type, array.shape);
  }
  return range[0];
}

TensorFile parse_safetensors(const InputFile& file) {
  if (file.size() < 10 || file.read(8, 1) != "{") {
    const bool is_zip = file.size() >= 2 && file.read(0, 2) == "PK";
    fail("expected a safetensors file, got {}", is_zip ? "a zip archive, as from torch.save" : "something else");
  }
  Index length = 0;
  file.read(0, 8, &length);
  if (length < 0 || length > kSafetensorsMaxHeader) {
    fail("expected a safetensors header of at most {} bytes, got {}", kSafetensorsMaxHeader, length);
  }
  const Json header = detail::parse_json(file.read(8, length), 8);

  TensorFile contents;
  std::multimap<std::pair<Index, Index>, RawArray*> by_place;  // offset and size
  for (const auto& item : header.items()) {
    detail::naming(fmt::format("'{}'", item.key()), [&] {
      if (item.key() != kSafetensorsMetadata) {
        RawArray& array = contents.tensors[item.key()];
        const Index offset = parse_tensor_entry(item.value(), array);
        by_place.emplace(std::pair{offset, array.byte_count()}, &array);
        return;
      }
      for (const auto& text : item.value().items()) {
        contents.metadata[text.key()] = detail::json_member(item.value(), text.key(), Json::value_t::string);
      }
    });
  }
  const Index start = 8 + length;
  Index end = 0;
  for (const auto& [place, array] : by_place) {
    if (place.first != end) fail("expected tensors without gaps or overlaps, got one at byte {}", place.first);
    file.expect(start + end, place.second);
    end += place.second;
  }
  if (start + end != file.size()) fail("expected a file of {} bytes, got {}", start + end, file.size());
  for (const auto& [place, array] : by_place) {
    array->bytes.resize(place.second);
    file.read(start + place.first, place.second, array->bytes.data());
  }
  return contents;
}

}  // namespace

TensorFile read_safetensors(const std::filesystem::path& path) {
  return detail::naming(path.string(), [&] { return parse_safetensors(InputFile(path)); });
}

void write_safetensors(const std::filesystem::path& path, const TensorFile& contents) {
  Json header = Json::object();
  if (!contents.metadata.empty()) header[kSafetensorsMetadata] = contents.metadata;
  std::vector<const RawArray*> order;
  Index end = 0;
  for (const Index size : {8, 4, 2, 1}) {  // the widest first, so that all are aligned for readers that map the file
    for (const auto& [name, array] : contents.tensors) {
      if (element_size(array.type) != size) continue;
      if (name == kSafetensorsMetadata) fail("expected a tensor's name, got the reserved '{}'", name);
      array.expect_whole();
      header[name] = {{"dtype", kSafetensorsTypes.at(static_cast<std::size_t>(array.type))},
                      {"shape", std::vector(array.shape.begin(), array.shape.end())},
                      {"data_offsets", {end, end + array.byte_count()}}};
      end += array.byte_count();
      order.push_back(&array);
    }
  }
  std::string text = detail::json_text(header);
  const Index length = round_up(std::ssize(text), 8);
  if (length > kSafetensorsMaxHeader) {
    fail("{}: expected at most {} bytes of names and text, got {}", path.string(), kSafetensorsMaxHeader, length);
  }
  text.resize(length, ' ');
  AtomicFile file(path);
  file.write(&length, sizeof(length));
  file.write(text);
  for (const RawArray* array : order) file.write(array->bytes.data(), array->bytes.size());
  file.commit();
}

}  // namespace minicnn
