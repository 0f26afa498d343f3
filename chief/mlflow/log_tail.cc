#include "chief/mlflow/log_tail.h"

#include <fstream>

namespace halyard {

std::vector<LogTail::Record> LogTail::Next(size_t most) {
  std::ifstream stream(file_);
  std::string line;
  const auto read_line = [&] { return std::getline(stream, line) && !stream.eof(); };
  if (lines_ > 0 && !(stream.seekg(offset_) && read_line() && line == last_)) {
    lines_ = offset_ = 0;
    stream.clear();
    stream.seekg(0);
  }
  std::vector<Record> records;
  while (records.size() < most && read_line()) {
    offset_ += lines_ == 0 ? 0 : last_.size() + 1;
    last_ = line;
    records.push_back({++lines_, ParseJson(line).value_or(Json())});
  }
  return records;
}

}  // namespace halyard
