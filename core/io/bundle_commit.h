// Giving a bundle its name, and taking it away. At every moment the old bundle or the new one
// opens whole, in TensorFlow too.
#pragma once

#include <map>
#include <span>
#include <string>

#include "proto/checkpoint.pb.h"

namespace tenon {

using BundleEntries = std::map<std::string, proto::BundleEntryProto>;

// Slices of one tensor gather under its name. Any other repeated key is an error.
void AddBundleEntry(BundleEntries& entries, const std::string& key,
                    const proto::BundleEntryProto& entry);

enum class DataFiles : uint8_t { kMove, kKeep };

// `data_paths` are complete, flushed files, in order of shard.
void CommitBundle(const std::string& prefix, const BundleEntries& entries,
                  std::span<const std::string> data_paths, DataFiles handling);

}  // namespace tenon
