// Files: atomic writing, .npy, safetensors and whole models.
#include <minicnn/framework/data/npy.hpp>
#include <minicnn/framework/data/safetensors.hpp>
#include <minicnn/framework/testing/reference.hpp>
#include <minicnn/minicnn.hpp>
#include <minicnn/models/model_file.hpp>

#include "support/expect.hpp"
#include "support/scratch_folder.hpp"
#include "support/stored_layers.hpp"

#include <sys/resource.h>

#include <csignal>

namespace minicnn::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using Files = InScratchFolder;
using Npy = InScratchFolder;
using Safetensors = InScratchFolder;
using ModelFiles = InScratchFolder;

// In a child process whose files cannot grow past 1000 bytes. With the signal's default action, that kills it.
void save_without_room(const fs::path& path, void (*on_signal)(int)) {
  const rlimit size{1000, 1000}, no_core{0, 0};
  setrlimit(RLIMIT_FSIZE, &size);
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(SIGXFSZ, on_signal);
  try {
    save(Linear(100, 100), path);
  } catch (const Error&) {
    std::_Exit(7);
  }
}

TEST_F(Files, AFullDiskOrAKillLeavesTheOldFile) {
  const fs::path path = folder / "m.safetensors";
  const Linear old(2, 2);
  save(old, path);
  EXPECT_EXIT(save_without_room(path, SIG_IGN), ::testing::ExitedWithCode(7), "");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
  EXPECT_EXIT(save_without_room(path, SIG_DFL), ::testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_EQ(flat(load(path).parameter("weight").value()), flat(old.weight().value()));
}

TEST_F(Files, WritingFollowsLinksAndKeepsPermissions) {
  constexpr auto kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(put("real", "old"), kPrivate);
  fs::create_symlink("real", folder / "link");
  write_file(folder / "link", "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(bytes_of(folder / "real"), "new");
  EXPECT_EQ(fs::status(folder / "real").permissions(), kPrivate);
  EXPECT_ERROR(write_file(folder / "absent" / "file", ""), "absent/file: cannot be written");
  EXPECT_ERROR(write_file(folder, ""), "cannot be written");
  EXPECT_ERROR(read_npy(folder), "expected a file");
}

std::string npy_bytes(const std::string& type, const std::string& shape, const std::string& data) {
  const std::string header = "{'descr': '" + type + "', 'fortran_order': False, 'shape': " + shape + ", }\n";
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header + data;
}

TEST_F(Npy, ConvertsOrderAndType) {
  EXPECT_EQ(load_npy(test_file("exported/fortran_big_endian.npy")), counting({2, 3, 4}));
  const auto values = [&](const std::string& type, const std::string& data) {
    return flat(load_npy(put("a.npy", npy_bytes(type, "(2,)", data))));
  };
  EXPECT_THAT(values("|u1", "\xFF\1"), ElementsAre(255, 1));
  EXPECT_EQ(read_npy(folder / "a.npy").type, ElementType::uint8);
  EXPECT_THAT(values("|i1", "\xFF\1"), ElementsAre(-1, 1));
  EXPECT_ERROR(load_npy<std::uint8_t>(folder / "a.npy"), "from 0 to 255, got -1");
  EXPECT_THAT(values("|b1", {"\0\1", 2}), ElementsAre(0, 1));
  EXPECT_THAT(values(">i2", "\xFF\xFE\1\1"), ElementsAre(-2, 257));
  EXPECT_THAT(values("<f2", {"\1\0\0\xFC", 4}), ElementsAre(0x1p-24F, -kInfinity));
  EXPECT_THAT(values("<f2", "\xFF\x7B\1\xBC"), ElementsAre(65504, -1 - 0x1p-10F));
  EXPECT_ERROR(values("<f8", std::string(16, '\x7E')), "that float32 can hold");
}

TEST_F(Npy, WritesWhatNumPyWrites) {
  const Tensor x = load_npy(test_file("exported/x.npy"));
  save_npy(folder / "x.npy", x);
  EXPECT_EQ(bytes_of(folder / "x.npy"), bytes_of(test_file("exported/x.npy")));
  for (const Shape& shape : {Shape{}, Shape{3}, Shape{0, 2}}) {
    save_npy(folder / "x.npy", counting(shape));
    EXPECT_EQ(load_npy(folder / "x.npy"), counting(shape));
  }
}

TEST_F(Npy, RefusesDamage) {
  EXPECT_ERROR(read_npy(put("a.npy", npy_bytes("<f4", "(2,)", "1234"))), "a.npy: the file is truncated");
  EXPECT_ERROR(read_npy(put("a.npy", npy_bytes("<f4", "(1,)", "12345"))), "expected 4 bytes");
  EXPECT_ERROR(read_npy(put("a.npy", npy_bytes("<f8", "(999999, 999999)", ""))), "truncated");
  EXPECT_ERROR(read_npy(put("a.npy", npy_bytes("<f4", "(4294967296, 4294967296)", ""))), "at most 2^40");
  EXPECT_ERROR(read_npy(put("a.npy", npy_bytes("<c8", "(1,)", "12345678"))), "got '<c8'");
  EXPECT_ERROR(read_npy(put("a.npy", "")), "expected a .npy file");
}

TEST_F(Safetensors, StoresColumnMajorArraysInRowOrder) {
  const xt::xarray<float, xt::layout_type::column_major> columns = {{1, 2, 3}, {4, 5, 6}};
  write_safetensors(folder / "a", {{{"w", RawArray::of(columns)}}});
  const std::array<float, 6> rows = {1, 2, 3, 4, 5, 6};
  EXPECT_TRUE(bytes_of(folder / "a").ends_with({reinterpret_cast<const char*>(rows.data()), sizeof(rows)}));
}

TEST_F(Safetensors, RefusesInconsistentHeaders) {
  const auto read = [&](const std::string& header, std::size_t bytes) {
    const std::uint64_t length = header.size();
    return read_safetensors(
        put("a", std::string(reinterpret_cast<const char*>(&length), 8) + header + std::string(bytes, 'x')));
  };
  const std::string a = R"({"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]})";
  EXPECT_EQ(read(a + "}", 8).tensors.at("a").shape, Shape{2});
  EXPECT_ERROR(read(a + "}", 7), "truncated");
  EXPECT_ERROR(read(a + "}", 9), "expected a file of");
  EXPECT_ERROR(read(a + R"(,"b":{"dtype":"F32","shape":[2],"data_offsets":[4,12]}})", 12), "overlaps");
  EXPECT_ERROR(read(R"({"a":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}})", 8), "'a': expected offsets");
  EXPECT_ERROR(read(R"({"a":{"dtype":"F32","shape":[2.5],"data_offsets":[0,8]}})", 8), "got 2.5");
  EXPECT_ERROR(read(R"({"a":{"dtype":"U8","shape":[99999999999],"data_offsets":[0,99999999999]}})", 8), "truncated");
  EXPECT_ERROR(read(R"({"a":)" + std::string(100000, '['), 0), "nested at most");
  EXPECT_ERROR(read(R"({"__metadata__":{"a":1}})", 0), "expected the string 'a'");
}

TEST_F(ModelFiles, EveryLayerSurvivesARoundTrip) {
  Sequential model = exportable_layers();
  model.add(Reshape{1, 2, 2}).add(PoolUnpool2D(2, Sliding2D({.kernel = 1}, Linear(1, 1))));
  const ModelInfo info{kStoredSample, {"chat \"noir\"", "猫"}};
  save(model, folder / "a", info, {{{"step", counting({2})}}, {{"note", "text"}}});
  const ModelFile file = read_model_file(folder / "a");
  const Tensor x = Random(1).normal(kStoredSample.with_batch(2));
  EXPECT_EQ(file.model(x), model(x));
  EXPECT_EQ(file.info, info);
  EXPECT_EQ(file.extras.tensors.at("step"), counting({2}));
  EXPECT_EQ(load_weights(model, folder / "a").text.at("note"), "text");
  save(file.model, folder / "b", file.info, file.extras);
  EXPECT_EQ(bytes_of(folder / "b"), bytes_of(folder / "a"));
}

// Never write this file again: it stands for the files that users have saved.
TEST_F(ModelFiles, FormatVersion1Loads) {
  const ModelFile file = read_model_file(test_file("model_v1.safetensors"));
  EXPECT_EQ(file.info, (ModelInfo{{9, 8, 3}, {"a", "b", "c", "d"}}));
  EXPECT_LT(relative_error(file.model(file.extras.tensors.at("x")), file.extras.tensors.at("y")), 1e-5);
}

TEST_F(ModelFiles, KeepsTiesAndFrozenFlags) {
  const Linear twice(2, 2);
  const Sequential model{twice, BatchNorm(2), twice};
  twice.bias().freeze();
  model.parameter("1.running_mean").freeze();
  save(model, folder / "a");
  const Sequential loaded = load(folder / "a");
  EXPECT_EQ(loaded.parameter("0.weight"), loaded.parameter("2.weight"));
  for (const auto& [name, parameter] : model.state()) EXPECT_EQ(loaded.parameter(name).frozen(), parameter.frozen());

  TensorFile file = read_safetensors(folder / "a");
  EXPECT_EQ(file.tensors.at("1.num_batches_tracked").type, ElementType::int64);
  file.tensors.at("2.weight") = RawArray::of(counting({2, 2}));
  write_safetensors(folder / "a", file);
  EXPECT_ERROR(load_weights(model, folder / "a"), "not tied: 2.weight");
  file.tensors.erase("0.weight");
  write_safetensors(folder / "a", file);
  load_weights(model, folder / "a");
  EXPECT_EQ(twice.weight().value(), counting({2, 2}));
}

TEST_F(ModelFiles, KeepsRunningStatistics) {
  const BatchNorm norm(1);
  Context context;
  norm.forward(counting({4, 1}), context);
  context.apply_statistics();
  save(norm, folder / "a");
  EXPECT_NEAR(load(folder / "a")(filled({1, 1}, 1))(0, 0), 0.7262, 1e-4);
}

// As in tests/data/make_exported_files.py.
Sequential pytorch_network(Index classes = 3) {
  Sequential net;
  net.add("conv", Conv2D(2, 4, {.kernel = 3, .bias = false})).add("norm", BatchNorm(4)).add(ReLU());
  net.add(MaxPool2D({.kernel = 2, .ceil_mode = true}));
  net.add("block", Residual(Sequential{Conv2D(4, 4, {.kernel = 3, .padding = 1, .groups = 2}), Hardswish()}));
  net.add("wide", Conv2D(4, 8, 3)).add(GlobalAvgPool2D()).add("fc", Linear(8, classes));
  return net;
}

TEST_F(ModelFiles, LoadsPyTorchWeightsOfEveryType) {
  const Tensor x = load_npy(test_file("exported/x.npy"));
  for (const auto& [type, error] : {std::pair{"f32", 1e-5}, {"f64", 1e-5}, {"f16", 0x1p-10}, {"bf16", 0x1p-7}}) {
    const Sequential net = pytorch_network();
    load_weights(net, test_file(std::string("exported/weights_") + type + ".safetensors"));
    EXPECT_LT(relative_error(net(x), load_npy(test_file("exported/y.npy"))), error) << type;
  }
  EXPECT_ERROR(load(test_file("exported/weights_f32.safetensors")), "call load_weights");
}

TEST_F(ModelFiles, ListsEveryMismatchAndChangesNothing) {
  TensorFile file = read_safetensors(test_file("exported/weights_f32.safetensors"));
  file.tensors["stem.weight"] = file.tensors.extract("wide.weight").mapped();
  write_safetensors(folder / "a", file);
  const Sequential net = pytorch_network(5);
  const Tensor before = net.parameter("conv.weight").value();
  for (const char* line : {"missing: wide.weight (8, 4, 3, 3)", "extra: stem.weight", "misshapen: fc.weight",
                           "misshapen: fc.bias is (3) in the file, (5) in the model"}) {
    EXPECT_ERROR(load_weights(net, folder / "a"), line);
  }
  EXPECT_EQ(net.parameter("conv.weight").value(), before);
  load_weights(net, folder / "a", {.skip = {"fc", "stem", "wide.weight"}});
  EXPECT_EQ(net.parameter("conv.weight").value(), file.tensors.at("conv.weight").as());
}

TEST_F(ModelFiles, ChecksTheArchitectureBeforeBuildingIt) {
  const auto load_with = [&](const char* key, const std::string& from, const std::string& to) {
    save(Sequential{Linear(3, 5), ReLU()}, folder / "a");
    TensorFile file = read_safetensors(folder / "a");
    file.metadata.at(key).replace(file.metadata.at(key).find(from), from.size(), to);
    write_safetensors(folder / "a", file);
    load(folder / "a");
  };
  const char* const key = "minicnn.architecture";
  EXPECT_ERROR(load_with(key, ":3", ":99999999999"), "layer 0 (Linear) has more weights than the file holds");
  EXPECT_ERROR(load_with(key, ":3", ":2"), "misshapen: 0.weight");
  EXPECT_ERROR(load_with(key, ":3", ":\"3\""), "'in_features' has the wrong type");
  EXPECT_ERROR(load_with(key, "ReLU", "Mystery"), "'Mystery' is unknown");
  EXPECT_ERROR(load_with(key, R"("tied":{})", R"("tied":{"0.bias":"0.weight"})"), "cannot be tied");
  EXPECT_ERROR(load_with("minicnn.version", "1", "2"), "expected format version 1, got 2");
  EXPECT_ERROR(register_layer<ReLU6>("ReLU"), "another layer type");
}

TEST_F(ModelFiles, DamageGivesAnErrorOrAModel) {
  const std::string whole = bytes_of(test_file("model_v1.safetensors"));
  Random random(1);
  for (int trial = 0; trial < 100; ++trial) {
    EXPECT_THROW(load(put("a", whole.substr(0, random.below(std::ssize(whole))))), Error);
    std::string changed = whole;
    changed[changed.find_first_of("0123456789:[", random.below(8000))] = "0199-e[,"[random.below(8)];
    try {
      load(put("a", changed));
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::StartsWith(folder / "a"));
    }
  }
}

}  // namespace
}  // namespace minicnn::testing
