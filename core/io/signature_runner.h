// Running a model by the names in its signatures.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/io/saved_model.h"

namespace tenon {

// A dense input or output, or one component of a sparse or composite one.
struct SignatureTensor {
  std::string name;
  std::string tensor_name;
  Output output;  // Its node is null if the file names a tensor that the graph lacks.
  DType dtype = DType::kInvalid;
  Shape shape = Shape::UnknownRank();
};

// A signature resolved against its graph. It never changes, so many threads may use it.
class SignatureRunner {
 public:
  // Takes the graph's lock. A tensor that the graph lacks fails only the runs that use it.
  SignatureRunner(const Signature& signature, std::shared_ptr<const Graph> graph);

  const std::string& key() const { return key_; }
  const std::string& method_name() const { return method_name_; }
  std::span<const SignatureTensor> inputs() const { return inputs_; }
  std::span<const SignatureTensor> outputs() const { return outputs_; }

  // Each array of names has an entry per value or result. Null stands for all names, in order.
  void Run(Session& session, const char* const* input_names, std::span<const Tensor* const> values,
           const char* const* output_names, std::span<Tensor> results,
           const RunOptions& options) const;

  std::vector<std::string> UnsupportedOps() const;
  std::vector<std::string> GpuFallbackOps() const;

 private:
  // Says which inputs were left out or differ from their declared shapes, as a failure's likely
  // cause. Neither is an error in itself: files often declare more than the graph needs.
  std::string DescribeDoubtfulInputs(std::span<const Tensor* const> given) const;

  std::shared_ptr<const Graph> graph_;
  std::string key_;
  std::string method_name_;
  std::vector<SignatureTensor> inputs_;
  std::vector<SignatureTensor> outputs_;
  // Files can give one tensor several names. For each input, the first that has its tensor.
  std::vector<size_t> feed_of_input_;
};

// The signature "serving_default", from placeholders to `output_names`, or if there are none to the
// computed tensors that nothing reads. Takes the graph's lock.
Signature InferSignature(const Graph& graph, std::span<const std::string> output_names);

}  // namespace tenon
