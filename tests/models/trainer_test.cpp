// The Trainer, classifiers and reports.
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/training/losses.hpp>
#include <minicnn/layers/layers.hpp>
#include <minicnn/models/reports.hpp>
#include <support/expect.hpp>
#include <support/scratch_folder.hpp>
#include <support/stripes.hpp>

namespace minicnn {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using testing::numbers_of;
using testing::stripes;

Sequential small_model() {
  manual_seed(3);
  return {Conv2D(1, 4, 3), BatchNorm(4), ReLU(), Flatten(), Dropout(0.2F), Linear(144, 8), BatchNorm(8), Linear(8, 3)};
}

class Training : public testing::InScratchFolder {
 protected:
  TrainOptions options() const {
    return {.epochs = 3,
            .batch_size = 16,
            .learning_rate = 0.02,
            .label_smoothing = 0.05F,
            .clip_norm = 2,
            .augmentation = {.flip = true, .crop = 1},
            .checkpoint = folder / "run.safetensors",
            .log = nullptr};
  }

  const ArrayDataset data = stripes(90);  // 81 to train on: 5 steps an epoch
};

TEST_F(Training, LearnsAndReportsEachEpoch) {
  const Sequential model = small_model();
  TrainOptions logged = options();
  const std::unique_ptr<std::FILE, detail::CloseFile> log(std::fopen((folder / "log").c_str(), "w"));
  logged.log = log.get();
  logged.epochs = 8;
  const History history = Trainer(logged).fit(model, data);
  ASSERT_EQ(history.epochs.size(), 8);
  EXPECT_LT(history.epochs.back().train.loss, history.epochs.front().train.loss / 2);
  EXPECT_EQ(history.validation.labels.size(), 9);
  EXPECT_GT(evaluate(model, stripes(60)).accuracy(), 0.95);
  EXPECT_THAT(testing::bytes_of(folder / "log"), AllOf(HasSubstr("\nepoch 8/8  loss 0."), Not(HasSubstr("\r"))));
  EXPECT_EQ(read_model_file(logged.checkpoint).info, (ModelInfo{{1, 8, 8}, data.classes()}));
}

TEST_F(Training, TakesTheStepsOfALoopByHand) {
  const Sequential fitted{Flatten(), Linear(64, 3)}, by_hand = fitted.clone();
  const auto sgd = [](const auto& weights) { return std::make_unique<SGD>(weights, SgdOptions{.learning_rate = 0.1}); };
  Trainer({.epochs = 4, .batch_size = 90, .optimizer = sgd, .schedule = {}, .validation_share = 0, .log = nullptr})
      .fit(fitted, data);
  Batch all;
  all.load(data, shuffled(90, 0));
  Context context;
  for (int step = 0; step < 4; ++step) {
    by_hand.backward_parameters(cross_entropy(by_hand.forward(all.samples, context), all.labels).gradient, context);
    sgd(by_hand.parameters())->step(context);
  }
  EXPECT_THAT(numbers_of(fitted), ::testing::Pointwise(::testing::FloatNear(1e-6F), numbers_of(by_hand)));
}

TEST_F(Training, ResumesAfterAnyStepWithTheSameBitsAtAnyThreadCount) {
  const Sequential unbroken = small_model();
  const History expected = Trainer(options()).fit(unbroken, data);
  std::filesystem::remove(options().checkpoint);
  TrainOptions broken = options();
  broken.resume = true;
  broken.after_step = [](const StepResult& /*step*/) { return false; };
  for (int step = 1; step < 15; ++step) {
    set_threads(1 + step % 3);
    ASSERT_EQ(Trainer(broken).fit(small_model(), data).ending, History::Ending::interrupted);
  }
  for (int again = 0; again < 2; ++again) {  // the second finds the run complete
    const Sequential resumed = small_model();
    const History history = Trainer(broken).fit(resumed, data);
    EXPECT_EQ(history.ending, History::Ending::finished);
    EXPECT_EQ(numbers_of(resumed), numbers_of(unbroken));
    for (int epoch = 0; epoch < 3; ++epoch)
      EXPECT_EQ(history.epochs.at(epoch).train.loss, expected.epochs[epoch].train.loss);
  }
  set_threads(1);
}

TEST_F(Training, ResumesOnlyTheSameRunAndSparesAnothersCheckpoint) {
  Trainer(options()).fit(small_model(), data);
  const std::string first = testing::bytes_of(options().checkpoint);
  TrainOptions other = options();
  other.resume = true;
  EXPECT_ERROR(Trainer(other).fit(small_model(), stripes(91)), "training data: 81 samples");
  other.seed = 1;
  EXPECT_ERROR(Trainer(other).fit(small_model(), data), "seed: 0 then, 1 now");
  other.resume = false;
  Trainer(other).fit(small_model(), data);
  EXPECT_TRUE(testing::bytes_of(folder / "run.old.safetensors") == first);
}

TEST_F(Training, StopsAtNanAndKeepsTheLastGoodCheckpoint) {
  for (const Index poisoned : {7, 10}) {  // within the second epoch, and at its very end
    const Sequential model = small_model();
    std::vector<float> after_first;
    TrainOptions failing = options();
    failing.after_epoch = [&](const EpochResult& /*epoch*/) { return !(after_first = numbers_of(model)).empty(); };
    failing.after_step = [&](const StepResult& at) {
      if (at.step == poisoned) model.parameter("7.bias").edit()[0] = kNan;
      return true;
    };
    EXPECT_ERROR(Trainer(failing).fit(model, data), poisoned == 7 ? "the loss became NaN" : "7.bias became NaN");
    EXPECT_EQ(numbers_of(load(failing.checkpoint)), after_first);
  }
}

TEST_F(Training, StopsEarlyAndKeepsTheBestEpoch) {
  const ArrayDataset mislabelled = stripes(30, {"middle", "bottom", "top"});  // so that learning makes it worse
  const Sequential model = small_model();
  std::vector<std::vector<float>> weights;
  TrainOptions patient = options();
  patient.epochs = 20;
  patient.patience = 2;
  patient.after_epoch = [&](const EpochResult& /*epoch*/) { return !weights.emplace_back(numbers_of(model)).empty(); };
  const History history = Trainer(patient).fit(model, data, &mislabelled);
  EXPECT_EQ(history.ending, History::Ending::stopped_early);
  EXPECT_EQ(std::ssize(history.epochs), history.best_epoch + 2);
  EXPECT_EQ(numbers_of(model), weights.at(history.best_epoch - 1));
}

// Counts how often each sample is read.
struct Counted : Subset {
  explicit Counted(const Dataset& all) : Subset(Subset::range(all, 0, all.size())), reads(all.size()) {}
  void read(Index sample, View to) const override {
    ++reads[sample];
    Subset::read(sample, to);
  }
  mutable std::vector<int> reads;
};

TEST_F(Training, SeesEachSampleOnceAnEpochAndNeverOneAlone) {
  for (const Index count : {2, 17, 25, 32}) {
    const ArrayDataset few = stripes(count);
    const Counted counted(few);
    const auto check = [&](const EpochResult& epoch) {
      if (epoch.epoch > 1) {
        EXPECT_THAT(counted.reads, ::testing::Each(1));
      }
      std::ranges::fill(counted.reads, 0);
      return true;
    };
    Trainer({.epochs = 2, .batch_size = 16, .validation_share = 0, .log = nullptr, .after_epoch = check})
        .fit(small_model(), counted);
  }
}

TEST_F(Training, RefusesWhatCannotWorkBeforeItStarts) {
  EXPECT_ERROR(Trainer({.epochs = 0}), "epochs of at least 1");
  EXPECT_ERROR(Trainer({.resume = true}), "path of a checkpoint");
  EXPECT_ERROR(Trainer().fit(small_model(), stripes(9, {"a", "b"})), "gives (1, 2)");
  EXPECT_ERROR(Trainer().fit(small_model(), stripes(9, {"a"})), "at least 2 classes");
  EXPECT_ERROR(Trainer({.validation_share = 0, .patience = 1}).fit(small_model(), data), "needs validation");
  const Sequential model = small_model();
  EXPECT_ERROR(Trainer({.checkpoint = folder / "no" / "run"}).fit(model, data), "cannot be written");
  EXPECT_EQ(numbers_of(model), numbers_of(small_model()));
}

TEST(Classifier, GetsANewHeadOnlyForOtherClasses) {
  const ModelFile trained{{Sequential{Flatten(), Linear(64, 5), Linear(5, 3), Softmax()}},
                          {{1, 8, 8}, {"a", "b", "c"}}};
  const auto shares = [&](const ModelFile& adapted, int i) {
    return adapted.model.parameters()[i] == trained.model.parameters()[i];
  };
  const ModelFile reordered = adapt_classifier(trained, stripes(3, {"c", "a", "b"}));
  EXPECT_TRUE(shares(reordered, 2));
  EXPECT_EQ(reordered.info, trained.info);
  EXPECT_TRUE(reordered.model.all<Softmax>().empty());
  EXPECT_FALSE(shares(adapt_classifier(trained, stripes(3, {"x", "y", "z"})), 2));
  const ModelFile fewer = adapt_classifier(trained, stripes(3, {"x", "y"}));
  EXPECT_TRUE(shares(fewer, 0));
  EXPECT_EQ(fewer.model.output_shape({1, 1, 8, 8}), Shape(1, 2));
}

TEST(Evaluation, MatchesClassesByNameAndScoresEach) {
  const ArrayDataset data(Tensor{{1, 0}, {1, 0}, {0, 1}, {1, 0}}, {1, 1, 0, 0}, {"b", "a"});
  const Evaluation result = evaluate(ModelFile{{Identity()}, {{2}, {"a", "b"}}}, data);
  EXPECT_EQ(result.accuracy(), 0.75);
  EXPECT_NEAR(result.loss, std::log(1 + std::exp(1)) - 0.75, 1e-6);
  EXPECT_EQ(classes_csv(result),
            "class,samples,precision,recall,f1\n\"a\",2,0.666667,1.000000,0.800000\n"
            "\"b\",2,1.000000,0.500000,0.666667\n");
  EXPECT_EQ(evaluate(ModelFile{{Identity()}}, ArrayDataset(Tensor{{0, 1}}, {0}, {"1"})).accuracy(), 1);
}

TEST(Reports, KeepClassNamesText) {
  const Evaluation result{{"<script>&", "=1+\"1\"", "-1"}, {0, 1, 2}, {0, 0, 2}};
  EXPECT_THAT(confusion_svg(result), AllOf(HasSubstr(">&#60;script&#62;&#38;</text>"), Not(HasSubstr("<script"))));
  EXPECT_THAT(classes_csv(result), AllOf(HasSubstr("\n\"'=1+\"\"1\"\"\",1,"), HasSubstr("\n\"-1\",1,")));
}

TEST(Reports, CopeWithOneEpochAndNoValidation) {
  History history;
  history.epochs.push_back({1, {0, 1}, {}, 0.001, 2});
  EXPECT_THAT(history_csv(history), ::testing::EndsWith("seconds\n1,0.000000,1.000000,,,0.001,2.000\n"));
  EXPECT_THAT(curves_svg(history), AllOf(HasSubstr("<circle"), Not(HasSubstr("nan")), Not(HasSubstr("inf"))));
}

}  // namespace
}  // namespace minicnn
