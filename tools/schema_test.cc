#include "base/json.h"
#include "base/testing.h"

namespace halyard {
namespace {

TEST(JobSchema, ThePublishedFileIsCurrent) {
  EXPECT_TRUE(ReadTestFile("job.schema.json") == ReadTestFile("tools/generated.schema.json"))
      << "proto/ has changed; run ./bazelw run //tools:write_schema";
}

TEST(JobSchema, SaysWhatTheProtoSays) {
  const Json schema = ReadJsonFile("tools/generated.schema.json").value();
  const auto at = [&](const std::string& pointer) { return JsonText(schema.at(Json::json_pointer(pointer))); };
  EXPECT_EQ(at("/additionalProperties"), "false");
  EXPECT_EQ(at("/properties/$schema"), R"({"type":"string"})");
  EXPECT_EQ(at("/definitions/ValidationSplit/anyOf/0"),
            R"({"type":"number","exclusiveMinimum":0,"exclusiveMaximum":1})");
  EXPECT_EQ(at("/definitions/ValidationSplit/anyOf/1/required"), R"(["fraction"])");
  EXPECT_EQ(at("/definitions/ValidationSplit.Rows"),
            R"({"enum":["random","last"],"enumDescriptions":["","For data in time order."]})");
  EXPECT_EQ(at("/definitions/ImageInput/properties/channels"),
            R"({"type":"integer","minimum":1,"maximum":3,"description":"1 for grey, 3 for colour.","default":3})");
  EXPECT_EQ(at("/definitions/ImageInput/properties/size/anyOf/1/maxItems"), "2");
  EXPECT_EQ(at("/definitions/Source/allOf/0/oneOf/0"), R"({"required":["idx"]})");
  EXPECT_EQ(at("/definitions/Repeat/properties/layers/items"), R"({"$ref":"#/definitions/Layer"})");
}

}  // namespace
}  // namespace halyard
