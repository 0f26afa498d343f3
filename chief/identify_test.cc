#include "chief/identify.h"

#include "base/testing.h"
#include "rpc/stream.h"

namespace halyard {
namespace {

TEST(Identify, RefusesWhatDoesNotBelong) {
  const proto::Cluster cluster = LocalCluster(1, 2);
  const auto identify = [&](const std::function<void(proto::Hello&)>& change) {
    proto::Hello hello;
    hello.set_protocol_version(kProtocolVersion);
    hello.set_cluster(Fingerprint(cluster));
    hello.set_role("worker");
    hello.set_index(1);
    hello.set_port(1);
    hello.set_cores(1);
    hello.set_memory_bytes(1);
    change(hello);
    return Identify(hello, cluster, "/runs/a");
  };
  EXPECT_EQ(identify([](auto& hello) { hello.set_job("/runs/a"); }).value().Name(), "worker 1");
  EXPECT_REFUSED(identify([](auto& hello) { hello.set_job("/runs/b"); }), "left from the job in /runs/b");
  EXPECT_REFUSED(identify([](auto& hello) { hello.set_protocol_version(kProtocolVersion + 1); }),
                 "run the same Halyard");
  EXPECT_REFUSED(identify([](auto& hello) { hello.set_cluster(Fingerprint(LocalCluster(2, 2))); }), "another cluster");
  EXPECT_REFUSED(identify([](auto& hello) { hello.set_index(2); }), "another cluster");
  EXPECT_REFUSED(identify([](auto& hello) { hello.set_cores(0); }), "malformed");
}

}  // namespace
}  // namespace halyard
