#include "rocesniff/serve/net/tls.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cerrno>
#include <ctime>

#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/log.h"

namespace rocesniff::serve {
namespace {

// The first cause in OpenSSL's queue, which it empties.
std::string take_openssl_reason() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "no reason given";
}

void require_readable(const char* flag, const std::string& path) {
  if (!read_file(path)) throw UsageError(fmt::format("{}: cannot read {}: {}", flag, path, errno_text(errno)));
}

// Not in Nanos: a certificate that is meant never to expire names the year 9999.
std::string certificate_time(const ASN1_TIME* time) {
  std::tm parts{};
  ASN1_TIME_to_tm(time, &parts);
  return fmt::format("{}-{:02}-{:02}T{:02}:{:02}:{:02}Z", parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday,
                     parts.tm_hour, parts.tm_min, parts.tm_sec);
}

void use_certificate(SSL_CTX* context, const std::string& path) {
  require_readable("--tls-cert", path);
  if (SSL_CTX_use_certificate_chain_file(context, path.c_str()) != 1) {
    throw UsageError(fmt::format("--tls-cert: {} holds no usable certificate ({}). Give one in PEM form", path,
                                 take_openssl_reason()));
  }
  const X509* certificate = SSL_CTX_get0_certificate(context);
  if (const ASN1_TIME* end = X509_get0_notAfter(certificate); X509_cmp_current_time(end) < 0) {
    throw UsageError(fmt::format("--tls-cert: {} expired at {}. Renew it", path, certificate_time(end)));
  }
  // No error, since waiting mends it, and a fresh certificate may be ahead of this host's clock.
  if (const ASN1_TIME* start = X509_get0_notBefore(certificate); X509_cmp_current_time(start) > 0) {
    log::warn("--tls-cert: clients will refuse {} until {}", path, certificate_time(start));
  }
}

void use_key(SSL_CTX* context, const TlsFiles& files) {
  require_readable("--tls-key", files.key);
  const std::unique_ptr<BIO, decltype(&BIO_free)> file(BIO_new_file(files.key.c_str(), "r"), BIO_free);
  bool encrypted = false;
  const auto no_passphrase = [](char*, int, int, void* asked) {  // OpenSSL's own would wait at the terminal.
    *static_cast<bool*>(asked) = true;
    return -1;
  };
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      file ? PEM_read_bio_PrivateKey(file.get(), nullptr, no_passphrase, &encrypted) : nullptr, EVP_PKEY_free);
  const bool matches = key && X509_check_private_key(SSL_CTX_get0_certificate(context), key.get()) == 1 &&
                       SSL_CTX_use_PrivateKey(context, key.get()) == 1;
  ERR_clear_error();
  if (encrypted) {
    throw UsageError(fmt::format("--tls-key: {} has a passphrase. Remove it with `openssl pkey`", files.key));
  }
  if (!key) throw UsageError(fmt::format("--tls-key: {} holds no private key. Give one in PEM form", files.key));
  if (!matches) {
    throw UsageError(
        fmt::format("--tls-key: {} is not the key of the first certificate in {}", files.key, files.certificate));
  }
}

void require_client_certificates(SSL_CTX* context, const std::string& path) {
  require_readable("--tls-client-ca", path);
  STACK_OF(X509_NAME)* names = SSL_load_client_CA_file(path.c_str());
  SSL_CTX_set_client_CA_list(context, names);
  if (names == nullptr || SSL_CTX_load_verify_file(context, path.c_str()) != 1) {
    throw UsageError(fmt::format("--tls-client-ca: {} holds no usable certificate ({}). Give one in PEM form", path,
                                 take_openssl_reason()));
  }
  // An intermediate CA can then be trusted without its root, which may sign for many other clients.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
}

}  // namespace

std::shared_ptr<const TlsContext> TlsContext::load(const TlsFiles& files) {
  if (files.certificate.empty() && files.key.empty() && files.client_ca.empty()) return nullptr;
  return std::make_shared<const TlsContext>(files);
}

TlsContext::TlsContext(const TlsFiles& files) : context_(SSL_CTX_new(TLS_server_method()), SSL_CTX_free) {
  if (files.certificate.empty() || files.key.empty()) throw UsageError("HTTPS needs both --tls-cert and --tls-key");
  if (!context_) throw Error("cannot start OpenSSL: " + take_openssl_reason());
  SSL_CTX* context = context_.get();
  // The host's OpenSSL policy may ask for more.
  if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION) SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20");
  // No session is resumed, so each connection's certificate is checked anew.
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);

  use_certificate(context, files.certificate);
  use_key(context, files);
  if (!files.client_ca.empty()) require_client_certificates(context, files.client_ca);
}

std::string TlsContext::describe() const {
  return fmt::format("HTTPS: the certificate expires at {}; client certificates are {}",
                     certificate_time(X509_get0_notAfter(SSL_CTX_get0_certificate(handle()))),
                     SSL_CTX_get_verify_mode(handle()) == SSL_VERIFY_NONE ? "not required" : "required");
}

}  // namespace rocesniff::serve
