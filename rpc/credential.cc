#include "rpc/credential.h"

#include <openssl/ec.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <memory>

#include "base/console.h"

namespace halyard {
namespace {

template <auto kFree>
struct Freer {
  void operator()(auto* pointer) const { kFree(pointer); }
};
using Key = std::unique_ptr<EVP_PKEY, Freer<EVP_PKEY_free>>;
using Certificate = std::unique_ptr<X509, Freer<X509_free>>;
using Buffer = std::unique_ptr<BIO, Freer<BIO_free>>;

std::string TextOf(const Buffer& buffer) {
  char* start = nullptr;
  const size_t length = BIO_get_mem_data(buffer.get(), &start);
  return {start, length};
}

Credential AsPem(const Key& key, const Certificate& certificate) {
  const Buffer key_text(BIO_new(BIO_s_mem()));
  const Buffer certificate_text(BIO_new(BIO_s_mem()));
  PEM_write_bio_PrivateKey(key_text.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  PEM_write_bio_X509(certificate_text.get(), certificate.get());
  return {TextOf(key_text), TextOf(certificate_text)};
}

absl::StatusOr<Credential> Generate() {
  const Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const Certificate certificate(X509_new());
  X509* x = certificate.get();
  X509_NAME* name = X509_get_subject_name(x);
  // Valid at all times: a host with a wrong clock, or a long-lived cluster, must not be locked out.
  const bool made =
      key && X509_set_version(x, X509_VERSION_3) && ASN1_INTEGER_set(X509_get_serialNumber(x), 1) &&
      ASN1_TIME_set_string_X509(X509_getm_notBefore(x), "19700101000000Z") &&
      ASN1_TIME_set_string_X509(X509_getm_notAfter(x), "99991231235959Z") &&
      X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, reinterpret_cast<const unsigned char*>(Credential::kSubject),
                                 -1, -1, 0) &&
      X509_set_issuer_name(x, name) && X509_set_pubkey(x, key.get()) && X509_sign(x, key.get(), EVP_sha256());
  if (!made) return Failure("OpenSSL could not make a key and certificate");
  return AsPem(key, certificate);
}

void MakePrivate(const Path& file) {
  struct stat info{};
  if (stat(file.c_str(), &info) != 0 || !S_ISREG(info.st_mode) || (info.st_mode & (S_IRWXG | S_IRWXO)) == 0) return;
  // A container's mounted secret cannot be changed, and has no other users.
  const bool mended = chmod(file.c_str(), info.st_mode & S_IRWXU) == 0;
  Warn(absl::StrCat("warning: other users could read the credential ", file.string(),
                    mended ? "; it is now private" : "; give it mode 0600"));
}

const char* Setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : nullptr;
}

}  // namespace

Path DefaultCredentialFile() {
  constexpr char kInConfig[] = "halyard/credential.pem";
  if (const char* file = Setting("HALYARD_CREDENTIAL")) return Resolve(CallerFolder(), file);
  if (const char* config = Setting("XDG_CONFIG_HOME")) return Path(config) / kInConfig;
  if (const char* home = Setting("HOME")) return Path(home) / ".config" / kInConfig;
  const passwd* user = getpwuid(getuid());
  return Path(user != nullptr ? user->pw_dir : "/") / ".config" / kInConfig;
}

absl::Status CreateCredentialFile(const Path& file) {
  if (Exists(file)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Credential credential, Generate());
  absl::Status status = MakeFolders(file.parent_path());
  if (status.ok()) status = CreatePrivateFile(file, credential.key_pem + credential.certificate_pem);
  if (status.ok()) return status;
  return BadInput(status.message(), "; give the cluster's credential another place with --credential=FILE");
}

absl::StatusOr<Credential> ReadCredentialFile(const Path& file) {
  const absl::StatusOr<std::string> text = ReadFile(file, 1 << 16);
  if (!text.ok()) return AsBadInput(text.status());
  const auto input = [&] { return Buffer(BIO_new_mem_buf(text->data(), text->size())); };
  char no_password[] = "";
  const Key key(PEM_read_bio_PrivateKey(input().get(), nullptr, nullptr, no_password));
  const Certificate certificate(PEM_read_bio_X509(input().get(), nullptr, nullptr, no_password));
  if (!key || !certificate || X509_check_private_key(certificate.get(), key.get()) != 1) {
    return BadInput(file.string(),
                    " is not a Halyard credential; copy it again from the chief's host, or remove it "
                    "there to have a new one made");
  }
  MakePrivate(file);
  Credential credential = AsPem(key, certificate);
  credential.file = file;
  return credential;
}

}  // namespace halyard
