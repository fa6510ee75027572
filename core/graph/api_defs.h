// What generators of bindings ask about ops, beyond their signatures.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tenon {

namespace proto {
class ApiDef;
}

// The ApiDef of each op: its public names, visibility and documentation. Safe from many threads.
class ApiDefMap {
 public:
  // Takes a serialised OpList.
  explicit ApiDefMap(std::string_view op_list);
  ~ApiDefMap();

  // Merges in the text format of ApiDefs, wholly or not at all. It fails after the first Get.
  void Put(std::string_view text);
  // A serialised ApiDef, whose documentation uses the arguments' new names.
  std::optional<std::string> Get(std::string_view op);

 private:
  using Defs = std::map<std::string, std::unique_ptr<proto::ApiDef>, std::less<>>;

  std::mutex mutex_;
  Defs defs_;
  bool was_read_ = false;
};

// A KernelList with one CPU kernel for each op.
std::string SerializeKernelList(std::span<const std::string_view> ops);

}  // namespace tenon
