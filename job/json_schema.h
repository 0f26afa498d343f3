#pragma once

#include <google/protobuf/descriptor.h>

#include "base/json.h"

namespace halyard {

// A JSON Schema (draft 7) of the files that Expand and FromJson read as this message, for editors to complete and check
// them by. If its descriptors keep their source, comments become descriptions.
Json JsonSchemaOf(const google::protobuf::Descriptor& message);

}  // namespace halyard
