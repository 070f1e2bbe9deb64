#include <minicnn/models/model_file.hpp>

#include <minicnn/framework/data/detail/naming.hpp>
#include <minicnn/framework/data/safetensors.hpp>
#include <minicnn/models/detail/architecture.hpp>

#include <set>
#include <unordered_map>

namespace minicnn {
namespace {

constexpr const char* kFormatVersion = "1";
constexpr const char* kVersionKey = "minicnn.version";
constexpr const char* kArchitectureKey = "minicnn.architecture";
constexpr const char* kInfoKey = "minicnn.info";
constexpr std::string_view kExtraPrefix = "minicnn.extra.";

RawArray stored_form(const Parameter& parameter) {
  RawArray array = RawArray::of(parameter.value());
  return parameter.kind() == Parameter::Kind::counter ? RawArray::of_integers(array.as<std::int64_t>()) : array;
}

const std::string& metadata_entry(const TensorFile& file, const std::string& key) {
  const auto found = file.metadata.find(key);
  if (found == file.metadata.end()) {
    fail("expected a whole model, got weights without '{}': build the model in C++ and call load_weights", key);
  }
  return found->second;
}

Extras extras_in(const TensorFile& file) {
  Extras extras;
  for (const auto& [name, array] : file.tensors) {
    if (name.starts_with(kExtraPrefix)) extras.tensors[name.substr(kExtraPrefix.size())] = array.as();
  }
  for (const auto& [name, text] : file.metadata) {
    if (name.starts_with(kExtraPrefix)) extras.text[name.substr(kExtraPrefix.size())] = text;
  }
  return extras;
}

// Only float64 can fail to become float32.
std::string conversion_problem(const RawArray& array) {
  try {
    if (array.type == ElementType::float64) array.as();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

// Checks everything, and only then writes.
void assign_state(const Layer& model, const TensorFile& file, const std::vector<std::string>& skip) {
  const auto skipped = [&](const std::string& name) {
    return std::ranges::any_of(skip, [&](const auto& part) { return name == part || name.starts_with(part + "."); });
  };
  const std::vector<NamedParameter> state = model.state();
  std::vector<std::string> problems;
  std::set<std::string_view> wanted;
  std::unordered_map<const void*, const RawArray*> sources;
  for (const auto& [name, parameter] : state) {
    wanted.insert(name);
    const auto found = file.tensors.find(name);
    if (found == file.tensors.end() || skipped(name)) continue;
    const RawArray& array = found->second;
    const RawArray* const first = sources.try_emplace(parameter.identity(), &array).first->second;
    if (array.shape != parameter.shape()) {
      problems.push_back(fmt::format("misshapen: {} is {} in the file, {} in the model", name, array.shape,  //
                                     parameter.shape()));
    } else if (parameter.kind() == Parameter::Kind::weight && !is_floating(array.type)) {
      problems.push_back(fmt::format("quantised: {} holds integers", name));
    } else if (const std::string why = conversion_problem(array); !why.empty()) {
      problems.push_back(fmt::format("out of range: {}: {}", name, why));
    } else if (first != &array && *first != array) {
      problems.push_back(fmt::format("not tied: {} differs from the tensor that the model ties it to", name));
    }
  }
  // One name of a tied tensor is enough, and like PyTorch we take old files that do not count batches.
  for (const auto& [name, parameter] : state) {
    if (sources.contains(parameter.identity()) || skipped(name) || parameter.kind() == Parameter::Kind::counter)
      continue;
    problems.push_back(fmt::format("missing: {} {}", name, parameter.shape()));
  }
  for (const auto& [name, array] : file.tensors) {
    if (wanted.contains(name) || skipped(name) || name.starts_with(kExtraPrefix)) continue;
    problems.push_back(fmt::format("extra: {} {}", name, array.shape));
  }
  detail::refuse_all("the tensors do not fit the model:", problems);
  for (const auto& [name, parameter] : state) {
    if (const auto source = sources.extract(parameter.identity())) source.mapped()->convert(parameter.edit().data());
  }
}

}  // namespace

void save(const Layer& model, const std::filesystem::path& path, const ModelInfo& info, const Extras& extras) {
  TensorFile file{.metadata = {{"format", "pt"},
                               {kVersionKey, kFormatVersion},
                               {kArchitectureKey, detail::architecture_text(model)},
                               {kInfoKey, detail::info_text(info)}}};
  for (const auto& [name, parameter] : model.state()) {
    if (name.starts_with(kExtraPrefix) || !file.tensors.emplace(name, stored_form(parameter)).second) {
      fail("expected a name of its own for each tensor, got '{}', which is taken", name);
    }
  }
  for (const auto& [name, tensor] : extras.tensors)
    file.tensors[std::string(kExtraPrefix) + name] = RawArray::of(tensor);
  for (const auto& [name, text] : extras.text) file.metadata[std::string(kExtraPrefix) + name] = text;
  write_safetensors(path, file);
}

ModelFile read_model_file(const std::filesystem::path& path) {
  const TensorFile file = read_safetensors(path);
  return detail::naming(path.string(), [&] {
    if (const std::string& version = metadata_entry(file, kVersionKey); version != kFormatVersion) {
      fail("expected format version {}, got {}: a newer minicnn may read it", kFormatVersion, version);
    }
    Index numbers = 0;
    for (const auto& [name, array] : file.tensors) numbers += array.shape.elements();
    ModelFile result{detail::build_architecture(metadata_entry(file, kArchitectureKey), numbers),
                     detail::parse_info(metadata_entry(file, kInfoKey)), extras_in(file)};
    assign_state(result.model, file, {});
    return result;
  });
}

Extras load_weights(const Layer& model, const std::filesystem::path& path, const LoadOptions& options) {
  const TensorFile file = read_safetensors(path);
  Extras extras = extras_in(file);
  detail::naming(path.string(), [&] { assign_state(model, file, options.skip); });
  return extras;
}

}  // namespace minicnn
