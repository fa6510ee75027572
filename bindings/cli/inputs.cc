#include "bindings/cli/inputs.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <random>
#include <set>

#include "bindings/cli/elements.h"
#include "bindings/cli/json.h"
#include "bindings/cli/npy.h"

namespace tenon::cli {
namespace {

// For an unknown dimension after the first, such as an image's side or a sequence's length.
constexpr int64_t kDefaultLength = 64;

bool IsFile(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

bool IsNumpyFile(const std::string& path) {
  return ExtensionOf(path) == ".npy" || ExtensionOf(path) == ".npz";
}

// `source` is a .npy file, a JSON file, "-" or JSON itself.
Owned<TF_Tensor> ReadTensor(const std::string& source, const TN_TensorInfo& info) {
  const std::string input = Concat("input '", info.name, "'");
  const bool is_npy = IsNumpyFile(source);
  if (!is_npy && ExtensionOf(source) != ".json" && source != "-") {
    return WithContext(input, [&] { return ParseJsonTensor(source, info); });
  }
  const std::string bytes = ReadFile(source);
  return WithContext(Concat(input, ": ", source), [&] {
    return is_npy ? Convert(ParseNpy(bytes), info.type) : ParseJsonTensor(bytes, info);
  });
}

NamedTensors ReadArgument(const Model& model, const std::string& argument) {
  const auto find = [&](const std::string& name) -> auto& { return model.FindInput(name); };
  if (argument.starts_with('{')) return ParseJsonTensors(argument, find);

  NamedTensors tensors;
  if (const size_t equals = argument.find('='); equals != std::string::npos && !IsFile(argument)) {
    const TN_TensorInfo& info = find(argument.substr(0, equals));
    tensors[info.name] = ReadTensor(argument.substr(equals + 1), info);
  } else if (IsNumpyFile(argument)) {
    const std::vector<const TN_TensorInfo*> infos = InputsOf(model.signature());
    if (infos.size() != 1) {
      Fail("the signature has ", infos.size(), " inputs, so write NAME=", argument);
    }
    tensors[infos[0]->name] = ReadTensor(argument, *infos[0]);
  } else {
    const std::string text = ReadFile(argument);
    tensors = WithContext(argument, [&] { return ParseJsonTensors(text, find); });
  }
  return tensors;
}

std::map<std::string, Dims> ParseShapes(const Model& model, const Options& options) {
  std::map<std::string, Dims> shapes;
  for (const std::string& argument : options.shapes) {
    const size_t equals = argument.rfind('=');
    if (equals == std::string::npos) Fail("expected --shape NAME=1,2,3, but got '", argument, "'");
    Dims& dims = shapes[model.FindInput(argument.substr(0, equals)).name] = {};
    for (const std::string& size : Split(argument.substr(equals + 1), ',')) {
      const char* end = size.data() + size.size();
      if (std::from_chars(size.data(), end, dims.emplace_back(-1)).ptr != end || dims.back() < 0) {
        Fail("'", size, "' in --shape ", argument, " is not a size");
      }
    }
  }
  return shapes;
}

// The parts of a sparse or ragged tensor must agree with each other. Each row gets one value.
enum class Part : uint8_t { kValues, kIndices, kDenseShape, kRowSplits };

Part PartOf(std::string_view name) {
  if (name.ends_with("/indices")) return Part::kIndices;
  if (name.ends_with("/dense_shape")) return Part::kDenseShape;
  return name.find("/row_splits_") != std::string_view::npos ? Part::kRowSplits : Part::kValues;
}

Dims GuessDims(const TN_TensorInfo& info, const Dims& if_unknown, int64_t batch) {
  Dims dims = info.num_dims < 0 ? if_unknown : Dims(info.dims, info.dims + info.num_dims);
  const Part part = PartOf(info.name);
  const int64_t first = part == Part::kDenseShape ? 2 : batch + (part == Part::kRowSplits ? 1 : 0);
  const int64_t others = part == Part::kIndices ? 2 : kDefaultLength;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] < 0) dims[axis] = axis == 0 ? first : others;
  }
  return dims;
}

Element RandomValue(const TN_TensorInfo& info, std::mt19937& random) {
  switch (info.type) {
    case TF_STRING:  // An empty string is a valid tf.Example too.
      return std::string();
    case TF_BOOL:  // A lone flag is likely to mean "training".
      return info.num_dims > 0;
    case TF_UINT8:
      return uint64_t{random() % 256};
    case TF_HALF:
    case TF_BFLOAT16:
    case TF_FLOAT:
    case TF_DOUBLE:
    case TF_COMPLEX64:
    case TF_COMPLEX128:
      return std::uniform_real_distribution<float>()(random);
    default:  // Safe as ids and as masks.
      return uint64_t{info.num_dims == 0 ? 1 : random() % 2};
  }
}

int64_t LayoutValue(Part part, int64_t index, int64_t columns, int64_t batch) {
  if (part == Part::kIndices) return index % columns == 0 ? index / columns : 0;
  if (part == Part::kDenseShape) return index == 0 ? batch : 1;
  return index;
}

Owned<TF_Tensor> MakeUp(const TN_TensorInfo& info, const Dims& dims, int64_t batch,
                        std::mt19937& random) {
  Owned<TF_Tensor> tensor = Allocate(info.type, dims);
  const Part part = dims.empty() ? Part::kValues : PartOf(info.name);
  for (int64_t i = 0; i < TF_TensorElementCount(tensor.get()); ++i) {
    if (part == Part::kValues) {
      SetElement(tensor.get(), i, RandomValue(info, random));
    } else {
      SetElement(tensor.get(), i, LayoutValue(part, i, dims.back(), batch));
    }
  }
  return tensor;
}

bool HasDefault(const TN_TensorInfo& info) {
  return info.output.oper != nullptr &&
         std::string_view(TF_OperationOpType(info.output.oper)) == "PlaceholderWithDefault";
}

}  // namespace

NamedTensors ReadInputs(const Model& model, const Options& options) {
  NamedTensors inputs;
  for (const std::string& argument : options.inputs) {
    NamedTensors read = ReadArgument(model, argument);
    inputs.merge(read);
    if (!read.empty()) Fail("input '", read.begin()->first, "' is given twice");
  }
  return inputs;
}

std::vector<Dims> GuessesForUnknownRanks(const Model& model) {
  const auto lacks_rank = [](const TN_TensorInfo* info) { return info->num_dims < 0; };
  if (std::ranges::none_of(InputsOf(model.signature()), lacks_rank)) return {Dims()};
  return {{-1}, {}, {-1, -1}, {-1, -1, -1}, {-1, -1, -1, 3}, {-1, -1, -1, 1}};
}

NamedTensors MakeUpInputs(const Model& model, const Options& options, const NamedTensors& given,
                          const Dims& if_unknown) {
  const std::map<std::string, Dims> shapes = ParseShapes(model, options);
  std::set<std::string> fed_tensors;  // A signature can give one tensor several names.
  for (const auto& entry : given) fed_tensors.insert(model.FindInput(entry.first).tensor_name);
  NamedTensors inputs;
  std::mt19937 random;
  for (const TN_TensorInfo* info : InputsOf(model.signature())) {
    const auto shape = shapes.find(info->name);
    if (shape == shapes.end() && HasDefault(*info)) continue;
    if (!fed_tensors.insert(info->tensor_name).second) continue;
    const Dims dims =
        shape != shapes.end() ? shape->second : GuessDims(*info, if_unknown, options.batch);
    inputs[info->name] = WithContext(Concat("input '", info->name, "'"),
                                     [&] { return MakeUp(*info, dims, options.batch, random); });
  }
  return inputs;
}

}  // namespace tenon::cli
