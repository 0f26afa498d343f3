// Decoding, resizing and augmentation.
#include "data/image.h"

#include <zlib.h>

#include <bit>
#include <map>
#include <numeric>
#include <set>

#include "base/testing.h"
#include "data/augmenter.h"
#include "data/resize.h"
#include "data/testing/writers.h"

namespace halyard {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

std::vector<float> FirstPixel(absl::string_view bytes, int channels) {
  const Image image = DecodeImage(bytes, channels).value();
  EXPECT_EQ(image.values.size(), image.size.pixels() * channels);
  return {image.values.begin(), image.values.begin() + channels};
}

TEST(Decoding, EveryKindOfPixelBecomesGreyOrColour) {
  const Image grey = PlainImage({9, 17}, {124});
  const Image colour = PlainImage({9, 17}, {200, 100, 50});
  for (const std::string& bytes : {Png(grey), Jpeg(grey), Png(PlainImage({9, 17}, {124, 3}))}) {
    EXPECT_THAT(FirstPixel(bytes, 1), ElementsAre(124));
    EXPECT_THAT(FirstPixel(bytes, 3), ElementsAre(124, 124, 124));
  }
  for (const std::string& bytes : {Png(colour), Jpeg(colour), Png(PlainImage({9, 17}, {200, 100, 50, 3})),
                                   Jpeg(PlainImage({9, 17}, {250, 125, 62, 204}))}) {
    EXPECT_THAT(FirstPixel(bytes, 1), ElementsAre(FloatNear(124, 1)));
    EXPECT_THAT(FirstPixel(bytes, 3), Pointwise(FloatNear(2), {200, 100, 50}));
  }
}

TEST(Decoding, AJpegIsDecodedNoLargerThanNeeded) {
  const std::string bytes = Jpeg(PlainImage({100, 203}, {1, 2, 3}));
  EXPECT_EQ(DecodeImage(bytes, 3, {24, 24}).value().size, (ImageSize{25, 51}));
  EXPECT_EQ(DecodeImage(bytes, 3, {51, 24}).value().size, (ImageSize{100, 203}));
}

TEST(Decoding, AnImageThatLacksPixelsIsABadRecord) {
  Image noise = PlainImage({16, 16}, {0, 0, 0});
  for (size_t i = 0; i < noise.values.size(); ++i) noise.values[i] = i * i / 3;
  // Only the bytes that close each format hold no pixel.
  for (const auto& [bytes, closing] : {std::pair{Png(noise), 12}, {Jpeg(noise), 2}}) {
    for (size_t length = 0; length < bytes.size() - closing; ++length) {
      ASSERT_TRUE(absl::IsDataLoss(DecodeImage({bytes.data(), length}, 3).status())) << length;
    }
  }
}

TEST(Decoding, AHugeImageIsRefusedByItsHeader) {
  std::string png = Png(PlainImage({1, 1}, {0}));
  png[17] = png[21] = 1;
  const uint32_t checksum = crc32(0, reinterpret_cast<const Bytef*>(&png[12]), 17);
  png.replace(29, 4, Raw<uint32_t>({std::byteswap(checksum)}));
  EXPECT_THAT(DecodeImage(png, 3).status().message(), testing::HasSubstr("65537 by 65537 pixels"));
  std::string jpeg = Jpeg(PlainImage({1, 1}, {0}));
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xf0\x01\xf0\x01");
  EXPECT_THAT(DecodeImage(jpeg, 3).status().message(), testing::HasSubstr("61441 by 61441 pixels"));
}

TEST(Resizing, InterpolatesWhenItGrowsAndAveragesWhenItShrinks) {
  const auto resized = [](const std::vector<float>& values, ImageSize from, ImageSize to) {
    std::vector<float> out(to.pixels());
    Resize(ImageView<float>{values.data(), from, 1}, to, out.data());
    return out;
  };
  EXPECT_THAT(resized({0, 4}, {1, 2}, {1, 4}), Pointwise(FloatNear(1e-5), {0, 1, 3, 4}));
  EXPECT_THAT(resized({0, 4}, {2, 1}, {4, 1}), Pointwise(FloatNear(1e-5), {0, 1, 3, 4}));
  EXPECT_THAT(resized({0, 7, 14, 28}, {1, 4}, {1, 2}), Pointwise(FloatNear(1e-5), {5, 19}));
  EXPECT_THAT(resized({1, 2, 3, 4, 5, 6}, {2, 3}, {2, 3}), ElementsAre(1, 2, 3, 4, 5, 6));
}

// What becomes of the image 1 2 3 / 4 5 6 under many keys, with how often. It lies between two other inputs.
std::map<std::vector<float>, int> Outcomes(const proto::Augment& spec) {
  const Examples examples = {
      .inputs = {{"a", {1}}, {"image", {2, 3}, ElementType::kFloat32, 4}, {"b", {1}, ElementType::kFloat32, 28}},
      .row_bytes = 32};
  Augmenter augmenter = Augmenter::Create(spec, examples).value();
  const std::string row = Raw<float>({-1, 1, 2, 3, 4, 5, 6, -2});
  std::map<std::vector<float>, int> outcomes;
  for (int key = 0; key < 1800; ++key) {
    std::vector<float> out(8, 99);
    augmenter.Apply(row.data(), key, reinterpret_cast<char*>(out.data()));
    EXPECT_EQ(std::pair(out.front(), out.back()), std::pair(-1.0F, -2.0F));
    ++outcomes[{out.begin() + 1, out.end() - 1}];
  }
  return outcomes;
}

auto Often(const std::vector<float>& image, int times) {
  return testing::Pair(image, testing::AllOf(testing::Gt(0.7 * times), testing::Lt(1.3 * times)));
}

TEST(Augmentation, FlipsHalfOfTheImages) {
  proto::Augment spec;
  spec.set_flip(proto::Augment::horizontal);
  EXPECT_THAT(Outcomes(spec), ElementsAre(Often({1, 2, 3, 4, 5, 6}, 900), Often({3, 2, 1, 6, 5, 4}, 900)));
  spec.set_flip(proto::Augment::vertical);
  EXPECT_THAT(Outcomes(spec), ElementsAre(Often({1, 2, 3, 4, 5, 6}, 900), Often({4, 5, 6, 1, 2, 3}, 900)));
  spec.set_flip(proto::Augment::horizontal_and_vertical);
  EXPECT_EQ(Outcomes(spec).size(), 4);
}

TEST(Augmentation, CropsEveryPlaceOfThePaddedImageAlike) {
  proto::Augment spec;
  spec.set_pad_and_crop(1);
  EXPECT_EQ(Outcomes(spec).size(), 9);
  EXPECT_THAT(Outcomes(spec), testing::IsSupersetOf({Often({0, 0, 0, 0, 1, 2}, 200), Often({5, 6, 0, 0, 0, 0}, 200)}));
  spec.set_flip(proto::Augment::horizontal);
  EXPECT_THAT(Outcomes(spec), testing::Contains(Often({0, 0, 0, 2, 1, 0}, 100)));
}

TEST(Augmentation, ResizesAndKeepsTheSize) {
  proto::Augment spec;
  spec.mutable_resize()->set_min(2);
  spec.mutable_resize()->set_max(2);
  EXPECT_EQ(Outcomes(spec).size(), 3 * 4);
  EXPECT_THAT(Outcomes(spec), testing::Contains(Often({1, 1.25, 1.75, 1.75, 2, 2.5}, 150)));
  spec.mutable_resize()->set_min(0.4);
  spec.mutable_resize()->set_max(0.4);
  EXPECT_EQ(Outcomes(spec).size(), 6);
  for (const auto& [image, times] : Outcomes(spec)) EXPECT_NEAR(std::reduce(image.begin(), image.end()), 3.5, 1e-5);
}

TEST(Augmentation, NeedsOneImage) {
  proto::Augment spec;
  EXPECT_REFUSED(Augmenter::Create(spec, Examples::Of({9})), "needs an input of shape");
  const Examples two = {.inputs = {{"a", {2, 2}}, {"b", {2, 2}}}};
  EXPECT_REFUSED(Augmenter::Create(spec, two), "several images");
  spec.set_input("b");
  EXPECT_OK(Augmenter::Create(spec, two));
  spec.set_pad_and_crop(2);
  EXPECT_REFUSED(Augmenter::Create(spec, two), "could leave nothing");
}

TEST(Augmentation, ListsOfIdsAreNoImage) {
  const Input lists = {"tags", {2, 5}, ElementType::kKey};
  EXPECT_REFUSED(Augmenter::Create({}, {.inputs = {lists}}), "needs an input of shape");
  EXPECT_OK(Augmenter::Create({}, {.inputs = {lists, {"photo", {2, 2}}}}));
}

}  // namespace
}  // namespace halyard
