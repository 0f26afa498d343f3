#include "host/discovery/broadcast.h"

#include <dlfcn.h>
#include <pmix.h>
#include <poll.h>
#include <unistd.h>

#include <cstring>
#include <map>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/files.h"

namespace halyard {
namespace {

constexpr char kKey[] = "halyard-chief";

template <typename Function>
struct Symbol {
  Symbol(void* library, const char* name) : function(reinterpret_cast<Function*>(dlsym(library, name))), name(name) {}

  template <typename... Arguments>
  absl::Status operator()(Arguments... arguments) const {
    if (function == nullptr) return Failure("libpmix has no ", name);
    const pmix_status_t status = function(arguments...);
    return status == PMIX_SUCCESS ? absl::OkStatus() : Failure(name, " failed with status ", status);
  }

  Function* function;
  const char* name;
};

#define HALYARD_PMIX(name) Symbol<decltype(name)>(library, #name)

using Fields = std::map<std::string, std::string>;

// A request and its reply are each one line of key=value words.
absl::StatusOr<Fields> Exchange(const Descriptor& manager, const std::string& request, double wait_seconds) {
  constexpr size_t kLongestLine = 4096;
  RETURN_IF_ERROR(WriteAll(manager, request + "\n", "PMI_FD"));
  std::string line;
  for (char next = 0; next != '\n'; line += next) {
    pollfd input = {manager.get(), POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&input, 1, wait_seconds * 1000)) <= 0 || read(manager.get(), &next, 1) != 1 ||
        line.size() > kLongestLine) {
      return Failure("no answer to ", request);
    }
  }
  line.pop_back();
  Fields fields;
  for (const absl::string_view word : absl::StrSplit(line, ' ')) {
    fields.insert(std::pair<std::string, std::string>(absl::StrSplit(word, absl::MaxSplits('=', 1))));
  }
  if (fields.contains("rc") && fields["rc"] != "0") return Failure("the answer to ", request, " was ", line);
  return fields;
}

}  // namespace

absl::StatusOr<std::string> BroadcastByPmix(const std::string& word, double wait_seconds) {
  void* library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) return Failure(dlerror(), " (Debian's package is libpmix2)");
  pmix_proc_t peer = {};
  RETURN_IF_ERROR(HALYARD_PMIX(PMIx_Init)(&peer, nullptr, 0));
  // Or mpirun takes this process's exit for a crash.
  const absl::Cleanup finalize = [&] { HALYARD_PMIX(PMIx_Finalize)(nullptr, 0).IgnoreError(); };
  if (!word.empty()) {
    pmix_value_t value = {.type = PMIX_STRING, .data = {.string = const_cast<char*>(word.c_str())}};
    RETURN_IF_ERROR(HALYARD_PMIX(PMIx_Put)(PMIX_GLOBAL, kKey, &value));
  }
  RETURN_IF_ERROR(HALYARD_PMIX(PMIx_Commit)());
  pmix_info_t terms[] = {{.value = {.type = PMIX_BOOL, .data = {.flag = true}}},
                         {.value = {.type = PMIX_INT, .data = {.integer = static_cast<int>(wait_seconds)}}}};
  std::memcpy(terms[0].key, PMIX_COLLECT_DATA, sizeof PMIX_COLLECT_DATA);
  std::memcpy(terms[1].key, PMIX_TIMEOUT, sizeof PMIX_TIMEOUT);
  peer.rank = PMIX_RANK_WILDCARD;
  RETURN_IF_ERROR(HALYARD_PMIX(PMIx_Fence)(&peer, 1, terms, std::size(terms)));
  peer.rank = 0;
  pmix_value_t* value = nullptr;
  RETURN_IF_ERROR(HALYARD_PMIX(PMIx_Get)(&peer, kKey, nullptr, 0, &value));
  const absl::Cleanup release = [&] { std::free(value); };
  if (value->type != PMIX_STRING) return Failure("rank 0 is not Halyard");
  std::string received = value->data.string;
  std::free(value->data.string);
  return received;
}

absl::StatusOr<std::string> BroadcastByPmi(const std::string& word, double wait_seconds) {
  const char* text = std::getenv("PMI_FD");
  int number = -1;
  if (text == nullptr || !absl::SimpleAtoi(text, &number)) return Failure("PMI_FD is not set");
  const Descriptor manager(number);
  const auto ask = [&](const auto&... parts) {
    return Exchange(manager, absl::StrCat("cmd=", parts...), wait_seconds);
  };
  RETURN_IF_ERROR(ask("init pmi_version=1 pmi_subversion=1").status());
  ASSIGN_OR_RETURN(Fields store, ask("get_my_kvsname"));
  const std::string entry = absl::StrCat("kvsname=", store["kvsname"], " key=", kKey);
  if (!word.empty()) RETURN_IF_ERROR(ask("put ", entry, " value=", word).status());
  RETURN_IF_ERROR(ask("barrier_in").status());
  ASSIGN_OR_RETURN(Fields found, ask("get ", entry));
  RETURN_IF_ERROR(ask("finalize").status());
  return found["value"];
}

}  // namespace halyard
