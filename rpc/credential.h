#pragma once

#include <string>

#include "base/files.h"

namespace halyard {

// A private key with its self-signed certificate. Every role of a cluster holds the same one, and accepts only peers
// that prove that they hold it too.
struct Credential {
  // The name in every certificate; hosts' own names play no part.
  static constexpr char kSubject[] = "halyard";

  // Both are empty under --insecure.
  std::string key_pem;
  std::string certificate_pem;
  // Where it was read from.
  Path file;

  bool insecure() const { return key_pem.empty(); }
};

// $HALYARD_CREDENTIAL, or halyard/credential.pem in the user's config folder.
Path DefaultCredentialFile();

// Does nothing if the file exists, even if another process is creating it at the same moment.
absl::Status CreateCredentialFile(const Path& file);

// A copy that other users can read is made private first.
absl::StatusOr<Credential> ReadCredentialFile(const Path& file);

}  // namespace halyard
