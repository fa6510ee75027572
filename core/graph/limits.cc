#include "core/graph/limits.h"

#include <array>
#include <climits>
#include <span>

#include "core/base/error.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "proto/graph.pb.h"

namespace tenon {
namespace {

using Wire = google::protobuf::internal::WireFormatLite;

// The numbers of the fields that lead from a MetaGraphDef to a NodeDef.
constexpr int kGraphDefField = 2;
constexpr std::array<int, 2> kToGraphNodes = {kGraphDefField, proto::GraphDef::kNodeFieldNumber};
constexpr std::array<int, 4> kToFunctionNodes = {
    kGraphDefField, proto::GraphDef::kLibraryFieldNumber,
    proto::FunctionDefLibrary::kFunctionFieldNumber, proto::FunctionDef::kNodeDefFieldNumber};

void CountNodes(std::string_view message, std::span<const int> path, GraphSize& size) {
  if (path.empty()) return size.Add(1, 0);
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(message.data()),
                                            static_cast<int>(message.size()));
  while (const uint32_t tag = in.ReadTag()) {
    if (tag != Wire::MakeTag(path.front(), Wire::WIRETYPE_LENGTH_DELIMITED)) {
      if (!Wire::SkipField(&in, tag)) return;
      continue;
    }
    int length = 0;
    if (!in.ReadVarintSizeAsInt(&length)) return;
    const int start = in.CurrentPosition();
    if (!in.Skip(length)) return;
    CountNodes(message.substr(start, length), path.subspan(1), size);
  }
}

// `levels` is how far down from a MetaGraphDef the message lies.
void RequireFewNodes(std::string_view message, int levels) {
  constexpr int64_t kMinNodeBytes = 2;
  if (std::ssize(message) <= kMinNodeBytes * kMaxNodes || message.size() > INT_MAX) return;
  GraphSize size("the graph");
  CountNodes(message, std::span(kToGraphNodes).subspan(levels), size);
  CountNodes(message, std::span(kToFunctionNodes).subspan(levels), size);
}

}  // namespace

void GraphSize::Add(int64_t nodes, int64_t ports) {
  if ((nodes_ += nodes) > kMaxNodes) {
    Fail(Code::kResourceExhausted, what_, " has more than the limit of ", kMaxNodes, " nodes");
  }
  if ((ports_ += ports) > kMaxPorts) {
    Fail(Code::kResourceExhausted, what_, " has more than the limit of ", kMaxPorts,
         " inputs and outputs");
  }
}

void RequireFewNodesInGraphDef(std::string_view bytes) { RequireFewNodes(bytes, 1); }

void RequireFewNodesInMetaGraph(std::string_view bytes) { RequireFewNodes(bytes, 0); }

}  // namespace tenon
