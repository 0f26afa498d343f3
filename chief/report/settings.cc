#include "chief/report/settings.h"

#include "base/remote_name.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

void HideRemoteOptions(Json& json) {
  if (json.is_string()) json = PublicName(json);
  if (!json.is_structured()) return;
  for (Json& part : json) HideRemoteOptions(part);
}

}  // namespace

std::string PublicName(const std::string& name) {
  const size_t end = RemotePrefixLength(name);
  const size_t options = name.find(',');
  const bool has_values = options < end && name.find('=', options) < end;
  return has_values ? name.substr(0, options) + name.substr(end - 1) : name;
}

Json PublicJob(const proto::Job& job) {
  Json json = ToJson(job);
  HideRemoteOptions(json);
  for (const auto& [name, value] : job.command().environment()) json["command"]["environment"][name] = "(hidden)";
  return json;
}

Json MeasurementsIn(const Json& record) {
  Json numbers = Json::object();
  for (const auto& [name, value] : record.items()) {
    if (value.is_number() && name != "step" && name != "seconds" && name != "budget") numbers[name] = value;
  }
  return numbers;
}

}  // namespace halyard
