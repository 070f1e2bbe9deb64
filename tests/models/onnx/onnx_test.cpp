#include <minicnn/framework/data/npy.hpp>
#include <minicnn/framework/testing/reference.hpp>
#include <minicnn/minicnn.hpp>
#include <minicnn/models/onnx/detail/graph.hpp>
#include <minicnn/models/onnx/onnx.hpp>

#include "support/expect.hpp"
#include "support/scratch_folder.hpp"
#include "support/stored_layers.hpp"

namespace minicnn::testing {
namespace {

namespace fs = std::filesystem;
using namespace detail::onnx;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatEq;

class Onnx : public InScratchFolder {
 protected:
  // A node whose name is that of its output.
  void node(const std::string& name, const std::string& op, std::vector<std::string> inputs,
            std::map<std::string, Attribute> attributes = {}) {
    graph.nodes.push_back({op, name, std::move(inputs), {name}, std::move(attributes)});
  }
  void floats(const std::string& name, const Tensor& values) {
    graph.initializers[name] = std::make_shared<RawArray>(RawArray::of(values));
  }
  void integers(const std::string& name, const Labels& values) {
    graph.initializers[name] = std::make_shared<RawArray>(RawArray::of_integers(values));
  }
  // From the input "x" to the last node.
  Sequential imported(const Integers& sizes, const Shape& sample = {}) {
    graph.inputs = {{"x", sizes}};
    graph.outputs = {{graph.nodes.back().name, {}}};
    write_graph(graph, folder / "m.onnx");
    return import_onnx(folder / "m.onnx", sample).model;
  }

  Graph graph{17, {}, {}, {}, {}, {}};
};

std::vector<std::string> types_of(const Layer& model) {
  std::vector<std::string> types;
  for (const NamedLayer& child : model.children()) types.push_back(child.layer->config().type);
  return types;
}

TEST_F(Onnx, PyTorchExportsAtBatch1RunAtBatch3) {
  for (const std::string name : {"dynamo", "legacy", "free_opset11"}) {
    const ModelFile file = import_onnx(test_file("exported/" + name + ".onnx"));
    const Tensor y = file.model(load_npy(test_file("exported/x.npy")));
    EXPECT_LT(relative_error(y, load_npy(test_file("exported/y.npy"))), 1e-5) << name;
    EXPECT_EQ(file.info.input, name == "free_opset11" ? Shape() : Shape(2, 9, 9));
    std::vector<std::string> types = types_of(file.model);
    EXPECT_EQ(std::erase(types, "BatchNorm"), name == "free_opset11" ? 1U : 0U);
    EXPECT_THAT(types, ElementsAre("Conv2D", "ReLU", "MaxPool2D", "Parallel", "Conv2D", "AdaptiveAvgPool2D", "Flatten",
                                   "Linear"));
    EXPECT_EQ(file.model.all<Hardswish>().size(), 1U);
  }
}

TEST_F(Onnx, AnImportedModelTrains) {
  const fs::path from = test_file("exported/dynamo.onnx"), to = folder / "tuned.onnx";
  const Tensor images = load_npy(test_file("exported/x.npy"));
  const Labels labels = {0, 1, 2};
  // [tune]
  const ModelFile file = import_onnx(from);
  Adam optimizer(file.model.parameters(), {.learning_rate = 0.01});
  Context context;
  for (int step = 0; step < 100; ++step) {
    const Loss loss = cross_entropy(file.model.forward(images, context), labels);
    file.model.backward_parameters(loss.gradient, context);
    optimizer.step(context);
  }
  export_onnx(file.model, to, file.info);
  // [end]
  EXPECT_LT(cross_entropy(import_onnx(to).model(images), labels).value, 0.1F);
}

TEST_F(Onnx, SideFilesMustBeWholeAndInTheFolder) {
  const std::string name = "dynamo.onnx.data";
  const std::string data = bytes_of(test_file("exported/" + name));
  fs::create_directory(folder / "in");
  const auto import_with = [&](const std::string& location) {  // as long as `name`
    std::string model = bytes_of(test_file("exported/dynamo.onnx"));
    for (auto at = model.find(name); at != std::string::npos; at = model.find(name, at + 1))
      model.replace(at, name.size(), location);
    import_onnx(put("in/m.onnx", model));
  };
  EXPECT_ERROR(import_with(name), "side file 'dynamo.onnx.data': cannot be read");
  put("in/" + name, data.substr(0, data.size() - 4));
  EXPECT_ERROR(import_with(name), "truncated");
  fs::create_symlink(put("outside1.data", data), folder / "in/link_to_out.data");
  EXPECT_ERROR(import_with("../outside1.data"), "leaves it");
  EXPECT_ERROR(import_with("/no/such/a.data1"), "leaves it");
  EXPECT_ERROR(import_with("link_to_out.data"), "leaves it");
}

TEST_F(Onnx, EveryLayerSurvivesARoundTrip) {
  const Sequential model = exportable_layers();
  const ModelInfo info{kStoredSample, {"a", "b", "c", "d"}};
  export_onnx(model, folder / "m.onnx", info);
  const ModelFile file = import_onnx(folder / "m.onnx");
  const Tensor x = Random(1).normal(kStoredSample.with_batch(3));
  EXPECT_LT(relative_error(file.model(x), model(x)), 1e-5);
  EXPECT_EQ(file.info, info);
  EXPECT_EQ(file.model.at(1).config(), model.at(1).config());
  EXPECT_EQ(file.model.at(4).config(), model.at(4).config());
  EXPECT_EQ(read_graph(folder / "m.onnx").inputs.at(0).sizes, (Integers{Port::kFree, 9, 8, 3}));
}

TEST_F(Onnx, CeilModeIsExportedAsPadding) {
  for (Index trial = 0; trial < 48; ++trial) {
    const Window window{
        .kernel = 2 + trial % 2, .stride = 2 + trial / 2 % 2, .padding = trial / 4 % 2, .ceil_mode = true};
    const Tensor x = Random(1).normal({2, 1, 4 + trial / 8 % 2, 6});
    const AnyLayer pool = trial < 16 ? AnyLayer(MaxPool2D(window)) : AvgPool2D(window, trial < 32);
    export_onnx(*pool, folder / "m.onnx", {Shape(x.shape()).without_batch()});
    EXPECT_FALSE(read_graph(folder / "m.onnx").nodes.back().attributes.contains("ceil_mode"));
    EXPECT_LT(relative_error(import_onnx(folder / "m.onnx").model(x), (*pool)(x)), 1e-6) << pool->describe();
  }
}

TEST_F(Onnx, ExportListsLayersWithoutAnOnnxForm) {
  const Sequential model{PoolUnpool2D(2, ReLU()), ReLU(), Sliding2D({.kernel = 1}, Linear(1, 1))};
  EXPECT_ERROR(export_onnx(model, folder / "m.onnx", {{1, 4, 4}}), "layer 0 (PoolUnpool2D");
  EXPECT_ERROR(export_onnx(model, folder / "m.onnx", {{1, 4, 4}}), "layer 2 (Sliding2D");
  EXPECT_ERROR(export_onnx(MaxPool2D(2), folder / "m.onnx", {}), "the shape of one input sample");
  EXPECT_FALSE(fs::exists(folder / "m.onnx"));
}

TEST_F(Onnx, AnAverageLeavesPaddingOutByDefault) {
  node("pool", "AveragePool", {"x"}, {{"kernel_shape", Integers{3, 3}}, {"pads", Integers{1, 1, 1, 1}}});
  EXPECT_THAT(flat(imported({1, 1, 2, 2})(counting({1, 1, 2, 2}))),
              ::testing::AllOf(::testing::SizeIs(4), Each(FloatEq(2.5F))));
}

TEST_F(Onnx, OlderConversionsBecomePlainLayers) {
  graph.opset = 7;
  floats("w", filled({2, 1, 1, 1}, 2));
  floats("b", counting({2, 1, 1}));
  floats("m", counting({2, 2, 2, 1}));
  floats("c", counting({1, 1}));
  integers("row", {1, 8});
  integers("column", {8, 1});
  node("planes", "Transpose", {"x"}, {{"perm", Integers{0, 3, 1, 2}}});
  node("padded", "Pad", {"planes"}, {{"pads", Integers{0, 0, 0, 0, 0, 0, 1, 0}}});
  node("conv", "Conv", {"padded", "w"});
  node("biased", "Add", {"conv", "b"});
  node("flat", "Reshape", {"biased", "row"});
  node("matrix", "Reshape", {"m", "column"});
  node("product", "MatMul", {"flat", "matrix"});
  node("y", "Add", {"product", "c"});
  const Sequential model = imported({1, 1, 2, 1});
  EXPECT_THAT(types_of(model), ElementsAre("Permute", "Conv2D", "Flatten", "Linear"));
  EXPECT_THAT(flat(model(counting({1, 1, 2, 1}))), ElementsAre(1 + 3 + 10 + 3 + 4 + 20 + 36 + 14 + 16));
}

TEST_F(Onnx, TangledBranchesComeOutRight) {
  floats("two", filled({}, 2));
  node("a", "Mul", {"x", "two"});
  node("b", "Add", {"a", "two"});  // must not move into a, which others read
  node("c", "Mul", {"b", "x"});
  node("d", "Sub", {"c", "a"});
  node("y", "Concat", {"d", "b", "a", "x"}, {{"axis", Index{-1}}});
  EXPECT_THAT(flat(imported({1, 1, 1})(filled({1, 1, 1}, 3))), ElementsAre(18, 8, 6, 3));
}

TEST_F(Onnx, ArithmeticOnConstantsIsDoneWhileImporting) {
  integers("squares", {1, 4, 9});
  floats("half", filled({1, 1}, 0.5F));
  node("cast", "Cast", {"squares"}, {{"to", Index{1}}});
  node("roots", "Sqrt", {"cast"});
  node("factors", "Mul", {"roots", "half"});
  node("y", "Mul", {"x", "factors"});
  EXPECT_THAT(flat(imported({1, 3})(counting({1, 3}))), ElementsAre(0.5, 2, 4.5));
}

TEST_F(Onnx, DenseBlocksRepeatNoLayer) {
  std::vector<std::string> features = {"x"};
  for (Index i = 1; i <= 30; ++i) {
    const std::string n = std::to_string(i);
    floats(n, filled({i, 1}, 1));
    node("all" + n, "Concat", features, {{"axis", Index{1}}});
    node("new" + n, "MatMul", {"all" + n, n});
    features.push_back("new" + n);
  }
  const Sequential model = imported({1, 1});
  EXPECT_EQ(model.all<Linear>().size(), 30U);
  EXPECT_THAT(flat(model(filled({1, 1}, 1))), ElementsAre(0x1p29F));
}

TEST_F(Onnx, OneErrorNamesEveryBadNode) {
  floats("w", filled({2, 1, 1, 1}, 1));
  floats("b", filled({3}, 1));
  node("stem", "Conv", {"x", "w", "b"});
  node("odd", "LRN", {"stem"});
  node("act", "Relu", {"odd"}, {{"gain", 2.0F}});
  node("up", "Resize", {"act"}, {{"mode", "cubic"}});
  for (const char* line :
       {"node 'stem' (Conv): expected a bias of shape (2), got (3)", "node 'odd' (LRN): the operator is not",
        "node 'act' (Relu): the attribute 'gain'", "node 'up' (Resize): mode = cubic"}) {
    EXPECT_ERROR(imported({1, 1, 2, 2}), line);
  }
}

TEST_F(Onnx, AFreeSizeIsNeverGuessed) {
  integers("last", {-1});
  node("sizes", "Shape", {"x"});
  node("size", "Gather", {"sizes", "last"});
  node("divisor", "Cast", {"size"}, {{"to", Index{1}}});
  node("y", "Div", {"x", "divisor"});
  EXPECT_ERROR(imported({Port::kFree, Port::kFree}), "give the input's shape");
  EXPECT_THAT(flat(imported({Port::kFree, Port::kFree}, {2})(counting({1, 2}))), ElementsAre(0.5, 1));
  integers("last", {0});
  EXPECT_ERROR(imported({Port::kFree, 2}), "the size of the batch");
}

TEST_F(Onnx, AGivenShapeReplacesTheFiles) {
  graph.opset = 9;
  node("y", "Slice", {"x"}, {{"starts", Integers{0}}, {"ends", Integers{2}}, {"axes", Integers{1}}});
  EXPECT_THAT(flat(imported({1, 3}, {5})(counting({1, 5}))), ElementsAre(1, 2));
}

TEST_F(Onnx, ASmallFileCannotAskForMuchMemory) {
  integers("huge", {1 << 19, 1 << 19});
  node("w", "ConstantOfShape", {"huge"});
  node("y", "MatMul", {"x", "w"});
  EXPECT_ERROR(imported({1, 1 << 19}), "in proportion to the file");
}

TEST_F(Onnx, ANodeWithoutInputsCannotRemakeATensor) {
  node("x", "Constant", {}, {{"value_float", 1.0F}});
  node("y", "Relu", {"x"});
  EXPECT_ERROR(imported({1, 2}), "'x' is made twice");
}

TEST_F(Onnx, DamageGivesAnErrorOrAModel) {
  EXPECT_ERROR(import_onnx(put("m.onnx", "")), "expected an ONNX model");
  const std::string whole = bytes_of(test_file("exported/free_opset11.onnx"));
  Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    EXPECT_THROW(import_onnx(put("m.onnx", whole.substr(0, random.below(std::ssize(whole))))), Error);
    std::string changed = whole;
    changed[random.below(std::ssize(whole))] = static_cast<char>(random.below(trial % 2 == 0 ? 8 : 256));
    try {
      import_onnx(put("m.onnx", changed));
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::StartsWith(folder / "m.onnx"));
    }
  }
}

// A length-delimited protobuf field. Appending fields to a message merges them into it.
std::string field(int number, const std::string& payload) {
  std::string bytes(1, static_cast<char>(number << 3 | 2));
  std::size_t size = payload.size();
  for (; size >= 0x80; size >>= 7U) bytes += static_cast<char>(size | 0x80U);
  return bytes + static_cast<char>(size) + payload;
}

// The cases pass weights as further inputs. Here those become initializers, as do the input and the output to be read.
TEST_F(Onnx, OnnxTestCasesAreRightOrRefused) {
  const fs::path data = "/usr/share/libonnx-testdata/data";
  if (!fs::exists(data)) GTEST_SKIP() << "install libonnx-testdata";
  Index right = 0;
  for (const char* suite : {"node", "pytorch-converted", "pytorch-operator", "simple"}) {
    for (const fs::path& each : fs::directory_iterator(data / suite)) {
      const auto initializer = [&](const std::string& file, const std::string& name) {
        return field(7, field(5, bytes_of(each / "test_data_set_0" / file) + field(8, name)));
      };
      std::string bytes = bytes_of(each / "model.onnx");
      Sequential model;
      try {
        const std::vector<Port> inputs = read_graph(each / "model.onnx").inputs;
        for (std::size_t i = 1; i < inputs.size(); ++i)
          bytes += initializer("input_" + std::to_string(i) + ".pb", inputs[i].name);
        model = import_onnx(put("m.onnx", bytes)).model;
        graph = read_graph(put("m.onnx", bytes + initializer("input_0.pb", "<x>") + initializer("output_0.pb", "<y>")));
        graph.initializers.at("<x>")->as();
      } catch (const Error&) {
        continue;
      }
      const Tensor y = model(graph.initializers.at("<x>")->as());
      const Tensor expected = graph.initializers.at("<y>")->as();
      EXPECT_TRUE(y == expected || relative_error(y, expected) < 1e-5) << each;
      ++right;
    }
  }
  EXPECT_GE(right, 230);
}

}  // namespace
}  // namespace minicnn::testing
