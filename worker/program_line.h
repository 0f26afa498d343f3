// The line between a worker and the program that computes its external model.
#pragma once

#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>
#include <sys/socket.h>

#include <mutex>

#include "base/files.h"

namespace halyard {

// The program finds its end under this number.
inline constexpr char kProgramLineVariable[] = "HALYARD_WORKER_LINE";

// Any thread may send, and one receives.
class ProgramLine {
 public:
  explicit ProgramLine(Descriptor socket) : socket_(std::move(socket)), input_(socket_.get()) {}

  // A broken line shows in Receive.
  void Send(const google::protobuf::MessageLite& message) {
    const std::lock_guard lock(sending_);
    google::protobuf::util::SerializeDelimitedToFileDescriptor(message, socket_.get());
  }

  // False once the line is closed.
  bool Receive(google::protobuf::MessageLite& message) {
    message.Clear();
    return google::protobuf::util::ParseDelimitedFromZeroCopyStream(&message, &input_, nullptr);
  }

  void Close() const { shutdown(socket_.get(), SHUT_RDWR); }

 private:
  const Descriptor socket_;
  std::mutex sending_;
  google::protobuf::io::FileInputStream input_;
};

}  // namespace halyard
