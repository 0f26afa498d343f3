#include <future>
#include <numeric>

#include "base/hash.h"
#include "base/testing.h"
#include "rpc/folder_transfer.h"
#include "rpc/local_socket.h"
#include "rpc/stream.h"
#include "tensor/memory.h"

namespace halyard {
namespace {

Credential NewCredential() {
  const Path file = ScratchFolder() / "config/credential.pem";
  EXPECT_OK(CreateCredentialFile(file));
  return ReadCredentialFile(file).value();
}

absl::Status Echo(Stream& stream) {
  std::vector<std::byte> room(kPayloadBytes);
  for (proto::Join header; stream.Receive(header).ok();) {
    if (header.shard() < 0) return Failure("no such shard");
    ASSIGN_OR_RETURN(const int64_t size, stream.TakePayload(room));
    RETURN_IF_ERROR(stream.Send(header, std::span(room).first(size)));
  }
  return absl::OkStatus();
}

std::unique_ptr<StreamServer> EchoServer(const Credential& credential) {
  return StreamServer::Start({"localhost", 0}, credential, {{kLinkMethod, Echo}}).value();
}

absl::Status Exchange(int port, const Credential& credential, int shard = 1) {
  const auto stream = Stream::Dial({"localhost", port}, credential, kLinkMethod);
  proto::Join header;
  header.set_shard(shard);
  stream->Send(header).IgnoreError();
  return stream->Receive(header);
}

TEST(Stream, CarriesHeadersAndPayloadsWhateverProxyIsSet) {
  setenv("https_proxy", "http://127.0.0.1:1", 1);
  const Credential credential = NewCredential();
  const auto server = EchoServer(credential);
  const auto stream = Stream::Dial({"localhost", server->port()}, credential, kLinkMethod);
  for (const size_t count : {0L, 1L, kPayloadBytes / 4}) {
    std::vector<int> sent(count), received(count);
    std::iota(sent.begin(), sent.end(), 7);
    proto::Join header;
    header.set_topology(absl::StrCat(count));
    ASSERT_OK(stream->Send(header, std::as_bytes(std::span(sent))));
    header.Clear();
    ASSERT_OK(stream->Receive(header));
    EXPECT_EQ(header.topology(), absl::StrCat(count));
    EXPECT_EQ(stream->TakePayload(std::as_writable_bytes(std::span(received))).value(), count * 4);
    EXPECT_EQ(received, sent);
  }
}

TEST(Stream, GivesAPayloadInRunsOfWholeLinesHoweverItArrives) {
  std::vector<std::byte> sent((1 << 20) + 5);
  for (size_t i = 0; i < sent.size(); ++i) sent[i] = static_cast<std::byte>(i % 251);
  for (const Credential& credential : {Credential(), NewCredential()}) {
    const auto server = EchoServer(credential);
    const auto stream = Stream::Dial({"localhost", server->port()}, credential, kLinkMethod);
    proto::Join header;
    header.set_shard(1);
    ASSERT_OK(stream->Send(header, sent));
    ASSERT_OK(stream->Receive(header));
    std::vector<std::byte> received;
    const auto take = [&](std::span<const std::byte> run) {
      EXPECT_EQ(received.size() % 64, 0);
      received.append_range(run);
    };
    EXPECT_FALSE(stream->TakeRuns(sent.size() - 1, take).ok());
    ASSERT_OK(stream->TakeRuns(sent.size(), take));
    EXPECT_TRUE(received == sent);
  }
}

TEST(Stream, AdmitsOnlyTheSameCredential) {
  const Credential credential = NewCredential();
  const auto server = EchoServer(credential);
  EXPECT_OK(Exchange(server->port(), credential));
  const int64_t failed_before = FailedHandshakes();
  const absl::Status stranger = Exchange(server->port(), NewCredential());
  EXPECT_TRUE(absl::IsUnauthenticated(stranger)) << stranger;
  EXPECT_GT(FailedHandshakes(), failed_before);
  EXPECT_FALSE(Exchange(server->port(), Credential()).ok());
}

TEST(Stream, TellsAHandlersErrorFromALostPeer) {
  auto server = EchoServer({});
  const int port = server->port();
  EXPECT_EQ(Exchange(port, {}, -1), Failure("no such shard"));
  server.reset();
  EXPECT_TRUE(absl::IsUnavailable(Exchange(port, {})));
}

TEST(Stream, ASendToAPeerThatReadsNothingEndsWithTheStream) {
  const auto flood = [](Stream& stream) {
    absl::Status sent;
    while (sent.ok()) {
      const auto payload = std::make_shared<std::vector<std::byte>>(kPayloadBytes);
      sent = stream.Lend(proto::Join(), *payload, payload);
    }
    return sent;
  };
  std::promise<absl::Status> served;
  const auto serve = [&](Stream& stream) {
    served.set_value(flood(stream));
    return absl::OkStatus();
  };
  const auto server = StreamServer::Start({"localhost", 0}, {}, {{kLinkMethod, serve}}).value();
  const auto stream = Stream::Dial({"localhost", server->port()}, {}, kLinkMethod);
  std::future<absl::Status> dialled = std::async(std::launch::async, [&] { return flood(*stream); });
  ASSERT_EQ(dialled.wait_for(std::chrono::milliseconds(300)), std::future_status::timeout);
  stream->Cancel();
  EXPECT_TRUE(absl::IsUnavailable(dialled.get()));
  EXPECT_TRUE(absl::IsUnavailable(served.get_future().get()));
}

TEST(StreamServer, ABusyPortIsBadInput) {
  const auto server = EchoServer({});
  EXPECT_REFUSED(StreamServer::Start({"localhost", server->port()}, {}, {}), "Address already in use");
}

TEST(Stream, RefusesAFrameOverTheLimit) {
  const auto server = EchoServer({});
  const auto stream = Stream::Dial({"localhost", server->port()}, {}, kLinkMethod);
  proto::Join header;
  stream->Send(header, std::vector<std::byte>(5 * kPayloadBytes)).IgnoreError();
  EXPECT_FALSE(stream->Receive(header).ok());
  EXPECT_OK(Exchange(server->port(), {}));
}

TEST(Credential, IsPrivateWhenMadeAndAfterACarelessCopy) {
  const Path file = NewCredential().file;
  const auto is_private = [&] { return std::filesystem::status(file).permissions() == std::filesystem::perms{0600}; };
  EXPECT_TRUE(is_private());
  std::filesystem::permissions(file, std::filesystem::perms{0644});
  ASSERT_OK(ReadCredentialFile(file));
  EXPECT_TRUE(is_private());
}

TEST(Credential, AnotherKindOfFileIsRefused) {
  EXPECT_REFUSED(ReadCredentialFile(WriteTestFile(ScratchFolder() / "key", "secret")), "not a Halyard credential");
}

TEST(FolderTransfer, KeepsWithinItsFolderOnBothEnds) {
  const Path folder = ScratchFolder();
  ASSERT_OK(MakeFolders(folder / "inner"));
  for (const auto& [path, target] : {std::pair<std::string, std::string>{"../escaped", ""},
                                     {folder / "escaped", ""},
                                     {"link", ".."},
                                     {"link", folder}}) {
    proto::FileParts parts;
    parts.add_parts()->set_path(path);
    if (!target.empty()) parts.mutable_parts(0)->set_link_target(target);
    EXPECT_FALSE(WriteParts(folder / "inner", parts, Durability::kProcessCrash).ok());
  }
  EXPECT_FALSE(Exists(folder / "escaped"));
  std::filesystem::create_symlink(folder, folder / "inner/outward");
  EXPECT_REFUSED(FolderReader(folder / "inner").Next(), "outward leads outside");
}

TEST(LocalSocket, PassesSegmentsBothWays) {
  const std::string name = UniqueId();
  const Segment segment = Segment::Create(kPageBytes).value();
  proto::LocalRequest request;
  request.set_dataset_fingerprint("x");
  EXPECT_TRUE(absl::IsNotFound(AskLocally(name, request, nullptr).status()));
  const auto server = LocalServer::Start(name, [](const auto&, Descriptor given) -> absl::StatusOr<Descriptor> {
                        if (!given.valid()) return Failure("nothing given");
                        return given;
                      }).value();
  segment.memory().data<int>()[0] = 42;
  EXPECT_EQ(Mapping::View(AskLocally(name, request, &segment.descriptor()).value(), 0, 4).value().data<int>()[0], 42);
  EXPECT_EQ(AskLocally(name, request, nullptr).status(), Failure("nothing given"));
}

}  // namespace
}  // namespace halyard
