#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tenon {

inline constexpr char kDefaultDevice[] = "/job:localhost/replica:0/task:0/device:CPU:0";

// A full or partial name, such as "/job:worker/device:GPU:1" or "/cpu:0".
struct DeviceName {
  // Nothing if the text is malformed.
  static std::optional<DeviceName> Parse(std::string_view text);
  static DeviceName Cpu(int id) { return {"localhost", 0, 0, "CPU", id}; }

  // Whether `device` has every part that this name gives.
  bool Admits(const DeviceName& device) const;
  std::string ToString() const;

  // Parts that are left open are empty or negative.
  std::string job;
  int replica = -1;
  int task = -1;
  std::string type;
  int id = -1;
};

}  // namespace tenon
