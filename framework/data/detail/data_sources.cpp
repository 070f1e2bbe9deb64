#include <minicnn/framework/data/detail/data_sources.hpp>

#include <minicnn/framework/data/detail/samples.hpp>
#include <minicnn/framework/detail/fail.hpp>

#include <optional>
#include <set>

namespace minicnn::detail {

namespace fs = std::filesystem;

namespace {

using Sources = std::map<DataPart, DataSource>;

// The words of a file's name, such as t10k, images, idx3 and ubyte.
class NameWords {
 public:
  explicit NameWords(const fs::path& path) {
    const std::string name = lower_case(path.filename().string());
    for (std::size_t at = 0; at < name.size();) {
      const std::size_t end = std::min(name.find_first_of("-_. ", at), name.size());
      if (const std::string word = name.substr(at, end - at); word != "gz") words_.insert(last_ = word);
      at = end + 1;
    }
  }

  DataPart part() const {
    if (has({"test", "testing", "t10k"})) return DataPart::test;
    if (has({"train", "training"})) return DataPart::train;
    return has({"val", "valid", "validation"}) ? DataPart::validation : DataPart::whole;
  }

  std::optional<DataForm> form() const {
    if (last_ == "csv" || last_ == "tsv") return DataForm::csv;
    if (last_ == "npy") return DataForm::npy;
    if (last_ == "bin") return DataForm::cifar;
    if (last_ == "ubyte" || last_.starts_with("idx")) return DataForm::idx;
    return {};
  }

  bool holds_labels() const { return form() <= DataForm::npy && has({"labels", "label", "y", "targets", "idx1"}); }

  // What the names of a file of samples and of its file of labels have in common.
  std::set<std::string> subject() const {
    std::set<std::string> rest = words_;
    for (const char* const role : {"labels", "label", "y", "targets", "images", "image", "imgs", "x", "data", "samples",
                                   "features", "idx1", "idx2", "idx3", "idx4"}) {
      rest.erase(role);
    }
    return rest;
  }

 private:
  bool has(std::initializer_list<const char*> any) const {
    return std::ranges::any_of(any, [&](const char* word) { return words_.contains(word); });
  }

  std::set<std::string> words_;
  std::string last_;
};

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool holds_pictures(const fs::path& folder) { return std::ranges::any_of(list_folder(folder), names_picture); }

DataSource source_of_file(const fs::path& path) {
  const NameWords name(path);
  const DataForm form = name.form().value_or(DataForm::csv);
  if (form > DataForm::npy) return {form, {path}};
  if (name.holds_labels()) fail("{}: expected the file of samples, got that of labels", path.string());
  for (const fs::path& other : list_folder(path.has_parent_path() ? path.parent_path() : ".")) {
    const NameWords words(other);
    if (words.form() == form && words.holds_labels() && words.subject() == name.subject()) return {form, {path}, other};
  }
  fail("{}: expected its labels beside it, with 'labels' or 'y' in the name for 'images' or 'x'", path.string());
}

Sources sources_in_files(const std::vector<fs::path>& files) {
  std::map<DataForm, std::map<DataPart, std::vector<fs::path>>> found;
  for (const fs::path& file : files) {
    const NameWords name(file);
    const bool also_unpacked =
        file.extension() == ".gz" && std::ranges::count(files, fs::path(file).replace_extension()) > 0;
    if (name.form() && !name.holds_labels() && !also_unpacked) found[*name.form()][name.part()].push_back(file);
  }
  if (found.empty()) return {};
  auto& [form, parts] = *found.begin();
  if (auto whole = parts.extract(DataPart::whole)) parts.try_emplace(DataPart::train, std::move(whole.mapped()));
  Sources sources;
  for (const auto& [part, paths] : parts) {
    if (paths.size() > 1 && form != DataForm::cifar) {
      fail("expected one file for each part of the data, got {} and {}: name one", paths[0].string(),
           paths[1].string());
    }
    sources.emplace(part, form == DataForm::cifar ? DataSource{form, paths} : source_of_file(paths[0]));
  }
  return sources;
}

Sources sources_in_folder(const fs::path& folder, Index depth);

// Folders named as parts. One that holds pictures itself is a class: of trains, say.
Sources sources_in_parts(const std::vector<fs::path>& folders, Index depth) {
  Sources sources;
  for (const fs::path& folder : folders) {
    const DataPart part = NameWords(folder).part();
    if (part == DataPart::whole || holds_pictures(folder)) continue;
    const Sources inside = sources_in_folder(folder, depth + 1);
    if (inside.size() > 1 || !sources.emplace(part, inside.begin()->second).second) {
      fail("{}: expected one folder for each part of the data, got more: name one", folder.string());
    }
  }
  if (sources.size() == 1 && folders.size() > 1) {
    fail("{}: expected classes or labelled parts, got one part among other folders: name that part",
         folders[0].parent_path().string());
  }
  return sources;
}

Sources sources_in_folder(const fs::path& folder, Index depth) {
  std::vector<fs::path> folders, files;
  for (const fs::path& entry : list_folder(folder)) (is_folder(entry) ? folders : files).push_back(entry);
  if (depth > 4) folders.clear();
  Sources sources = sources_in_parts(folders, depth);
  if (!sources.empty()) return sources;
  const auto with_pictures = std::ranges::count_if(folders, holds_pictures);
  if (with_pictures < 2) sources = sources_in_files(files);
  if (!sources.empty()) return sources;
  if (folders.size() == 1 && with_pictures == 0) return sources_in_folder(folders[0], depth + 1);  // as archives unpack
  if (folders.empty()) {
    fail("{}: expected a folder of pictures for each class, or IDX, .npy, CIFAR or CSV files", folder.string());
  }
  return {{DataPart::train, {DataForm::pictures, {folder}}}};
}

}  // namespace

Sources find_data_sources(const fs::path& path) {
  if (std::error_code error; !fs::exists(path, error)) {
    fail("{}: cannot be read: {}", path.string(), error ? error.message() : "No such file or directory");
  }
  return is_folder(path) ? sources_in_folder(path, 0) : Sources{{DataPart::train, source_of_file(path)}};
}

}  // namespace minicnn::detail
