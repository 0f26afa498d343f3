// Converts between JSON and the messages in proto/. Protobuf's own converter is unfit for files that people write:
// it accepts repeated and misshapen fields, suggests no name, and prints 64-bit numbers as strings.
#pragma once

#include <google/protobuf/message.h>

#include "base/json.h"
#include "proto/options.pb.h"

namespace halyard {

// By this key at its top, a file tells editors where its JSON Schema is. FromJson passes over it.
inline constexpr char kSchemaKey[] = "$schema";

// Enforces names, types and each field's Limits. An error starts with the field's path. Null leaves a field unset.
absl::Status FromJson(const Json& json, google::protobuf::Message& message);

// The fields that are set, in the schema's order.
Json ToJson(const google::protobuf::Message& message);

// Writes shorthands out in full and makes file names absolute. Leaves what does not fit the schema to FromJson.
void Expand(Json& json, const google::protobuf::Descriptor& schema, const Path& base);

const proto::Limits& LimitsOf(const google::protobuf::FieldDescriptor& field);

// The field whose value may stand for the whole message, or null.
const google::protobuf::FieldDescriptor* ShorthandOf(const google::protobuf::Descriptor& schema);

// A whole number is written without a point.
Json NumberJson(double number);

// Whether its values are numbers in JSON.
bool IsNumeric(const google::protobuf::FieldDescriptor& field);

// Sets each unset field that has a default in the schema, in `message` and the messages that it holds.
void FillSchemaDefaults(google::protobuf::Message& message);

}  // namespace halyard
