#include "absl/strings/substitute.h"
#include "data/testing/fixture.h"
#include "data/testing/writers.h"

namespace halyard {
namespace {

class ImageFolder : public DataTest {
 protected:
  void WriteDot(const std::string& name, uint8_t grey) { Write("pets/" + name, Png(PlainImage({1, 1}, {grey}))); }

  static std::string Job(absl::string_view image = R"("channels": 1)", absl::string_view more = "") {
    return absl::Substitute(R"({"train": {"images": {"folders": "pets"}}, $1 "inputs": [{"image": {$0}}]})", image,
                            more);
  }
};

TEST_F(ImageFolder, FoldersAreClassesAndAllIsInNameOrder) {
  WriteDot("dog/b.PNG", 4);
  WriteDot("dog/a/deep.png", 3);
  WriteDot("10/x.png", 1);
  WriteDot("9/x.jpg", 2);
  for (const char* litter : {"dog/Thumbs.db", "dog/._b.png", "README.txt", ".cache/x.png", "__MACOSX/dog/b.png"}) {
    Write(std::string("pets/") + litter, "no image");
  }
  const LoadedData loaded = Load(Job()).value();
  EXPECT_EQ(RowsOf(loaded.train), (Rows{{1, 1}, {2, 0}, {3, 2}, {4, 2}}));
  EXPECT_THAT(loaded.preparation.class_names(), testing::ElementsAre("9", "10", "dog"));
}

TEST_F(ImageFolder, ManyImagesKeepTheirOrderAndTheirBadRecords) {
  Rows expected;
  for (int i = 100; i < 250; ++i) {
    WriteDot(absl::StrCat("cat/", i, ".png"), i);
    if (i % 50 != 0) expected.push_back({static_cast<float>(i), 0});
  }
  Write("pets/cat/100.png", "");
  Write("pets/cat/150.png", "GIF89a");
  Write("pets/cat/200.png", Png(PlainImage({1, 1}, {9})).substr(0, 50));
  EXPECT_REFUSED(Load(Job()), "cat/100.png: the image is empty");
  EXPECT_REFUSED(Load(Job(R"("channels": 1)", R"("max_bad_records": 2,)")), "cat/200.png: the PNG is damaged");
  EXPECT_EQ(TrainingRows(Job(R"("channels": 1)", R"("max_bad_records": 3,)")), expected);
}

TEST_F(ImageFolder, SizesMustAgreeUnlessOneIsGiven) {
  WriteDot("cat/a.png", 7);
  Write("pets/cat/b.png", Png({{1, 3}, {30, 60, 240}}));
  EXPECT_REFUSED(Load(Job()), "b.png: the image is 1 by 3 pixels, but the first was 1 by 1");
  EXPECT_EQ(TrainingRows(Job(R"("size": 1, "fit": "crop")")), (Rows{{7, 7, 7, 0}, {60, 60, 60, 0}}));
  EXPECT_EQ(TrainingRows(Job(R"("size": 1, "channels": 1)")), (Rows{{7, 0}, {103, 0}}));
}

TEST_F(ImageFolder, MistakesAreNamed) {
  EXPECT_REFUSED(Load(Job()), "pets: No such file");
  Write("pets/notes.txt", "");
  EXPECT_REFUSED(Load(Job()), "pets has no examples");
  WriteDot("cat/a.png", 7);
  Write("pets/cat/b.webp", "RIFF");
  EXPECT_REFUSED(Load(Job()), "b.webp: it is neither a JPEG nor a PNG");
  WriteDot("a-stray.png", 7);
  EXPECT_REFUSED(Load(Job()), "must lie in a folder named for its class");
  std::filesystem::create_directory_symlink(".", folder_ / "pets/0-loop");
  EXPECT_REFUSED(Load(Job()), "does a link lead in a circle");
}

}  // namespace
}  // namespace halyard
