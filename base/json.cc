#include "base/json.h"

#include <set>
#include <vector>

namespace halyard {
namespace {

// A first pass, for what the library's own parser would accept in silence or report only by an exception.
class Checker : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool start_object(size_t) override { return Open(); }
  bool start_array(size_t) override { return Open(); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }

  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) status_ = BadInput("\"", name, "\" is given twice in one object");
    return status_.ok();
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    const absl::string_view text = error.what();
    status_ = BadInput("not valid JSON: ", text.substr(text.find("] ") + 2, 300));
    return false;
  }

  const absl::Status& status() const { return status_; }

 private:
  bool Open() {
    keys_.emplace_back();
    if (keys_.size() > kMaxJsonDepth) status_ = BadInput("nested more than ", kMaxJsonDepth, " deep");
    return status_.ok();
  }

  bool Close() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Json> ParseJson(absl::string_view text) {
  // The library would take a NUL for the end of the text.
  if (text.find('\0') != absl::string_view::npos) return BadInput("not UTF-8 text; save it as UTF-8");
  Checker checker;
  Json::sax_parse(text.begin(), text.end(), &checker, Json::input_format_t::json, /*strict=*/true,
                  /*ignore_comments=*/true);
  RETURN_IF_ERROR(checker.status());
  return Json::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/false, /*ignore_comments=*/true);
}

absl::StatusOr<Json> ReadJsonFile(const Path& path, int64_t max_bytes) {
  const absl::StatusOr<std::string> text = ReadFile(path, max_bytes);
  if (!text.ok()) return AsBadInput(text.status());
  return In(path.string(), ParseJson(*text));
}

absl::Status WriteJsonFile(const Path& path, const Json& value, Durability durability) {
  return ReplaceFile(path, JsonText(value, 2) + "\n", durability);
}

const Json& EntryIn(const Json& object, std::string_view name) {
  static const auto* const null = new Json;
  const auto entry = object.find(name);
  return entry != object.end() ? *entry : *null;
}

std::string TextIn(const Json& object, std::string_view name) {
  const Json& entry = EntryIn(object, name);
  return entry.is_string() ? entry.get<std::string>() : "";
}

double NumberIn(const Json& object, std::string_view name, double otherwise) {
  const Json& entry = EntryIn(object, name);
  return entry.is_number() ? entry.get<double>() : otherwise;
}

std::string JsonText(const Json& value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace halyard
