// Bounds on what a few bytes of a file can demand. All are far above what real models need, and
// docs/reliability.md lists them.
#pragma once

#include <cstdint>
#include <string_view>

namespace tenon {

// In a file, and in a run once its calls are inlined.
inline constexpr int64_t kMaxNodes = 2'000'000;
// Inputs and outputs together, since an attribute alone can give a node a million.
inline constexpr int64_t kMaxPorts = 8'000'000;
inline constexpr int kMaxAttrsPerNode = 1'000;
// Of functions within functions, which lowering follows on the native stack.
inline constexpr int kMaxFunctionDepth = 100;

// Adds up a graph. Throws RESOURCE_EXHAUSTED as soon as it is too large.
class GraphSize {
 public:
  // `what` is the subject of the error, and must be static.
  explicit GraphSize(const char* what) : what_(what) {}

  void Add(int64_t nodes, int64_t ports);
  int64_t nodes() const { return nodes_; }
  int64_t ports() const { return ports_; }

 private:
  const char* what_;
  int64_t nodes_ = 0;
  int64_t ports_ = 0;
};

// These count nodes, those of functions included, without parsing them. Damage is left for the
// parser to report.
void RequireFewNodesInGraphDef(std::string_view bytes);
void RequireFewNodesInMetaGraph(std::string_view bytes);

}  // namespace tenon
