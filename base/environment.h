#pragma once

#include <map>
#include <string>
#include <vector>

namespace halyard {

// Empty if it is not set.
std::string EnvironmentVariable(const char* name);

// This process's variables as NAME=value, for a child. `settings` replace them, and `defaults` only add to them.
std::vector<std::string> EnvironmentWith(std::map<std::string, std::string> settings,
                                         const std::map<std::string, std::string>& defaults = {});

}  // namespace halyard
