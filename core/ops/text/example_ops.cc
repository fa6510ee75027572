// The ops that parse tf.Example and tf.SequenceExample. They differ in how they name features.
#include "core/ops/text/example_features.h"

namespace tenon {
namespace {

// `prefix` is "context_" in a sequence example.
FeatureOutputs FindOutputs(const OpContext& c, const std::string& prefix, bool has_ragged) {
  const auto range = [&](const char* name) { return c.OutputRange(prefix + name); };
  return {.sparse_indices = range("sparse_indices"),
          .sparse_values = range("sparse_values"),
          .sparse_shapes = range("sparse_shapes"),
          .dense_values = range("dense_values"),
          .ragged_values = has_ragged ? range("ragged_values") : ArgRange{},
          .ragged_splits = has_ragged ? range("ragged_row_splits") : ArgRange{},
          .dense_shapes = c.attrs().Shapes(prefix + "dense_shapes"),
          .first_default = c.InputRange(prefix + "dense_defaults").begin};
}

FeatureOutputs FindListOutputs(const OpContext& c) {
  return {.sparse_indices = c.OutputRange("feature_list_sparse_indices"),
          .sparse_values = c.OutputRange("feature_list_sparse_values"),
          .sparse_shapes = c.OutputRange("feature_list_sparse_shapes"),
          .dense_values = c.OutputRange("feature_list_dense_values"),
          .dense_lengths = c.OutputRange("feature_list_dense_lengths"),
          .ragged_values = c.OutputRange("feature_list_ragged_values"),
          .ragged_splits = c.OutputRange("feature_list_ragged_outer_splits"),
          .ragged_inner_splits = c.OutputRange("feature_list_ragged_inner_splits"),
          .dense_shapes = c.attrs().Shapes("feature_list_dense_shapes"),
          .first_default = -1};
}

// All the strings in one argument, be it a vector or a list of scalars.
std::vector<std::string> InputKeys(const BindContext& c, const std::string& arg) {
  std::vector<std::string> keys;
  const ArgRange range = c.InputRange(arg);
  for (int i = range.begin; i < range.end; ++i) {
    for (const TString& key : c.value(i).values<TString>()) keys.emplace_back(key.view());
  }
  return keys;
}

FeatureKeys InputKeyVectors(const BindContext& c, const std::string& prefix) {
  return {InputKeys(c, prefix + "sparse_keys"), InputKeys(c, prefix + "dense_keys"),
          InputKeys(c, prefix + "ragged_keys")};
}

void CheckBatchAndNames(ShapeContext& c) {
  const int64_t examples = c.InputWithMaxRank(0, 1).num_elements();
  const int64_t names = c.InputWithMaxRank(1, 1).num_elements();
  Require(!c.at_run_time() || names == 0 || names == examples, "there are ", examples,
          " examples, but ", names, " names");
}

void ParseExampleShape(ShapeContext& c) {
  CheckBatchAndNames(c);
  c.InputWithRank(1, 1);
  SetFeatureShapes(c, FindOutputs(c, "", /*has_ragged=*/false), c.InputWithRank(0, 1));
}

Kernel ParseExampleCpu(const BindContext& c) {
  return FeatureParser(DescribeFeatures(c, FindOutputs(c, "", /*has_ragged=*/false),
                                        {InputKeys(c, "sparse_keys"), InputKeys(c, "dense_keys")}));
}

void ParseExampleV2Shape(ShapeContext& c) {
  CheckBatchAndNames(c);
  SetFeatureShapes(c, FindOutputs(c, "", /*has_ragged=*/true), c.Input(0));
}

Kernel ParseExampleV2Cpu(const BindContext& c) {
  return FeatureParser(
      DescribeFeatures(c, FindOutputs(c, "", /*has_ragged=*/true), InputKeyVectors(c, "")));
}

void ParseSingleExampleShape(ShapeContext& c) {
  SetFeatureShapes(c, FindOutputs(c, "", /*has_ragged=*/false), c.InputWithRank(0, 0));
}

Kernel ParseSingleExampleCpu(const BindContext& c) {
  const auto keys = [&](const char* attr) {
    const std::span<const std::string> names = c.attrs().Strings(attr);
    return std::vector(names.begin(), names.end());
  };
  return FeatureParser(DescribeFeatures(c, FindOutputs(c, "", /*has_ragged=*/false),
                                        {keys("sparse_keys"), keys("dense_keys")}));
}

void ParseSequenceShape(ShapeContext& c) {
  CheckBatchAndNames(c);
  SetFeatureShapes(c, FindOutputs(c, "context_", /*has_ragged=*/true), c.Input(0));
  SetFeatureShapes(c, FindListOutputs(c), c.Input(0));
}

Kernel ParseSequenceCpu(const BindContext& c) {
  const FeatureOutputs list_outputs = FindListOutputs(c);
  const int flags = c.InputRange("feature_list_dense_missing_assumed_empty").begin;
  Require(c.shape(flags).num_elements() == list_outputs.dense_values.size(), c.InputName(flags),
          " needs ", list_outputs.dense_values.size(), " flags, but has shape ", c.shape(flags));
  FeatureParser context(DescribeFeatures(c, FindOutputs(c, "context_", /*has_ragged=*/true),
                                         InputKeyVectors(c, "context_")));
  FeatureListParser lists(DescribeFeatures(c, list_outputs, InputKeyVectors(c, "feature_list_")));
  return [context = std::move(context), lists = std::move(lists), flags](Step& s) {
    context(s);
    lists.Parse(s, s.in<bool>(flags));
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "ParseExample(serialized: string, names: string, sparse_keys: Nsparse*string, "
                  "dense_keys: Ndense*string, dense_defaults: Tdense) -> "
                  "(sparse_indices: Nsparse*int64, sparse_values: sparse_types, "
                  "sparse_shapes: Nsparse*int64, dense_values: Tdense)",
     .attrs = "Nsparse: int >= 0; Ndense: int >= 0; "
              "sparse_types: list({float32, int64, string}) >= 0; "
              "Tdense: list({float32, int64, string}) >= 0; dense_shapes: list(shape) >= 0",
     .shape = ParseExampleShape,
     .cpu = ParseExampleCpu,
     .value_inputs = "sparse_keys, dense_keys"},
    {.signature = "ParseExampleV2(serialized: string, names: string, sparse_keys: string, "
                  "dense_keys: string, ragged_keys: string, dense_defaults: Tdense) -> "
                  "(sparse_indices: num_sparse*int64, sparse_values: sparse_types, "
                  "sparse_shapes: num_sparse*int64, dense_values: Tdense, "
                  "ragged_values: ragged_value_types, ragged_row_splits: ragged_split_types)",
     .attrs = "Tdense: list({float32, int64, string}) >= 0; num_sparse: int >= 0; "
              "sparse_types: list({float32, int64, string}) >= 0; "
              "ragged_value_types: list({float32, int64, string}) >= 0; "
              "ragged_split_types: list({int32, int64}) >= 0; dense_shapes: list(shape) >= 0",
     .shape = ParseExampleV2Shape,
     .cpu = ParseExampleV2Cpu,
     .value_inputs = "sparse_keys, dense_keys, ragged_keys"},
    {.signature = "ParseSingleExample(serialized: string, dense_defaults: Tdense) -> "
                  "(sparse_indices: num_sparse*int64, sparse_values: sparse_types, "
                  "sparse_shapes: num_sparse*int64, dense_values: Tdense)",
     .attrs = "num_sparse: int >= 0; sparse_keys: list(string) >= 0; "
              "dense_keys: list(string) >= 0; sparse_types: list({float32, int64, string}) >= 0; "
              "Tdense: list({float32, int64, string}) >= 0; dense_shapes: list(shape) >= 0",
     .shape = ParseSingleExampleShape,
     .cpu = ParseSingleExampleCpu},
    {.signature =
         "ParseSequenceExampleV2(serialized: string, debug_name: string, "
         "context_sparse_keys: string, context_dense_keys: string, context_ragged_keys: string, "
         "feature_list_sparse_keys: string, feature_list_dense_keys: string, "
         "feature_list_ragged_keys: string, feature_list_dense_missing_assumed_empty: bool, "
         "context_dense_defaults: Tcontext_dense) -> "
         "(context_sparse_indices: Ncontext_sparse*int64, "
         "context_sparse_values: context_sparse_types, "
         "context_sparse_shapes: Ncontext_sparse*int64, context_dense_values: Tcontext_dense, "
         "context_ragged_values: context_ragged_value_types, "
         "context_ragged_row_splits: context_ragged_split_types, "
         "feature_list_sparse_indices: Nfeature_list_sparse*int64, "
         "feature_list_sparse_values: feature_list_sparse_types, "
         "feature_list_sparse_shapes: Nfeature_list_sparse*int64, "
         "feature_list_dense_values: feature_list_dense_types, "
         "feature_list_dense_lengths: Nfeature_list_dense*int64, "
         "feature_list_ragged_values: feature_list_ragged_value_types, "
         "feature_list_ragged_outer_splits: feature_list_ragged_split_types, "
         "feature_list_ragged_inner_splits: feature_list_ragged_split_types)",
     .attrs =
         "Ncontext_sparse: int >= 0 = 0; Tcontext_dense: list({float32, int64, string}) >= 0 = []; "
         "context_sparse_types: list({float32, int64, string}) >= 0 = []; "
         "context_ragged_value_types: list({float32, int64, string}) >= 0 = []; "
         "context_ragged_split_types: list({int32, int64}) >= 0 = []; "
         "context_dense_shapes: list(shape) >= 0 = []; Nfeature_list_sparse: int >= 0 = 0; "
         "Nfeature_list_dense: int >= 0 = 0; "
         "feature_list_dense_types: list({float32, int64, string}) >= 0 = []; "
         "feature_list_sparse_types: list({float32, int64, string}) >= 0 = []; "
         "feature_list_ragged_value_types: list({float32, int64, string}) >= 0 = []; "
         "feature_list_ragged_split_types: list({int32, int64}) >= 0 = []; "
         "feature_list_dense_shapes: list(shape) >= 0 = []",
     .shape = ParseSequenceShape,
     .cpu = ParseSequenceCpu,
     .value_inputs = "context_sparse_keys, context_dense_keys, context_ragged_keys, "
                     "feature_list_sparse_keys, feature_list_dense_keys, feature_list_ragged_keys"},
};

}  // namespace

OpList ExampleOps() { return kOps; }

}  // namespace tenon
