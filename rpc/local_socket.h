// Passes shared segments between the processes of one user on one host. The sockets are abstract, so they leave no
// files, and being able to reach one is the test of whether two processes can share memory.
#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "base/files.h"
#include "proto/shard.pb.h"

namespace halyard {

// Sends a request, with a segment unless that is null, and returns the reply's segment. kNotFound means that the
// process is not on this host or not this user's.
absl::StatusOr<Descriptor> AskLocally(const std::string& incarnation, const proto::LocalRequest& request,
                                      const Descriptor* segment);

bool ListensLocally(const std::string& incarnation);

// Answers requests one at a time, on a thread of its own.
class LocalServer {
 public:
  // Returns the segment to reply with.
  using Handler = std::function<absl::StatusOr<Descriptor>(const proto::LocalRequest&, Descriptor segment)>;

  static absl::StatusOr<std::unique_ptr<LocalServer>> Start(const std::string& incarnation, Handler handler);

  LocalServer(Descriptor listener, Handler handler);
  ~LocalServer();

 private:
  void Serve();

  Descriptor listener_;
  Handler handler_;
  std::jthread thread_;
};

}  // namespace halyard
