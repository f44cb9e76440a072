#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rocesniff/wire/decode.h"

// Every file here is optional: what is missing reads as empty.
namespace rocesniff::capture::sysfs {

// "/sys", or $SYSFS_PATH, which libibverbs honours too.
std::string root();

std::string text(const std::string& path);
std::optional<std::uint64_t> number(const std::string& path);
bool exists(const std::string& path);
// In name order.
std::vector<std::string> entries(const std::string& folder);

// `device` is the folder of an RDMA device or a netdev. -1 if it is not known.
int numa_node(const std::string& device);
// Soft-RoCE or Soft-iWARP.
bool is_software_device(const std::string& device);
std::string netdev_of(const std::string& device, int port);
std::string netdev_folder(const std::string& device, const std::string& netdev);
std::optional<wire::Mac> mac_of(const std::string& netdev_folder);

}  // namespace rocesniff::capture::sysfs
