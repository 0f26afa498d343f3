// IDX, .npy and CIFAR-10.
#include "data/testing/fixture.h"
#include "data/testing/writers.h"

namespace halyard {
namespace {

using namespace std::string_literals;

const std::string kImages = "\0\0\x08\x03\0\0\0\x02\0\0\0\x01\0\0\0\x03\x01\x02\x03\x04\x05\xff"s;
const std::string kLabels = "\0\0\x08\x01\0\0\0\x02\x07\x01"s;

class Arrays : public DataTest {
 protected:
  absl::StatusOr<LoadedData> Idx(const std::string& images, const std::string& labels = kLabels) {
    Write("images", images);
    Write("labels", labels);
    return Load(R"({"train": {"idx": {"images": "images", "labels": "labels"}}})");
  }

  absl::StatusOr<LoadedData> Npy(const std::string& features, const std::string& more = "") {
    Write("x.npy", features);
    Write("y.npy", NpyHeader("<i8", "(2,)") + Raw<int64_t>({7, 1}));
    return Load(R"({"train": {"npy": {"features": "x.npy", "labels": "y.npy"}})" + more + "}");
  }

  absl::StatusOr<LoadedData> Cifar(const std::string& bytes) {
    Write("batch.bin", bytes);
    return Load(R"({"train": {"cifar10": {"files": "batch.bin"}}})");
  }
};

TEST_F(Arrays, IdxIsTheSameDataPlainOrGzip) {
  const Dataset plain = Idx(kImages).value().train;
  EXPECT_EQ(plain.examples().inputs[0].shape, (Shape{1, 3}));
  EXPECT_EQ(plain.examples().inputs[0].type, ElementType::kUint8);
  EXPECT_EQ(RowsOf(plain), (Rows{{1, 2, 3, 7}, {4, 5, 255, 1}}));
  EXPECT_EQ(Idx(Gzipped(kImages)).value().train.info().fingerprint(), plain.info().fingerprint());
  EXPECT_NE(Idx(kImages.substr(0, 21) + "x").value().train.info().fingerprint(), plain.info().fingerprint());
}

TEST_F(Arrays, IdxOfWiderTypes) {
  const auto loaded = Idx("\0\0\x0d\x01\0\0\0\x02\x3f\xc0\0\0\xc0\0\0\0"s, "\0\0\x0b\x01\0\0\0\x02\x01\0\xff\xfe"s);
  EXPECT_EQ(RowsOf(loaded.value().train), (Rows{{1.5, 256}, {-2, -2}}));
}

TEST_F(Arrays, EveryTruncationIsRefused) {
  for (const std::string& whole : {kImages, Gzipped(kImages)}) {
    for (size_t length = 0; length < whole.size(); ++length) EXPECT_REFUSED(Idx(whole.substr(0, length)), "images");
  }
  EXPECT_REFUSED(Idx(kImages.substr(0, 20)), "promises 2 examples, but it ends after 1");
  const std::string npy = NpyHeader("|u1", "(2, 2)") + "abcd";
  for (size_t length = 0; length < npy.size(); ++length) EXPECT_REFUSED(Npy(npy.substr(0, length)), "x.npy");
}

TEST_F(Arrays, OtherMistakesInIdxAreNamed) {
  EXPECT_REFUSED(Idx("label,pixel\n"), "not an IDX file");
  EXPECT_REFUSED(Idx(kImages + "x"), "goes on after");
  EXPECT_REFUSED(Idx(kImages, "\0\0\x08\x01\0\0\0\x01\x07"s), "labels has 1");
  EXPECT_REFUSED(Idx("\0\0\x0d\x01\0\0\0\x02\0\0\0\0\x7f\xc0\0\0"s), "example 1: it holds nan");
  EXPECT_REFUSED(Idx("\0\0\x08\x02\x7f\0\0\0\x7f\0\0\0"s), "over the limit of 256.0 MiB");
}

TEST_F(Arrays, NpyOfEveryTypeAndOrder) {
  const Rows expected = {{1, 2, 7}, {3, 0, 1}};
  for (const auto& [dtype, bytes] :
       std::vector<std::pair<std::string, std::string>>{{"|u1", Raw<uint8_t>({1, 2, 3, 0})},
                                                        {"|i1", Raw<int8_t>({1, 2, 3, 0})},
                                                        {"<u2", Raw<uint16_t>({1, 2, 3, 0})},
                                                        {">i2", Raw<int16_t>({0x100, 0x200, 0x300, 0})},
                                                        {"<u4", Raw<uint32_t>({1, 2, 3, 0})},
                                                        {"<i4", Raw<int32_t>({1, 2, 3, 0})},
                                                        {"<u8", Raw<uint64_t>({1, 2, 3, 0})},
                                                        {"<i8", Raw<int64_t>({1, 2, 3, 0})},
                                                        {"<f2", Raw<uint16_t>({0x3c00, 0x4000, 0x4200, 0})},
                                                        {"<f4", Raw<float>({1, 2, 3, 0})},
                                                        {"<f8", Raw<double>({1, 2, 3, 0})}}) {
    EXPECT_EQ(RowsOf(Npy(NpyHeader(dtype, "(2, 2)") + bytes).value().train), expected) << dtype;
  }
  // Element (i, j, k) is 100i + 10j + k.
  const std::string columns_first = Raw<uint8_t>({0, 100, 10, 110, 20, 120, 1, 101, 11, 111, 21, 121});
  EXPECT_EQ(RowsOf(Npy(NpyHeader("|u1", "(2, 3, 2)", true) + columns_first).value().train),
            (Rows{{0, 1, 10, 11, 20, 21, 7}, {100, 101, 110, 111, 120, 121, 1}}));
  EXPECT_EQ(FromFloat16(0x8001), -0x1p-24F);
  EXPECT_EQ(FromFloat16(0x7bff), 65504);
}

TEST_F(Arrays, MistakesInNpyAreNamed) {
  EXPECT_REFUSED(Npy(NpyHeader("|O", "(2,)") + "pickle"), R"(its dtype is "|O", not plain numbers)");
  EXPECT_REFUSED(Npy(NpyHeader("<U3", "(2,)")), "not plain numbers");
  EXPECT_REFUSED(Npy("PK\x03\x04"), ".npz");
  EXPECT_REFUSED(Npy(NpyHeader("<f4", "()") + "1234"), "holds no examples");
  EXPECT_REFUSED(Npy(NpyHeader("<f4", "(2, -1)")), "is malformed");
  EXPECT_REFUSED(Npy(NpyHeader("<f4", "(2, 9223372036854775807, 9)")), "over the limit");
  EXPECT_REFUSED(Npy(NpyHeader("<f4", "(9223372036854775807, 2)", true)), "Fortran order");
  EXPECT_REFUSED(Npy(NpyHeader("<f8", "(2,)") + Raw<double>({1, 1e300})), "example 1: it holds inf");
}

TEST_F(Arrays, AnArrayCanBeStandardizedOrTakenAsIds) {
  const std::string array = NpyHeader("<i4", "(2, 2)") + Raw<int32_t>({1, 10, 3, 10});
  EXPECT_EQ(
      RowsOf(Npy(array, R"(, "inputs": [{"numeric": {"columns": ["features"], "standardize": true}}])").value().train),
      (Rows{{-1, 0, 7}, {1, 0, 1}}));
  EXPECT_EQ(Npy(array, R"(, "inputs": [{"array": {"id_count": 11}}])").value().train.examples().inputs[0].id_count, 11);
  EXPECT_REFUSED(Npy(array, R"(, "inputs": [{"array": {"id_count": 10}}])"),
                 "it holds 10, but only whole numbers from 0 to 9");
}

TEST_F(Arrays, NpyShardsAndFurtherColumnsGoSideBySide) {
  for (const int shard : {1, 2}) {
    for (const char column : {'x', 'y', 'z'}) {
      Write(absl::StrCat(std::string{column}, shard, ".npy"),
            NpyHeader("<i4", "(1,)") + Raw<int32_t>({column * shard}));
    }
  }
  constexpr char kJob[] = R"({
      "train": {"npy": {"features": "x?.npy", "labels": "y?.npy", "columns": [{"name": "z", "files": "z?.npy"}]}},
      "inputs": [{"name": "x", "array": {}}, {"name": "z", "array": {"column": "z"}}]})";
  EXPECT_EQ(TrainingRows(kJob), (Rows{{'x', 'z', 'y'}, {2 * 'x', 2 * 'z', 2 * 'y'}}));
  Write("y3.npy", "");
  EXPECT_REFUSED(Load(kJob), "2 files of features, but 3 of label");
}

TEST_F(Arrays, HeldOutArraysMustHaveTheTrainingShape) {
  Write("v.npy", NpyHeader("|u1", "(2, 2, 1)") + "abcd");
  EXPECT_REFUSED(
      Npy(NpyHeader("|u1", "(2, 1, 2)") + "abcd", R"(, "test": {"npy": {"features": "v.npy", "labels": "y.npy"}})"),
      "it has shape (2, 1), but the input has (1, 2)");
}

TEST_F(Arrays, CifarPlanesBecomePixels) {
  std::string record = "\x09" + std::string(1024, 1) + std::string(1024, 2) + std::string(1024, 3);
  record[1 + 1024 + 33] = 50;
  const Dataset data = Cifar(record + record).value().train;
  EXPECT_EQ(data.examples().inputs[0].shape, (Shape{32, 32, 3}));
  const std::vector<float> second = RowsOf(data).at(1);
  EXPECT_THAT(std::vector(&second[96], &second[102]), testing::ElementsAre(1, 2, 3, 1, 50, 3));
  EXPECT_EQ(second.back(), 9);
  EXPECT_REFUSED(Cifar(record + "\x0a" + record.substr(1)), "record 2 at offset 3073: its label is 10");
  EXPECT_REFUSED(Cifar(record + "\x01"), "record 2 at offset 3073: the file ends inside");
  EXPECT_REFUSED(Cifar("\x80\x02}q"), "a Python pickle");
}

TEST_F(Arrays, AWholeNumberIsOneCategoryWhateverItsType) {
  const auto categories = [&](const std::string& features) {
    return RowsOf(
        Npy(features, R"(, "inputs": [{"categorical": {"columns": ["features"], "vocabulary": ["0", "100000"]}}])")
            .value()
            .train);
  };
  const Rows expected = {{2, 7}, {1, 1}};
  EXPECT_EQ(categories(NpyHeader("<i4", "(2,)") + Raw<int32_t>({100'000, 0})), expected);
  EXPECT_EQ(categories(NpyHeader("<f4", "(2,)") + Raw<float>({100'000, -0.0F})), expected);
  EXPECT_EQ(categories(NpyHeader("<f8", "(2,)") + Raw<double>({100'000, -0.0})), expected);
}

TEST_F(Arrays, NansOfEitherSignAreOneCategory) {
  const auto loaded = Npy(NpyHeader("<f4", "(2,)") + Raw<float>({NAN, -NAN}),
                          R"(, "inputs": [{"categorical": {"columns": ["features"]}}])");
  EXPECT_EQ(RowsOf(loaded.value().train), (Rows{{1, 7}, {1, 1}}));
}

}  // namespace
}  // namespace halyard
