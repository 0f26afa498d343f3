#include "job/proto_json.h"

#include <google/protobuf/struct.pb.h>

#include <cmath>
#include <limits>
#include <map>

#include "absl/strings/str_join.h"
#include "base/text.h"

namespace halyard {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

std::string Child(const std::string& path, absl::string_view name) {
  return absl::StrCat(path, path.empty() ? "" : ".", name);
}

absl::Status Expected(const std::string& path, absl::string_view what, const Json& found) {
  return BadInput(path, path.empty() ? "" : ": ", "expected ", what, ", found ", JsonText(found).substr(0, 60));
}

template <typename Owner, typename Item>
std::vector<std::string> Names(const Owner& owner, int count, const Item* (Owner::*item)(int) const) {
  std::vector<std::string> names(count);
  for (int i = 0; i < count; ++i) names[i] = (owner.*item)(i)->name();
  return names;
}

// Adding its keys one by one would search the object for each.
template <typename Value>
Json ObjectOf(const std::map<std::string, Value>& entries) {
  Json object = Json::object();
  for (const auto& [key, value] : entries) object.get_ref<Json::object_t&>().emplace_back(key, value);
  return object;
}

// google.protobuf.Value holds any JSON. Its numbers are doubles; whole ones come back as integers.
void ReadAny(const Json& json, pb::Value& value) {
  if (json.is_null()) value.set_null_value(pb::NULL_VALUE);
  if (json.is_boolean()) value.set_bool_value(json.get<bool>());
  if (json.is_number()) value.set_number_value(json.get<double>());
  if (json.is_string()) value.set_string_value(json.get<std::string>());
  if (json.is_array()) {
    pb::ListValue& list = *value.mutable_list_value();
    for (const Json& item : json) ReadAny(item, *list.add_values());
  }
  if (json.is_object()) {
    auto& fields = *value.mutable_struct_value()->mutable_fields();
    for (const auto& [key, item] : json.items()) ReadAny(item, fields[key]);
  }
}

bool IsWhole(double number) { return number == std::floor(number) && std::abs(number) <= 0x1p53; }

Json WriteAny(const pb::Value& value) {
  if (value.has_bool_value()) return value.bool_value();
  if (value.has_number_value()) return NumberJson(value.number_value());
  if (value.has_string_value()) return value.string_value();
  if (value.has_list_value()) return ToJson(value.list_value());
  return value.has_struct_value() ? ToJson(value.struct_value()) : nullptr;
}

absl::Status CheckNumber(const Json& json, const Field& field, const std::string& path) {
  if (!json.is_number()) return Expected(path, "a number", json);
  const double number = json.get<double>();
  if (field.cpp_type() != Field::CPPTYPE_DOUBLE) {
    if (number != std::floor(number)) return Expected(path, "a whole number", json);
    if (std::abs(number) >= (field.cpp_type() == Field::CPPTYPE_INT32 ? 0x1p31 : 0x1p63)) {
      return Expected(path, "a smaller number", json);
    }
  }
  const proto::Limits& limits = LimitsOf(field);
  const auto outside = [&](absl::string_view relation, double bound) {
    return Expected(path, absl::StrCat(relation, JsonText(NumberJson(bound))), json);
  };
  if (limits.has_min() && number < limits.min()) return outside("at least ", limits.min());
  if (limits.has_max() && number > limits.max()) return outside("at most ", limits.max());
  if (limits.has_above() && number <= limits.above()) return outside("more than ", limits.above());
  if (limits.has_below() && number >= limits.below()) return outside("less than ", limits.below());
  return absl::OkStatus();
}

absl::Status ReadMessage(const Json& json, pb::Message& message, const std::string& path);

// Sets a singular field or appends to a repeated one.
absl::Status ReadValue(const Json& json, pb::Message& message, const Field& field, const std::string& path) {
  using Reflection = pb::Reflection;
  const Reflection& reflection = *message.GetReflection();
  const auto store = [&](auto set, auto add, auto value) {
    (reflection.*(field.is_repeated() ? add : set))(&message, &field, std::move(value));
    return absl::OkStatus();
  };
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      RETURN_IF_ERROR(CheckNumber(json, field, path));
      return store(&Reflection::SetInt32, &Reflection::AddInt32, json.get<int32_t>());
    case Field::CPPTYPE_INT64:
      RETURN_IF_ERROR(CheckNumber(json, field, path));
      return store(&Reflection::SetInt64, &Reflection::AddInt64, json.get<int64_t>());
    case Field::CPPTYPE_DOUBLE:
      RETURN_IF_ERROR(CheckNumber(json, field, path));
      return store(&Reflection::SetDouble, &Reflection::AddDouble, json.get<double>());
    case Field::CPPTYPE_BOOL:
      if (!json.is_boolean()) return Expected(path, "true or false", json);
      return store(&Reflection::SetBool, &Reflection::AddBool, json.get<bool>());
    case Field::CPPTYPE_STRING:
      if (!json.is_string()) return Expected(path, "text in quotes", json);
      return store(&Reflection::SetString, &Reflection::AddString, json.get<std::string>());
    case Field::CPPTYPE_ENUM: {
      const pb::EnumDescriptor& type = *field.enum_type();
      const auto names = Names(type, type.value_count(), &pb::EnumDescriptor::value);
      if (!json.is_string()) return Expected(path, "one of " + absl::StrJoin(names, ", "), json);
      const auto& name = json.get_ref<const std::string&>();
      const pb::EnumValueDescriptor* value = type.FindValueByName(name);
      if (value == nullptr) return BadInput(path, ": unknown value \"", name, "\"; ", SpellingHint(name, names));
      return store(&Reflection::SetEnum, &Reflection::AddEnum, value);
    }
    case Field::CPPTYPE_MESSAGE:
      return ReadMessage(json,
                         *(field.is_repeated() ? reflection.AddMessage(&message, &field)
                                               : reflection.MutableMessage(&message, &field)),
                         path);
    default:
      return Failure(field.full_name(), " has a type with no JSON form");
  }
}

absl::Status ReadField(const Json& json, pb::Message& message, const Field& field, const std::string& path) {
  if (!field.is_repeated()) return ReadValue(json, message, field, path);
  if (field.is_map()) {
    if (!json.is_object()) {
      return Expected(path, LimitsOf(field).numbered() ? "an object, or a list of different names" : "an object", json);
    }
    for (const auto& [key, item] : json.items()) {
      pb::Message& entry = *message.GetReflection()->AddMessage(&message, &field);
      RETURN_IF_ERROR(ReadValue(key, entry, *field.message_type()->map_key(), path));
      RETURN_IF_ERROR(ReadValue(item, entry, *field.message_type()->map_value(), Child(path, key)));
    }
    return absl::OkStatus();
  }
  if (LimitsOf(field).pair()) {
    if (json.is_array() && json.size() != 2) return Expected(path, "one number or [height, width]", json);
    for (int i = 0; i < 2; ++i) RETURN_IF_ERROR(ReadValue(json.is_array() ? json[i] : json, message, field, path));
    return absl::OkStatus();
  }
  if (!json.is_array()) return Expected(path, "a list in [ ]", json);
  for (size_t i = 0; i < json.size(); ++i) {
    const bool named = json[i].is_object() && json[i].contains("name") && json[i]["name"].is_string();
    const std::string step = named ? json[i]["name"].get<std::string>() : absl::StrCat(i);
    RETURN_IF_ERROR(ReadValue(json[i], message, field, Child(path, step)));
  }
  return absl::OkStatus();
}

absl::Status CheckComplete(const pb::Message& message, const std::string& path) {
  const pb::Descriptor& schema = *message.GetDescriptor();
  const pb::Reflection& reflection = *message.GetReflection();
  for (int i = 0; i < schema.field_count(); ++i) {
    const Field* field = schema.field(i);
    const bool given =
        field->is_repeated() ? reflection.FieldSize(message, field) > 0 : reflection.HasField(message, field);
    if (!given && LimitsOf(*field).needed()) return BadInput(Child(path, field->name()), " is missing");
  }
  for (int i = 0; i < schema.oneof_decl_count(); ++i) {
    const pb::OneofDescriptor& choice = *schema.oneof_decl(i);
    if (reflection.HasOneof(message, &choice)) continue;
    return BadInput(path, ": needs one of ",
                    absl::StrJoin(Names(choice, choice.field_count(), &pb::OneofDescriptor::field), ", "));
  }
  return absl::OkStatus();
}

std::string FormsOf(const pb::Descriptor& schema) {
  const Field* shorthand = ShorthandOf(schema);
  if (shorthand == nullptr) return "an object in { }";
  if (shorthand->is_repeated()) return "a list in [ ] or an object in { }";
  return absl::StrCat(IsNumeric(*shorthand) ? "a number" : "text in quotes", " or an object in { }");
}

absl::Status ReadMessage(const Json& json, pb::Message& message, const std::string& path) {
  if (auto* list = dynamic_cast<pb::ListValue*>(&message)) {
    if (!json.is_array()) return Expected(path, "a list in [ ]", json);
    for (const Json& item : json) ReadAny(item, *list->add_values());
    return absl::OkStatus();
  }
  const pb::Descriptor& schema = *message.GetDescriptor();
  if (!json.is_object()) return Expected(path, FormsOf(schema), json);
  if (auto* object = dynamic_cast<pb::Struct*>(&message)) {
    for (const auto& [key, item] : json.items()) ReadAny(item, (*object->mutable_fields())[key]);
    return absl::OkStatus();
  }
  for (const auto& [name, value] : json.items()) {
    if (path.empty() && name == kSchemaKey && value.is_string()) continue;
    const Field* field = schema.FindFieldByName(name);
    if (field == nullptr) {
      return BadInput(Child(path, name), ": unknown field; ",
                      SpellingHint(name, Names(schema, schema.field_count(), &pb::Descriptor::field)));
    }
    if (value.is_null()) continue;
    const pb::OneofDescriptor* choice = field->containing_oneof();
    if (const Field* other = choice ? message.GetReflection()->GetOneofFieldDescriptor(message, choice) : nullptr) {
      return BadInput(path, ": has both ", other->name(), " and ", name, "; give one");
    }
    RETURN_IF_ERROR(ReadField(value, message, *field, Child(path, name)));
  }
  return CheckComplete(message, path);
}

// `index` is -1 for a singular field.
Json WriteValue(const pb::Message& message, const Field& field, int index) {
  using Reflection = pb::Reflection;
  const Reflection& reflection = *message.GetReflection();
  const auto load = [&](auto get, auto get_repeated) {
    return index < 0 ? (reflection.*get)(message, &field) : (reflection.*get_repeated)(message, &field, index);
  };
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      return load(&Reflection::GetInt32, &Reflection::GetRepeatedInt32);
    case Field::CPPTYPE_INT64:
      return load(&Reflection::GetInt64, &Reflection::GetRepeatedInt64);
    case Field::CPPTYPE_DOUBLE:
      return NumberJson(load(&Reflection::GetDouble, &Reflection::GetRepeatedDouble));
    case Field::CPPTYPE_BOOL:
      return load(&Reflection::GetBool, &Reflection::GetRepeatedBool);
    case Field::CPPTYPE_STRING:
      return load(&Reflection::GetString, &Reflection::GetRepeatedString);
    case Field::CPPTYPE_ENUM:
      return load(&Reflection::GetEnum, &Reflection::GetRepeatedEnum)->name();
    default:
      return ToJson(index < 0 ? reflection.GetMessage(message, &field)
                              : reflection.GetRepeatedMessage(message, &field, index));
  }
}

Json WriteField(const pb::Message& message, const Field& field) {
  if (!field.is_repeated()) return WriteValue(message, field, -1);
  Json items = Json::array();
  for (int i = 0; i < message.GetReflection()->FieldSize(message, &field); ++i) {
    items.push_back(WriteValue(message, field, i));
  }
  if (!field.is_map()) return items;
  std::map<std::string, Json> sorted;
  for (const Json& entry : items) sorted[entry["key"]] = entry["value"];
  return ObjectOf(sorted);
}

void ExpandPaths(Json& value, const Field& field, const Path& base) {
  if (field.is_repeated() && value.is_string()) value = Json::array({value});
  // A lone value is a range of itself.
  for (Json& name : value) {
    if (name.is_string()) name = Resolve(base, name.get<std::string>()).string();
  }
}

// A list with a name twice, or with what is no name, is left for ReadField to refuse.
void ExpandNumbered(Json& value) {
  if (!value.is_array()) return;
  std::map<std::string, int> numbers;
  for (const Json& name : value) {
    if (!name.is_string() || !numbers.emplace(name, numbers.size()).second) return;
  }
  value = ObjectOf(numbers);
}

}  // namespace

const proto::Limits& LimitsOf(const Field& field) { return field.options().GetExtension(proto::limits); }

const Field* ShorthandOf(const pb::Descriptor& schema) {
  return schema.FindFieldByName(schema.options().GetExtension(proto::shorthand));
}

Json NumberJson(double number) { return IsWhole(number) ? Json(static_cast<int64_t>(number)) : Json(number); }

bool IsNumeric(const Field& field) {
  return field.cpp_type() == Field::CPPTYPE_DOUBLE || field.cpp_type() == Field::CPPTYPE_INT32 ||
         field.cpp_type() == Field::CPPTYPE_INT64;
}

absl::Status FromJson(const Json& json, pb::Message& message) { return ReadMessage(json, message, ""); }

Json ToJson(const pb::Message& message) {
  if (const auto* list = dynamic_cast<const pb::ListValue*>(&message)) {
    Json items = Json::array();
    for (const pb::Value& item : list->values()) items.push_back(WriteAny(item));
    return items;
  }
  if (const auto* object = dynamic_cast<const pb::Struct*>(&message)) {
    std::map<std::string, Json> sorted;
    for (const auto& [key, item] : object->fields()) sorted[key] = WriteAny(item);
    return ObjectOf(sorted);
  }
  std::vector<const Field*> fields;
  message.GetReflection()->ListFields(message, &fields);
  std::ranges::sort(fields, {}, &Field::index);
  Json json = Json::object();
  for (const Field* field : fields) json[field->name()] = WriteField(message, *field);
  return json;
}

void Expand(Json& json, const pb::Descriptor& schema, const Path& base) {
  if (const Field* field = ShorthandOf(schema)) {
    if (field->is_repeated() ? json.is_array() : IsNumeric(*field) ? json.is_number() : json.is_string())
      json = Json{{field->name(), json}};
  }
  if (!json.is_object()) return;
  for (const auto& [name, value] : json.items()) {
    const Field* field = schema.FindFieldByName(name);
    if (field == nullptr) continue;
    if (LimitsOf(*field).path()) ExpandPaths(value, *field, base);
    if (LimitsOf(*field).numbered()) ExpandNumbered(value);
    if (field->message_type() == nullptr || field->is_map() || field->message_type() == pb::Struct::descriptor())
      continue;
    if (!value.is_array() || !field->is_repeated()) {
      Expand(value, *field->message_type(), base);
    } else {
      for (Json& item : value) Expand(item, *field->message_type(), base);
    }
  }
}

void FillSchemaDefaults(pb::Message& message) {
  const pb::Reflection& reflection = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field& field = *message.GetDescriptor()->field(i);
    if (field.message_type() == pb::Struct::descriptor() || field.message_type() == pb::ListValue::descriptor())
      continue;
    if (field.has_default_value()) {
      ReadValue(WriteValue(message, field, -1), message, field, "").IgnoreError();
    } else if (field.message_type() != nullptr && field.is_repeated()) {
      for (int item = 0; item < reflection.FieldSize(message, &field); ++item) {
        FillSchemaDefaults(*reflection.MutableRepeatedMessage(&message, &field, item));
      }
    } else if (field.message_type() != nullptr && reflection.HasField(message, &field)) {
      FillSchemaDefaults(*reflection.MutableMessage(&message, &field));
    }
  }
}

}  // namespace halyard
