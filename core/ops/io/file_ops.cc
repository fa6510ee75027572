// Whole files, and tensors as bytes.

#include <climits>

#include "core/base/file.h"
#include "core/graph/confinement.h"
#include "core/graph/fed_paths.h"
#include "core/graph/proto_convert.h"
#include "core/ops/op.h"
#include "proto/tensor.pb.h"

namespace tenon {
namespace {

void AllScalars(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) c.InputWithRank(i, 0);
  ScalarOutputs(c);
}

Kernel ReadFileCpu(const BindContext& c) {
  return [&attrs = c.attrs()](Step& s) {
    const std::string path(*s.in<TString>(0));
    RequireFileAccess(attrs, path, Access::kRead);
    *s.out<TString>(0) = ReadWholeFile(path);
  };
}

Kernel WriteFileCpu(const BindContext& c) {
  return [&attrs = c.attrs()](Step& s) {
    const std::string path(*s.in<TString>(0));
    RequireFileAccess(attrs, path, Access::kWrite);
    CreateDirectories(DirectoryOf(path));
    WriteWholeFile(path, *s.in<TString>(1));
  };
}

void NoteFedPaths(Step& s) { FedPaths::Add(s.input(0)); }

void SerializeTensor(Step& s) {
  proto::TensorProto message;
  ToProto(s.input(0), message);
  const size_t bytes = message.ByteSizeLong();
  Require(bytes <= INT_MAX, s.input(0), " is over Protobuf's limit of 2 GB");
  message.SerializeToArray(s.out<TString>(0)->Reset(bytes), static_cast<int>(bytes));
}

void ParseTensorShape(ShapeContext& c) {
  if (c.at_run_time()) c.InputWithRank(0, 0);
}

Kernel ParseTensorCpu(const BindContext& c) {
  return [dtype = c.output_dtype(0)](Step& s) {
    const TString& bytes = *s.in<TString>(0);
    proto::TensorProto message;
    Require(bytes.size() <= INT_MAX &&
                message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
            "the ", bytes.size(), " bytes given are not a serialised tensor");
    const DType found = DTypeFromNumber(message.dtype());
    Require(found == dtype, "out_type is ", dtype, ", but the serialised tensor is ", found);
    s.SetOutput(0, FromProto(message));
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "ReadFile(filename: string) -> (contents: string)",
     .shape = AllScalars,
     .cpu = ReadFileCpu,
     .effect = Effect::kReadsState},
    {.signature = "WriteFile(filename: string, contents: string) -> ()",
     .shape = AllScalars,
     .cpu = WriteFileCpu,
     .effect = Effect::kOther},
    {.signature = "_NoteFedPaths(paths: string) -> ()",
     .shape = UnknownOutputs,
     .cpu = [](const BindContext&) -> Kernel { return NoteFedPaths; },
     .effect = Effect::kOther},
    {.signature = "SerializeTensor(tensor: T) -> (serialized: string)",
     .attrs = "T: type",
     .shape = ScalarOutputs,
     .cpu = [](const BindContext&) -> Kernel { return SerializeTensor; }},
    {.signature = "ParseTensor(serialized: string) -> (output: out_type)",
     .attrs = "out_type: type",
     .shape = ParseTensorShape,
     .cpu = ParseTensorCpu},
};

}  // namespace

OpList FileOps() { return kOps; }

}  // namespace tenon
