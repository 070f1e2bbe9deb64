#include <minicnn/framework/data/open_data.hpp>

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/data/detail/data_sources.hpp>
#include <minicnn/framework/data/detail/naming.hpp>
#include <minicnn/framework/data/detail/samples.hpp>
#include <minicnn/framework/data/formats.hpp>
#include <minicnn/framework/data/npy.hpp>

#include <charconv>
#include <cmath>
#include <cstring>

namespace minicnn {

namespace fs = std::filesystem;
using detail::DataForm;
using detail::DataPart;

namespace {

// Labels (N) or (N, 1), or one-hot rows (N, classes).
std::vector<std::string> label_texts(const RawArray& array, Index samples) {
  if (array.shape.rank() < 1 || array.shape.rank() > 2 || array.shape[0] != samples || array.shape.elements() == 0) {
    fail("expected a label for each of {} samples, got shape {}", samples, array.shape);
  }
  const Labels numbers = array.as<std::int64_t>();
  const Index width = array.shape.elements_from(1);
  std::vector<std::string> texts;
  for (Index i = 0; i < samples; ++i) {
    const std::span row(numbers.data() + i * width, width);
    const Index hot = std::ranges::find(row, 1) - row.begin();
    if (width > 1 && (hot == width || std::ranges::count(row, 0) != width - 1)) fail("row {} is not one-hot", i);
    texts.push_back(std::to_string(width > 1 ? hot : row[0]));
  }
  return texts;
}

LabelledArray read_source(const detail::DataSource& source) {
  if (source.form == DataForm::cifar) return read_cifar(source.samples);
  if (source.form == DataForm::csv) return read_csv(source.samples[0]);
  const auto read = source.form == DataForm::idx ? read_idx : read_npy;
  LabelledArray data{read(source.samples[0]), {}};
  if (data.samples.shape.rank() < 2 || data.samples.shape.elements() == 0) {
    fail("{}: expected samples (N, ...), got shape {}", source.samples[0].string(), data.samples.shape);
  }
  const RawArray labels = read(source.labels);
  data.labels = detail::naming(source.labels.string(), [&] { return label_texts(labels, data.samples.shape[0]); });
  return data;
}

// Whole numbers up to 255 are 8-bit pixels, whatever type holds them. Zeros and ones alone are in scale already.
RawArray as_bytes_or_floats(RawArray array) {
  if (array.type == ElementType::uint8) return array;
  if (array.type != ElementType::float32) array = RawArray::of(array.as());
  RawArray pixels{ElementType::uint8, array.shape, std::vector<std::uint8_t>(array.shape.elements())};
  bool all_bytes = true, past_one = false;
  for (std::size_t i = 0; i < pixels.bytes.size(); ++i) {
    float value = 0;
    std::memcpy(&value, &array.bytes[i * sizeof value], sizeof value);
    if (!std::isfinite(value))
      fail("sample {}: expected finite numbers, got {}", i / array.shape.elements_from(1), value);
    pixels.bytes[i] = static_cast<std::uint8_t>(std::clamp(value, 0.0F, 255.0F));
    all_bytes &= static_cast<float>(pixels.bytes[i]) == value;
    past_one |= value > 1;
  }
  return all_bytes && past_one ? std::move(pixels) : std::move(array);
}

// Reorders (N, rows, columns) as (N, columns, rows).
void transpose_samples(RawArray& array, Index rows, Index columns) {
  const Index width = element_size(array.type), size = rows * columns * width;
  parallel_for(array.shape[0], size, [&](Index begin, Index end) {
    for (std::uint8_t* sample = array.bytes.data() + begin * size; begin < end; ++begin, sample += size) {
      const std::vector<std::uint8_t> before(sample, sample + size);
      for (Index r = 0; r < rows; ++r) {
        for (Index c = 0; c < columns; ++c) {
          std::copy_n(&before[(r * columns + c) * width], width, sample + (c * rows + r) * width);
        }
      }
    }
  });
}

// Gives the samples the shape (C, H, W) that they have in the file.
void shape_as_images(RawArray& array, const Shape& wanted) {
  Shape shape = array.shape.without_batch();
  const Index elements = shape.elements();
  if (wanted.rank() > 0 && wanted.elements() == elements && (shape.rank() == 1 || wanted.rank() != 3)) {
    shape = wanted;
  } else if (shape.rank() == 1) {
    const Index plane = wanted.rank() == 3 ? wanted[1] * wanted[2] : 0;
    const auto side = static_cast<Index>(std::sqrt(static_cast<double>(elements)));
    if (plane > 0 && wanted[0] == 0 && (elements == plane || elements == 3 * plane)) {
      shape = wanted.with(0, elements / plane);
    } else if (side * side == elements) {
      shape = {1, side, side};
    } else {
      fail("expected a square grey image in each row, got {} numbers: give the images' size", elements);
    }
  } else if (shape.rank() == 2) {
    shape = shape.with_batch();
  } else if (shape.rank() == 3 && shape[0] > 4 && shape[2] <= 4 && shape != wanted) {
    transpose_samples(array, shape[0] * shape[1], shape[2]);
    shape = {shape[2], shape[0], shape[1]};
  }
  array.shape = shape.with_batch(array.shape[0]);
}

RawArray resized(RawArray array, Shape wanted) {
  const Shape shape = array.shape.without_batch();
  for (Index axis = 0; wanted.rank() == shape.rank() && axis < shape.rank(); ++axis) {
    if (wanted[axis] == 0) wanted = wanted.with(axis, shape[axis]);
  }
  if (wanted.rank() == 0 || wanted == shape) return array;
  if (array.type != ElementType::uint8 || shape.rank() != 3 || wanted.rank() != 3) {
    fail("expected samples of shape {}, got {}, and only 8-bit images can be resized", wanted, shape);
  }
  RawArray result{ElementType::uint8, wanted.with_batch(array.shape[0])};
  if (result.byte_count() > Index{1} << 34) fail("expected at most 16 GiB once resized, got shape {}", result.shape);
  result.bytes.resize(result.byte_count());
  transpose_samples(array, shape[0], shape.elements_from(1));
  parallel_for(array.shape[0], detail::kCostOfSample, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const auto first = array.bytes.begin() + i * shape.elements();
      fit_image({shape[1], shape[2], shape[0], {first, first + shape.elements()}}, wanted,
                result.bytes.data() + i * wanted.elements());
    }
  });
  return result;
}

// Numbered classes take their names from a list beside the data, if there is one.
void name_classes(const fs::path& folder, std::vector<std::string>& classes) {
  for (const char* const name : {"classes.txt", "batches.meta.txt", "fine_label_names.txt"}) {
    if (std::error_code ignored; !fs::exists(folder / name, ignored)) continue;
    const std::vector<std::string> names = read_class_names(folder / name);
    for (std::string& label : classes) {
      std::size_t line = 0;
      const char* const end = label.data() + label.size();
      if (std::from_chars(label.data(), end, line).ptr != end) continue;
      if (line >= names.size()) fail("expected labels below the {} names in {}, got {}", names.size(), name, label);
      label = names[line];
    }
    return;
  }
}

std::shared_ptr<const Dataset> open_source(const detail::DataSource& source, const DataOptions& options) {
  const fs::path& path = source.samples[0];
  if (source.form == DataForm::pictures) return std::make_shared<ImageFolder>(path, options);
  LabelledArray data = read_source(source);
  return detail::naming(path.string(), [&] {
    std::map<std::string, std::int64_t, decltype(&detail::class_before)> numbers(detail::class_before);
    for (const std::string& label : data.labels) numbers.try_emplace(label);
    if (std::ssize(numbers) > Dataset::kMaxClasses) {
      fail("expected at most {} classes, got {}", Dataset::kMaxClasses, numbers.size());
    }
    std::vector<std::string> classes;
    for (auto& [name, number] : numbers) {
      number = std::ssize(classes);
      classes.push_back(name);
    }
    name_classes(path.parent_path(), classes);
    Labels labels = uninitialized<std::int64_t>({data.labels.size()});
    std::ranges::transform(data.labels, labels.data(), [&](const std::string& label) { return numbers.at(label); });
    RawArray samples = as_bytes_or_floats(std::move(data.samples));
    shape_as_images(samples, options.shape);
    return std::make_shared<ArrayDataset>(resized(std::move(samples), options.shape), std::move(labels), classes);
  });
}

bool holds_pixels(const Dataset& data) {
  const auto* const array = dynamic_cast<const ArrayDataset*>(&data);
  return array == nullptr || array->holds_bytes();
}

}  // namespace

DataParts open_data(const fs::path& path, const DataOptions& options) {
  const auto sources = detail::find_data_sources(path);
  if (!sources.contains(DataPart::train)) fail("{}: expected a part to train on, got only others", path.string());
  DataParts parts{open_source(sources.at(DataPart::train), options), {}, {}};
  DataOptions as_train = options;
  as_train.shape = parts.train->sample_shape();
  for (const auto& [part, source] : sources) {
    if (part == DataPart::train) continue;
    const auto& opened = (part == DataPart::test ? parts.test : parts.validation) = open_source(source, as_train);
    detail::naming(source.samples[0].string(), [&] {
      Subset::with_classes(*opened, parts.train->classes());
      if (holds_pixels(*opened) == holds_pixels(*parts.train)) return;
      fail("expected the scale of the training part, but only one of the two is whole numbers from 0 to 255");
    });
  }
  return parts;
}

std::shared_ptr<const Dataset> open_test_data(const fs::path& path, const DataOptions& options) {
  return open_source(detail::find_data_sources(path).rbegin()->second, options);
}

}  // namespace minicnn
