#pragma once

#include <memory>
#include <string>

struct ssl_ctx_st;

namespace rocesniff::serve {

// Paths of PEM files.
struct TlsFiles {
  std::string certificate;  // The server's own first, then any intermediates.
  std::string key;
  std::string client_ca;  // If given, every client must show a certificate that one of these signed.
};

// A server's certificate and what it asks of clients. Immutable, so any thread may use it.
class TlsContext {
 public:
  // Null if no file is named. Throws UsageError, naming the file and what is wrong with it.
  static std::shared_ptr<const TlsContext> load(const TlsFiles& files);

  explicit TlsContext(const TlsFiles& files);

  ssl_ctx_st* handle() const { return context_.get(); }
  // A line for the log: when the certificate expires, and whether clients need one.
  std::string describe() const;

 private:
  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
};

}  // namespace rocesniff::serve
