#pragma once

#include <atomic>
#include <memory>

#include "base/json.h"

namespace httplib {
class Client;
}  // namespace httplib

namespace halyard {

// The REST interface of an MLflow tracking server. Every call has a time limit. A server that is out of reach or in
// trouble is kUnavailable, and a refusal kNotFound, kAlreadyExists or bad input. One thread uses it, except for Cancel.
class MlflowClient {
 public:
  // It reads MLflow's own variables for a token, a user and certificates, and does not connect yet.
  static absl::StatusOr<std::unique_ptr<MlflowClient>> Create(const std::string& uri);

  MlflowClient(const std::string& origin, std::string prefix);
  ~MlflowClient();

  // Without any password.
  const std::string& uri() const { return uri_; }

  // `method` is, say, "runs/create".
  absl::StatusOr<Json> Post(const std::string& method, const Json& fields);
  absl::StatusOr<Json> Get(const std::string& method, const std::string& field, const std::string& value);

  // `path` is within the server's artifact store.
  absl::Status Upload(const std::string& path, const std::string& bytes);
  absl::Status UploadFile(const std::string& path, const Path& file);

  // Fails the call in progress and all to come.
  void Cancel();

 private:
  const std::string uri_;
  const std::string prefix_;
  const std::unique_ptr<httplib::Client> http_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace halyard
