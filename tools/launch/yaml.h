#pragma once

#include <string>

#include "base/json.h"

namespace halyard {

// An object as a YAML document in block style. Every string reads back as itself.
std::string YamlText(const Json& object);

}  // namespace halyard
