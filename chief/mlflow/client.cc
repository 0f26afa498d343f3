#include "chief/mlflow/client.h"

#include <httplib.h>

#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "base/environment.h"
#include "job/cluster.h"

namespace halyard {
namespace {

constexpr int kConnectSeconds = 3;
constexpr int kSilenceSeconds = 15;
constexpr size_t kLongestMessage = 300;
constexpr char kTracking[] = "/api/2.0/mlflow/";
constexpr char kArtifacts[] = "/api/2.0/mlflow-artifacts/artifacts/";
constexpr char kBytesType[] = "application/octet-stream";

std::string PercentEncoded(const std::string& text) {
  std::string encoded;
  for (const unsigned char c : text) {
    const bool plain = absl::ascii_isalnum(c) || c == '/' || c == '.' || c == '-' || c == '_';
    encoded += plain ? std::string(1, c) : absl::StrFormat("%%%02X", c);
  }
  return encoded;
}

std::string PercentDecoded(const std::string& text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool escape = text[at] == '%' && at + 2 < text.size() && absl::ascii_isxdigit(text[at + 1]) &&
                        absl::ascii_isxdigit(text[at + 2]);
    decoded += escape ? static_cast<char>(std::stoi(text.substr(at + 1, 2), nullptr, 16)) : text[at];
    at += escape ? 2 : 0;
  }
  return decoded;
}

absl::StatusOr<Json> Outcome(const httplib::Result& result) {
  if (!result) {
    switch (result.error()) {
      case httplib::Error::Connection:
      case httplib::Error::ConnectionTimeout:
        return Lost("cannot connect");
      case httplib::Error::SSLServerVerification:
        return Lost("its certificate is not trusted; see MLFLOW_TRACKING_SERVER_CERT_PATH");
      default:
        return Lost("no answer (", httplib::to_string(result.error()), ")");
    }
  }
  Json body = ParseJson(result->body).value_or(Json());
  if (result->status == 200) return body;
  const std::string said = body.contains("message") ? TextIn(body, "message") : result->body;
  const std::string message =
      absl::StrCat("HTTP ", result->status, ": ", said.substr(0, std::min(kLongestMessage, said.find('\n'))));
  const std::string code = TextIn(body, "error_code");
  if (code == "RESOURCE_DOES_NOT_EXIST") return absl::NotFoundError(message);
  if (code == "RESOURCE_ALREADY_EXISTS") return absl::AlreadyExistsError(message);
  return result->status == 400 ? BadInput(message) : Lost(message);
}

absl::Status Cancelled() { return Lost("its time is up"); }

}  // namespace

absl::StatusOr<std::unique_ptr<MlflowClient>> MlflowClient::Create(const std::string& uri) {
  const size_t begin = uri.find("://") + 3;
  const size_t end = std::min(uri.find('/', begin), uri.size());
  std::string authority = uri.substr(begin, end - begin);
  std::string user = EnvironmentVariable("MLFLOW_TRACKING_USERNAME");
  std::string password = EnvironmentVariable("MLFLOW_TRACKING_PASSWORD");
  if (const size_t at = authority.rfind('@'); at != std::string::npos) {
    const size_t colon = std::min(authority.find(':'), at);
    user = PercentDecoded(authority.substr(0, colon));
    password = colon < at ? PercentDecoded(authority.substr(colon + 1, at - colon - 1)) : "";
    authority.erase(0, at + 1);
  }
  std::string prefix = uri.substr(end);
  while (prefix.ends_with('/')) prefix.pop_back();
  const bool has_port = authority.contains(':') && !authority.ends_with(']');
  const auto breaks_path = [](char c) { return !absl::ascii_isgraph(c) || c == '?' || c == '#'; };
  if (!Address::Parse(has_port ? authority : authority + ":80").ok() || std::ranges::any_of(prefix, breaks_path)) {
    return BadInput("the MLflow tracking URI is not of the form http://host[:port][/path]");
  }
  const std::string token = EnvironmentVariable("MLFLOW_TRACKING_TOKEN");
  if (!std::ranges::all_of(token, absl::ascii_isgraph))
    return BadInput("MLFLOW_TRACKING_TOKEN holds a space or a line break");

  auto client = std::make_unique<MlflowClient>(uri.substr(0, begin) + authority, prefix);
  httplib::Client& http = *client->http_;
  if (!user.empty()) {
    http.set_basic_auth(user, password);
  } else if (!token.empty()) {
    http.set_bearer_token_auth(token);
  }
  if (const std::string file = EnvironmentVariable("MLFLOW_TRACKING_SERVER_CERT_PATH"); !file.empty()) {
    http.set_ca_cert_path(file);
  }
  http.enable_server_certificate_verification(
      absl::AsciiStrToLower(EnvironmentVariable("MLFLOW_TRACKING_INSECURE_TLS")) != "true");
  return client;
}

MlflowClient::MlflowClient(const std::string& origin, std::string prefix)
    : uri_(origin + prefix), prefix_(std::move(prefix)), http_(std::make_unique<httplib::Client>(origin)) {
  http_->set_connection_timeout(kConnectSeconds);
  http_->set_read_timeout(kSilenceSeconds);
  http_->set_write_timeout(kSilenceSeconds);
  http_->set_keep_alive(true);
  http_->set_tcp_nodelay(true);
  http_->set_url_encode(false);
}

MlflowClient::~MlflowClient() = default;

absl::StatusOr<Json> MlflowClient::Post(const std::string& method, const Json& fields) {
  if (cancelled_) return Cancelled();
  return Outcome(http_->Post(prefix_ + kTracking + method, JsonText(fields), "application/json"));
}

absl::StatusOr<Json> MlflowClient::Get(const std::string& method, const std::string& field, const std::string& value) {
  if (cancelled_) return Cancelled();
  return Outcome(http_->Get(absl::StrCat(prefix_, kTracking, method, "?", field, "=", PercentEncoded(value))));
}

absl::Status MlflowClient::Upload(const std::string& path, const std::string& bytes) {
  if (cancelled_) return Cancelled();
  return Outcome(http_->Put(prefix_ + kArtifacts + PercentEncoded(path), bytes, kBytesType)).status();
}

absl::Status MlflowClient::UploadFile(const std::string& path, const Path& file) {
  if (cancelled_) return Cancelled();
  std::ifstream stream(file, std::ios::binary);
  std::error_code error;
  const size_t size = std::filesystem::file_size(file, error);
  if (!stream || error) return SystemFailure("cannot read " + file.string());
  std::string piece(1 << 20, '\0');
  const auto provide = [&](size_t /*offset*/, size_t left, httplib::DataSink& sink) {
    stream.read(piece.data(), std::min(left, piece.size()));
    return stream.gcount() > 0 && sink.write(piece.data(), stream.gcount());
  };
  return Outcome(http_->Put(prefix_ + kArtifacts + PercentEncoded(path), size, provide, kBytesType)).status();
}

void MlflowClient::Cancel() {
  cancelled_ = true;
  http_->stop();
}

}  // namespace halyard
