// Datasets, batches, and the file formats other than pictures.
#include <minicnn/framework/data/formats.hpp>
#include <minicnn/framework/data/npy.hpp>
#include <minicnn/framework/data/open_data.hpp>
#include <support/expect.hpp>
#include <support/properties.hpp>
#include <support/scratch_folder.hpp>

#include <set>

namespace minicnn {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::Pointwise;

// Each sample as its class's name and its pixels from 0 to 255: "cat 1 2 3 4; dog 5 6 7 8; ".
std::string contents(const Dataset& data) {
  std::string text;
  Tensor sample = uninitialized(data.sample_shape());
  for (Index i = 0; i < data.size(); ++i) {
    data.read(i, sample);
    text += data.classes().at(data.label(i));
    for (const float value : flat(sample)) text += " " + std::to_string(std::lround(value * 255));
    text += "; ";
  }
  return text;
}

TEST(ArrayDataset, ScalesBytesOfAnyCountOnEveryTarget) {
  testing::on_every_target([] {
    for (Index count = 1; count < 40; ++count) {
      xt::xarray<std::uint8_t> bytes = uninitialized<std::uint8_t>({1, count});
      std::iota(bytes.data(), bytes.data() + count, 256 - count);
      Tensor sample = uninitialized({count});
      ArrayDataset(bytes, {0}).read(0, sample);
      for (Index i = 0; i < count; ++i) EXPECT_FLOAT_EQ(sample.data()[i], static_cast<float>(256 - count + i) / 255);
      EXPECT_EQ(sample.data()[count - 1], 1);
    }
  });
}

TEST(ArrayDataset, RefusesLabelsThatDoNotFit) {
  const Tensor samples = counting({2, 3});
  EXPECT_ERROR(ArrayDataset(samples, {0, 1, 2}), "a label for each of 2 samples");
  EXPECT_ERROR(ArrayDataset(samples, {0, -1}), "got -1 to 0");
  EXPECT_ERROR(ArrayDataset(samples, {0, 2}, {"a", "b"}), "from 0 to 1");
  EXPECT_ERROR(ArrayDataset(samples, {0, 1}).label(2), "one of 2 samples");
}

TEST(Split, SharesOutEachClassAndKeepsItsLastSample) {
  Labels labels = uninitialized<std::int64_t>({31});
  for (Index i = 0; i < 31; ++i) labels.data()[i] = i == 30 ? 2 : i % 3 / 2;
  const ArrayDataset data(counting({31, 1}), labels);
  const auto [train, validation] = split_off_validation(data, 0.6, 5);
  const auto groups = samples_by_class(validation);
  EXPECT_THAT((std::array{groups[0].size(), groups[1].size(), groups[2].size()}), ElementsAre(12, 6, 0));
  std::multiset<float> seen;
  for (const Subset* part : {&train, &validation}) {
    Batch batch;
    batch.load(*part, shuffled(part->size(), 1));
    seen.insert(batch.samples.begin(), batch.samples.end());
  }
  EXPECT_THAT(seen, Pointwise(FloatEq(), flat(counting({31}))));
  EXPECT_NE(contents(validation), contents(split_off_validation(data, 0.6, 6).validation));
}

TEST(Subset, MatchesClassesByName) {
  const ArrayDataset data(counting({2, 1}), {0, 1}, {"b", "c"});
  const Subset matched = Subset::with_classes(data, {"c", "a", "b"});
  EXPECT_THAT((std::array{matched.label(0), matched.label(1)}), ElementsAre(2, 0));
  EXPECT_ERROR(Subset::with_classes(data, {"a", "b"}), "expected only the classes a, b, got 'c'");
}

TEST(ChannelStatistics, AreTheMeanAndDeviation) {
  const auto [mean, deviation] = channel_statistics(ArrayDataset(Tensor{{{1, 5}, {3, 3}}, {{5, 1}, {3, 3}}}, {0, 1}));
  EXPECT_THAT(mean, ElementsAre(3, 3));
  EXPECT_THAT(deviation, ElementsAre(2, 1));
}

TEST(Augmentation, GivesEveryFlipAndCropAndNothingElse) {
  const ArrayDataset data(counting({1, 2, 3, 4}), {0});
  std::set<std::vector<float>> expected, seen;
  for (int choice = 0; choice < 18; ++choice) {
    std::vector<float> image;
    for (int i = 0; i < 24; ++i) {
      const int row = i / 4 % 3 + choice % 3 - 1, column = (choice < 9 ? i % 4 : 3 - i % 4) + choice / 3 % 3 - 1;
      const int value = i / 12 * 12 + row * 4 + column + 1;
      image.push_back(row >= 0 && row < 3 && column >= 0 && column < 4 ? static_cast<float>(value) : 0);
    }
    expected.insert(image);
  }
  Batch batch;
  for (int seed = 0; seed < 200; ++seed) {
    batch.load(data, std::array<Index, 1>{0}, {.flip = true, .crop = 1}, seed);
    seen.insert(flat(batch.samples));
  }
  EXPECT_EQ(seen, expected);
  EXPECT_ERROR(batch.load(data, {}, {.crop = 4}), "below their size");
}

class DataFiles : public testing::InScratchFolder {
 protected:
  std::string table(const std::string& text, const Shape& shape = {}) const {
    return contents(*open_data(put("table.csv", text), {.shape = shape}).train);
  }

  const std::string two_images = "\0\0\x08\3\0\0\0\2\0\0\0\2\0\0\0\2\1\2\3\4\5\6\7\xFF"s;
  const std::string two_labels = "\0\0\x08\1\0\0\0\2\x0A\2"s;
  const std::string as_text = "10 1 2 3 4; 2 5 6 7 255; ";
};

TEST_F(DataFiles, IdxComesInPartsPlainOrGzipped) {
  // What Python's gzip.compress makes of two_labels.
  const std::string zipped =
      "\x1F\x8B\x08\x00\x00\x00\x00\x00\x02\x03\x63\x60\xE0\x60\x64"
      "\x60\x60\x60\xE2\x62\x02\x00\xBF\x25\x7D\x81\x0A\x00\x00\x00"s;
  put("train-images-idx3-ubyte", two_images);
  put("train-labels-idx1-ubyte.gz", zipped);
  put("t10k-images.idx3-ubyte", "\0\0\x08\3\0\0\0\1\0\0\0\2\0\0\0\2\4\3\2\1"s);
  put("t10k-labels.idx1-ubyte", "\0\0\x08\1\0\0\0\1\x0A"s);
  put(".DS_Store", "");
  const DataParts parts = open_data(folder);
  EXPECT_EQ(contents(*parts.train), as_text);
  EXPECT_THAT(parts.train->classes(), ElementsAre("2", "10"));
  EXPECT_EQ(parts.train->sample_shape(), Shape(1, 2, 2));
  EXPECT_EQ(contents(*parts.test), "10 4 3 2 1; ");
  EXPECT_EQ(contents(*open_test_data(folder, {.shape = {3, 1, 1}})), "10 3 3 3; ");
  EXPECT_EQ(contents(*open_test_data(folder / "train-images-idx3-ubyte")), as_text);
  for (std::size_t size = 0; size < zipped.size(); ++size)
    EXPECT_ERROR(read_idx(put("cut", zipped.substr(0, size))), "cut: ");
}

TEST_F(DataFiles, IdxIsBigEndianAndChecked) {
  EXPECT_THAT(flat(read_idx(put("a", "\0\0\x0B\1\0\0\0\2\1\2\xFF\xFE"s)).as()), ElementsAre(258, -2));
  EXPECT_ERROR(read_idx(put("a", two_labels + "x")), "got more");
  EXPECT_ERROR(read_idx(put("a", "\0\0\x08\1\xFF\xFF\xFF\xFF"s)), "expected 4294967295 bytes");
  EXPECT_ERROR(read_idx(put("a",
                            "\0\0\x08\2"
                            "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"s)),
               "a: ");
  EXPECT_ERROR(open_data(put("images-idx3-ubyte", two_images)), "expected its labels beside it");
  put("labels-idx1-ubyte", "\0\0\x08\1\0\0\0\1\0"s);
  EXPECT_ERROR(open_data(folder), "labels-idx1-ubyte: expected a label for each of 2 samples, got shape (1");
}

TEST_F(DataFiles, NpyMayBeChannelsLastAndOneHot) {
  Tensor images = filled({2, 5, 1, 3}, 7);
  images(0, 1, 0, 0) = 255;
  save_npy(folder / "x_train.npy", images);
  save_npy(folder / "y_train.npy", Tensor{{0, 1}, {1, 0}});
  put("classes.txt",
      "\xEF\xBB\xBF"
      "cat\r\ndog\r\n");
  const auto data = open_data(folder).train;
  EXPECT_EQ(data->sample_shape(), Shape(3, 5, 1));
  EXPECT_THAT(contents(*data), ::testing::StartsWith("dog 7 255 7 7 7 7 7 7 7 7 7 7 7 7 7; cat"));

  save_npy(folder / "x_test.npy", filled({1, 5, 1, 3}, 0.5F));
  save_npy(folder / "y_test.npy", filled({1}, 0));
  EXPECT_ERROR(open_data(folder), "x_test.npy: expected the scale of the training part");
  save_npy(folder / "x_test.npy", filled({1, 5, 1, 3}, kNan));
  EXPECT_ERROR(open_data(folder), "x_test.npy: sample 0: expected finite numbers");
}

TEST_F(DataFiles, CifarJoinsBatchesAndTakesFineLabels) {
  const std::string pixels(3072, '\x40');
  put("data_batch_1.bin", "\1" + pixels);
  put("data_batch_2.bin", "\0"s + pixels + "\1" + pixels);
  put("test_batch.bin", "\1" + pixels);
  put("batches.meta.txt", "airplane\nautomobile\n\n");
  const DataParts parts = open_data(folder, {.shape = {0, 1, 1}});
  EXPECT_EQ(contents(*parts.train), "automobile 64 64 64; airplane 64 64 64; automobile 64 64 64; ");
  EXPECT_EQ(parts.test->size(), 1);
  EXPECT_THAT(read_cifar({put("100", "\3\x63" + pixels)}).labels, ElementsAre("99"));
  EXPECT_ERROR(read_cifar({put("short", pixels)}), "short: expected CIFAR records");
}

TEST_F(DataFiles, CsvReadsTheSameHoweverItWasSaved) {
  for (const char* const text : {
           "10,1,2,3,4\n2,5,6,7,255",
           "\uFEFF10,1,2,3,4\r\n\r\n2,5,6,7,255\r\n,,,,\r\n",
           "10,1,2,3,4\r2,5,6,7,255\r",
           "sep=;\nlabel;a;b;c;d;\n10,0;1,0;2,0;3,0;4,0;\n2,0;5,0;6,0;7,0;255,0;\n",
           "My data, 2020\n\n\"Label\", \"a\", \"b\", \"c\", \"d\"\n\"10\", 1, 2, 3, 4\n2, 5, 6, 7, \"255\"\n",
           "1.0e+01 1.0e+00  2 3 4\n2 5 6 7 2.55e+02\n",
           "p10\tp2\tp1\tp11\tclass\n3\t2\t1\t4\t10\n7\t6\t5\t255\t2\n",
           "id,p0,p1,p2,p3,kind\n7,1,2,3,4,10\n8,5,6,7,255,2\n",
           "file,label,p0,p1,p2,p3\na.png,10,1,2,3,4\nb.png,2,5,6,7,255\n",
           ",0,1,2,3,label\n0,1,2,3,4,10\n1,5,6,7,255,2\n",
       }) {
    EXPECT_EQ(table(text), as_text) << text;
  }
  EXPECT_EQ(table("0,1,2,3,4\n"), "0 1 2 3 4; ");
  EXPECT_EQ(table("\"a, \"\"b\"\"\",0.2,1\n", {1, 1, 2}), "a, \"b\" 51 255; ");
}

TEST_F(DataFiles, CsvErrorsNameTheLine) {
  EXPECT_ERROR(table("1,2,3,4,5\n\n1,2,3\n"), "table.csv: line 3: expected 5 cells, got 3");
  EXPECT_ERROR(table("1,2,3\n1,2,3,4,5\n"), "line 2: expected 3 cells");
  EXPECT_ERROR(table("1,x,3\n1,2,3,4,5\n"), "line 1: expected a number");
  EXPECT_ERROR(table("1,2,nan,4,5\n"), "line 1: expected a number in column 3, got 'nan'");
  EXPECT_ERROR(table("0.5,2,3,4,5\n"), "as the label, got 0.5");
  EXPECT_ERROR(table("cat,2,3,4,5\nCat,2,3,4,5\n"), "line 2: expected one spelling");
  EXPECT_ERROR(table("cat,2,3,4,5\nTotal,2,3,4,5\n"), "line 2: expected a sample");
  EXPECT_ERROR(table("1,2,3,4\n"), "give the images' size");
  EXPECT_ERROR(table("file,kind,p0,p1,p2,p3\na,1,1,2,3,4\n"), "a column named 'label', got 'file' and 'kind'");
  EXPECT_ERROR(table("label,a\n"), "got none");
  EXPECT_ERROR(table("\xFF\xFE"
                     "1\0,\0"s),
               "UTF-16");
}

TEST_F(DataFiles, AmbiguousOrMissingDataIsRefused) {
  EXPECT_ERROR(open_data(folder / "nothing"), "nothing: cannot be read");
  EXPECT_ERROR(open_data(folder), "expected a folder of pictures for each class, or");
  put("test.csv", "3,2\n");
  EXPECT_ERROR(open_data(folder), "expected a part to train on");
  put("train.csv", "1,2\n2,2\n");
  EXPECT_ERROR(open_data(folder), "test.csv: expected only the classes 1, 2, got '3'");
  put("train_2.csv", "1,2\n");
  EXPECT_ERROR(open_data(folder), "name one");
}

TEST_F(DataFiles, DamagedFilesGiveAnErrorOrData) {
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string bytes = trial % 2 == 0 ? two_images : "id,label,a,b\n1,\"x\",1,2.5\n2,y,3,4\n";
    for (int change = 0; change < 3; ++change)
      bytes[random.below(std::ssize(bytes))] = ",;\"\n \r1\x0E\xFF"[random.below(9)];
    try {
      const RawArray array = trial % 2 == 0 ? read_idx(put("a", bytes)) : read_csv(put("a", bytes)).samples;
      EXPECT_EQ(array.byte_count(), std::ssize(array.bytes));
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace minicnn
