#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/base/error.h"

struct mnl_socket;
struct nlattr;

namespace rocesniff::host {

class NetlinkError : public Error {
 public:
  explicit NetlinkError(int error) : Error("RDMA netlink: " + errno_text(error)), code_(error) {}
  int code() const { return code_; }

 private:
  int code_;
};

// The attributes of a message, or of a nest. They point into the reply, so they last as long as its callback.
// One that is missing or of the wrong size is absent.
class Attributes {
 public:
  explicit Attributes(std::span<const std::uint8_t> payload);

  std::span<const std::uint8_t> bytes(int type) const;
  std::optional<std::uint64_t> number(int type) const;
  std::string_view text(int type) const;
  // The entries of a table: a nest of nests.
  std::vector<Attributes> entries(int table_type) const;

 private:
  std::vector<const nlattr*> attributes_;
};

// A conversation with the kernel's RDMA_NL_NLDEV. Everything throws NetlinkError.
class RdmaNetlink {
 public:
  struct Argument {
    int type;
    std::uint32_t value;
  };
  using Reply = std::function<void(const Attributes&)>;

  RdmaNetlink();

  void dump(int command, std::initializer_list<Argument> arguments, const Reply& reply);
  void call(int command, std::initializer_list<Argument> arguments, const Reply& reply);
  std::map<std::string, std::uint32_t> device_indexes();

 private:
  struct Close {
    void operator()(mnl_socket* socket) const noexcept;
  };

  void exchange(int command, int flags, std::initializer_list<Argument> arguments, const Reply& reply);

  std::unique_ptr<mnl_socket, Close> socket_;
  std::uint32_t sequence_ = 0;
};

}  // namespace rocesniff::host
