#include "chief/report/settings.h"

#include "job/proto_json.h"

namespace halyard {

Json PublicJob(const proto::Job& job) {
  Json json = ToJson(job);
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
