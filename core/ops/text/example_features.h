// Turns the features of a batch of examples into dense, sparse and ragged outputs.
#pragma once

#include <string>
#include <vector>

#include "core/ops/op.h"
#include "core/ops/text/example_reader.h"

namespace tenon {

// One feature that an op asks for, and the outputs that it goes to.
struct FeatureSpec {
  enum class Layout : uint8_t { kDense, kSparse, kRagged };

  // A dense feature whose first dimension is that of the longest example.
  bool is_padded() const { return shape.rank() > 0 && shape[0] == kUnknownDim; }
  // Throws unless the list is missing or has this feature's dtype.
  void CheckDType(const ValueList& list) const;

  std::string key;
  Layout layout = Layout::kDense;
  DType dtype = DType::kInvalid;
  int values = -1;
  int indices = -1;       // Sparse indices, row splits, or a dense feature list's lengths.
  int extent = -1;        // A sparse shape, or a ragged feature list's inner splits.
  int fallback = -1;      // The input with a dense feature's default.
  Shape shape;            // Of a dense feature in one example, or in one step of a list.
  int64_t row_size = -1;  // The elements in `shape`, without a padded dimension.
};

// Where an op's signature puts one group of features. Absent outputs are empty ranges.
struct FeatureOutputs {
  ArgRange sparse_indices;
  ArgRange sparse_values;
  ArgRange sparse_shapes;
  ArgRange dense_values;
  ArgRange dense_lengths;
  ArgRange ragged_values;
  ArgRange ragged_splits;
  ArgRange ragged_inner_splits;
  std::span<const Shape> dense_shapes;
  int first_default;  // The input with the first dense default; -1 for feature lists.
};

// Checks that the attributes agree, and gives the outputs' shapes.
void SetFeatureShapes(ShapeContext& c, const FeatureOutputs& outputs, const Shape& batch);

struct FeatureKeys {
  std::vector<std::string> sparse;
  std::vector<std::string> dense;
  std::vector<std::string> ragged;
};

// Dense features first, in the order of their keys.
std::vector<FeatureSpec> DescribeFeatures(const BindContext& c, const FeatureOutputs& outputs,
                                          FeatureKeys keys);

// Runs `parse`, and makes its errors say which example of input 0 they are about.
void WithinExample(const Step& s, int64_t example, FunctionRef<void()> parse);

// Parses the features of the examples in input 0, or the context of sequence examples.
class FeatureParser {
 public:
  explicit FeatureParser(std::vector<FeatureSpec> specs);
  void operator()(Step& s) const;

 private:
  struct Cell;

  void Locate(const Step& s, int64_t example, Cell* cells) const;
  void LayOut(Step& s, const FeatureSpec& spec, Cell* cells) const;
  static void Write(Step& s, const FeatureSpec& spec, int64_t example, const Cell& cell);

  std::vector<FeatureSpec> specs_;
  FeatureFinder finder_;
};

// Parses the feature lists of the sequence examples in input 0. `may_be_missing` has one flag for
// each dense feature list.
class FeatureListParser {
 public:
  explicit FeatureListParser(std::vector<FeatureSpec> specs);
  void Parse(Step& s, const bool* may_be_missing) const;

 private:
  std::vector<FeatureSpec> specs_;
  FeatureFinder finder_;
};

}  // namespace tenon
