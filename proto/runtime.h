// Included by the generated sources only.
#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/generated_message_reflection.h>

namespace tenon {

// Takes the place of the object by which generated code registers its messages, which aborts if
// they are known already. That happens when a process loads two copies of the library, since the
// loader gives both the same Protobuf. Packaging ensures that they then define the same messages.
struct RegisterMessagesOnce {
  explicit RegisterMessagesOnce(const google::protobuf::internal::DescriptorTable* table) {
    if (google::protobuf::DescriptorPool::internal_generated_pool()->FindFileByName(
            table->filename) != nullptr) {
      table->is_initialized = true;
    } else {
      google::protobuf::internal::AddDescriptorsRunner{table};
    }
  }
};

}  // namespace tenon
