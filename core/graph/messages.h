// Helpers for any generated message. Only files that include Protobuf anyway should include this.
#pragma once

#include <climits>
#include <string>
#include <string_view>

#include "core/graph/confinement.h"
#include "core/graph/limits.h"
#include "core/graph/proto_convert.h"

namespace tenon {

// `name` is the message's, for the error.
template <typename Message>
Message ParseMessage(std::string_view bytes, const char* name) {
  Message message;
  Require(bytes.size() <= INT_MAX &&
              message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
          "the ", bytes.size(), " bytes given are not a serialised ", name);
  return message;
}

template <typename Message>
std::string SerializeMessage(const Message& message) {
  const size_t size = message.ByteSizeLong();
  if (size > INT_MAX) Fail(Code::kResourceExhausted, "a message cannot hold ", size, " bytes");
  std::string bytes(size, '\0');
  message.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(bytes.data()));
  return bytes;
}

// These take any message with a map named `attr`.
template <typename Message>
void RequireOrdinaryAttrs(const Message& message) {
  if (message.attr_size() > kMaxAttrsPerNode) {
    Fail(Code::kResourceExhausted, "it has more than the limit of ", kMaxAttrsPerNode,
         " attributes");
  }
  for (const auto& entry : message.attr()) {
    Require(!IsHiddenAttr(entry.key()), "an attribute's name holds a zero byte");
  }
}

template <typename Message>
void AttrsToProto(const Attrs& attrs, Message& message) {
  for (const auto& [name, value] : attrs.entries()) {
    if (IsHiddenAttr(name)) continue;
    auto& entry = *message.add_attr();
    entry.set_key(name);
    ToProto(value, *entry.mutable_value());
  }
}

template <typename Message>
void SetAttr(Message& message, std::string_view name, const AttrValue& value) {
  for (auto& entry : *message.mutable_attr()) {
    if (entry.key() != name) continue;
    entry.clear_value();
    return ToProto(value, *entry.mutable_value());
  }
  AttrsToProto({{std::string(name), value}}, message);
}

}  // namespace tenon
