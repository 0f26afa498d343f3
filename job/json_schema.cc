#include "job/json_schema.h"

#include <google/protobuf/struct.pb.h>

#include <map>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "job/proto_json.h"
#include "proto/options.pb.h"

namespace halyard {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

template <typename Descriptor>
std::string CommentOn(const Descriptor& descriptor) {
  pb::SourceLocation location;
  descriptor.GetSourceLocation(&location);
  return absl::StrJoin(absl::StrSplit(location.leading_comments, absl::ByAnyChar(" \n"), absl::SkipEmpty()), " ");
}

Json Described(Json schema, const std::string& description) {
  if (description.empty()) return schema;
  // Draft 7 ignores whatever stands beside a reference.
  if (schema.contains("$ref")) schema = {{"allOf", {schema}}};
  schema["description"] = description;
  return schema;
}

Json Either(const Json& one, const Json& other) { return {{"anyOf", Json::array({one, other})}}; }

Json ListOf(const Json& item) { return {{"type", "array"}, {"items", item}}; }

Json NumberSchema(const Field& field) {
  Json schema = {{"type", field.cpp_type() == Field::CPPTYPE_DOUBLE ? "number" : "integer"}};
  const proto::Limits& limits = LimitsOf(field);
  if (limits.has_min()) schema["minimum"] = NumberJson(limits.min());
  if (limits.has_max()) schema["maximum"] = NumberJson(limits.max());
  if (limits.has_above()) schema["exclusiveMinimum"] = NumberJson(limits.above());
  if (limits.has_below()) schema["exclusiveMaximum"] = NumberJson(limits.below());
  return schema;
}

Json DefaultOf(const Field& field) {
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      return field.default_value_int32();
    case Field::CPPTYPE_INT64:
      return field.default_value_int64();
    case Field::CPPTYPE_DOUBLE:
      return NumberJson(field.default_value_double());
    case Field::CPPTYPE_BOOL:
      return field.default_value_bool();
    case Field::CPPTYPE_ENUM:
      return field.default_value_enum()->name();
    default:
      return field.default_value_string();
  }
}

class SchemaWriter {
 public:
  Json Write(const pb::Descriptor& root) && {
    Json schema = {{kSchemaKey, "http://json-schema.org/draft-07/schema#"}, {"title", "Halyard " + root.name()}};
    schema.update(ObjectSchema(root));
    schema["properties"][kSchemaKey] = {{"type", "string"}};
    schema["definitions"] = definitions_;
    return schema;
  }

 private:
  // Defines each message and enum once, when it is first met. Messages may hold themselves.
  template <typename Descriptor>
  Json Reference(const Descriptor& type) {
    const std::string name(absl::StripPrefix(type.full_name(), type.file()->package() + "."));
    if (definitions_.emplace(name, Json()).second) definitions_[name] = Described(Definition(type), CommentOn(type));
    return {{"$ref", "#/definitions/" + name}};
  }

  static Json Definition(const pb::EnumDescriptor& type) {
    Json schema = {{"enum", Json::array()}};
    std::vector<std::string> comments;
    for (int i = 0; i < type.value_count(); ++i) {
      schema["enum"].push_back(type.value(i)->name());
      comments.push_back(CommentOn(*type.value(i)));
    }
    // No standard has it, but editors show it.
    if (std::ranges::count(comments, "") < std::ssize(comments)) schema["enumDescriptions"] = comments;
    return schema;
  }

  Json Definition(const pb::Descriptor& message) {
    if (message.full_name() == pb::ListValue::descriptor()->full_name()) return {{"type", "array"}};
    if (message.full_name() == pb::Struct::descriptor()->full_name()) return {{"type", "object"}};
    const Field* shorthand = ShorthandOf(message);
    if (shorthand == nullptr) return ObjectSchema(message);
    return Either(shorthand->is_repeated() ? FieldSchema(*shorthand) : ValueSchema(*shorthand), ObjectSchema(message));
  }

  Json ObjectSchema(const pb::Descriptor& message) {
    Json schema = {{"type", "object"}, {"properties", Json::object()}, {"additionalProperties", false}};
    for (int i = 0; i < message.field_count(); ++i) {
      const Field& field = *message.field(i);
      Json property = Described(FieldSchema(field), CommentOn(field));
      if (field.has_default_value()) property["default"] = DefaultOf(field);
      schema["properties"][field.name()] = property;
      if (LimitsOf(field).needed()) schema["required"].push_back(field.name());
    }
    for (int i = 0; i < message.oneof_decl_count(); ++i) {
      Json choices = Json::array();
      for (int j = 0; j < message.oneof_decl(i)->field_count(); ++j) {
        choices.push_back({{"required", {message.oneof_decl(i)->field(j)->name()}}});
      }
      schema["allOf"].push_back({{"oneOf", choices}});
    }
    return schema;
  }

  Json FieldSchema(const Field& field) {
    const proto::Limits& limits = LimitsOf(field);
    if (field.is_map()) {
      const Json map = {{"type", "object"}, {"additionalProperties", ValueSchema(*field.message_type()->map_value())}};
      return limits.numbered() ? Either(map, ListOf({{"type", "string"}})) : map;
    }
    Json value = ValueSchema(field);
    if (!field.is_repeated()) return value;
    Json list = ListOf(value);
    if (limits.needed()) list["minItems"] = 1;
    if (limits.pair()) list.update({{"minItems", 2}, {"maxItems", 2}});
    return limits.pair() || limits.path() ? Either(value, list) : list;
  }

  Json ValueSchema(const Field& field) {
    if (IsNumeric(field)) return NumberSchema(field);
    if (field.message_type() != nullptr) return Reference(*field.message_type());
    if (field.enum_type() != nullptr) return Reference(*field.enum_type());
    return {{"type", field.cpp_type() == Field::CPPTYPE_BOOL ? "boolean" : "string"}};
  }

  std::map<std::string, Json> definitions_;
};

}  // namespace

Json JsonSchemaOf(const pb::Descriptor& message) { return SchemaWriter().Write(message); }

}  // namespace halyard
