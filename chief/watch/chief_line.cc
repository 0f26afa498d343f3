#include "chief/watch/chief_line.h"

#include <google/protobuf/wrappers.pb.h>

#include <future>

#include "base/machine.h"

namespace halyard {
namespace {

constexpr char kCardFile[] = "chief.json";
constexpr auto kLongestSilence = std::chrono::seconds(5);

absl::Status Send(Stream& stream, const Json& json) {
  google::protobuf::BytesValue text;
  text.set_value(JsonText(json));
  return stream.Send(text);
}

absl::StatusOr<Json> Receive(Stream& stream) {
  google::protobuf::BytesValue text;
  RETURN_IF_ERROR(stream.Receive(text));
  ASSIGN_OR_RETURN(Json json, ParseJson(text.value()));
  if (!json.is_object()) return Failure("received a malformed message");
  return json;
}

}  // namespace

absl::StatusOr<ChiefCard> ChiefCard::Read(const Path& job_folder) {
  if (!Exists(job_folder / kCardFile)) return Lost("no chief is running in ", job_folder.string());
  ASSIGN_OR_RETURN(const Json json, ReadJsonFile(job_folder / kCardFile));
  ASSIGN_OR_RETURN(const Address address, In(kCardFile, Address::Parse(TextIn(json, "address"))));
  return ChiefCard{address, TextIn(json, "host"), TextIn(json, "incarnation"), TextIn(json, "credential")};
}

absl::Status ChiefCard::Write(const Path& job_folder) const {
  return WriteJsonFile(job_folder / kCardFile,
                       {{"address", address.Text()},
                        {"host", host},
                        {"incarnation", incarnation},
                        {"credential", credential_file.string()}},
                       Durability::kProcessCrash);
}

absl::Status ChiefCard::Remove(const Path& job_folder) { return RemoveTree(job_folder / kCardFile); }

absl::StatusOr<Json> AskChief(const ChiefCard& chief, const Json& request) {
  if (chief.address.IsLoopback() && !chief.host.empty() && chief.host != HostName()) {
    return Failure("its chief was started on ", chief.host, ", and can be asked only there");
  }
  Credential credential;
  if (!chief.credential_file.empty()) {
    ASSIGN_OR_RETURN(credential, ReadCredentialFile(chief.credential_file));
  }
  const std::string where = "the chief at " + chief.address.Text();
  std::mutex mutex;
  std::unique_ptr<Stream> stream;
  std::future<absl::StatusOr<Json>> asking = std::async(std::launch::async, [&] {
    std::unique_ptr<Stream> dialled = Stream::Dial(chief.address, credential, kAskMethod);
    {
      const std::lock_guard lock(mutex);
      stream = std::move(dialled);
    }
    Send(*stream, {{"incarnation", chief.incarnation}, {"request", request}}).IgnoreError();
    return Receive(*stream);
  });
  if (asking.wait_for(kLongestSilence) == std::future_status::timeout) {
    // Dialling has a limit of its own.
    do {
      const std::lock_guard lock(mutex);
      if (stream) stream->Cancel();
    } while (asking.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout);
    return absl::DeadlineExceededError(where + " does not answer");
  }
  ASSIGN_OR_RETURN(Json reply, In(where, asking.get()));
  if (reply.contains("refusal")) return BadInput(TextIn(reply, "refusal"));
  return std::move(reply["answer"]);
}

absl::Status AnswerCaller(Stream& stream, const std::string& incarnation,
                          const std::function<absl::StatusOr<Json>(const Json&)>& answer) {
  ASSIGN_OR_RETURN(Json call, Receive(stream));
  if (const std::string meant = TextIn(call, "incarnation"); !meant.empty() && meant != incarnation) {
    return Lost("another chief has that port now");
  }
  const absl::StatusOr<Json> reply = answer(call["request"]);
  return Send(stream, reply.ok() ? Json{{"answer", *reply}} : Json{{"refusal", std::string(reply.status().message())}});
}

}  // namespace halyard
