#include "core/io/saved_model.h"
#include "core/io/saveable.h"

#include "core/io/bundle_writer.h"
#include "core/ops/builtin.h"
#include "tests/io/support.h"

namespace tenon {
namespace {

// A variable `v` with its saver, an init op that adds 10 to it, and an asset's contents. It holds
// fields that we do not declare, and an op that we lack.
constexpr std::string_view kGraph = R"(
  graph_def {
    node { name: "v" op: "VariableV2" device: "/device:GPU:0"
           attr { key: "dtype" value { type: DT_FLOAT } } attr { key: "shape" value { shape {} } }
           experimental_debug_info { original_node_names: ["a", "b"] } }
    node { name: "prefix" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } } }
    node { name: "name" op: "Const" attr { key: "dtype" value { type: DT_STRING } }
           attr { key: "value" value { tensor { dtype: DT_STRING string_val: "v" } } } }
    node { name: "names" op: "Pack" input: "name"
           attr { key: "T" value { type: DT_STRING } } attr { key: "N" value { i: 1 } } }
    node { name: "slices" op: "ZerosLike" input: "names" attr { key: "T" value { type: DT_STRING } } }
    node { name: "read" op: "RestoreV2" input: ["prefix", "names", "slices"]
           attr { key: "dtypes" value { list { type: DT_FLOAT } } } }
    node { name: "restore" op: "Assign" input: ["v", "read"]
           attr { key: "T" value { type: DT_FLOAT } } }
    node { name: "ten" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
           attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 10 } } } }
    node { name: "add_ten" op: "AssignAdd" input: ["v", "ten"]
           attr { key: "T" value { type: DT_FLOAT } } }
    node { name: "asset" op: "Const" attr { key: "dtype" value { type: DT_STRING } }
           attr { key: "value" value { tensor { dtype: DT_STRING string_val: "/authors/path" } } } }
    node { name: "contents" op: "ReadFile" input: "asset" }
    node { name: "number" op: "StringToNumber" input: "contents" }
    node { name: "assign_asset" op: "Assign" input: ["v", "number"]
           attr { key: "T" value { type: DT_FLOAT } } }
    node { name: "queue" op: "NoSuchOp" }
  }
  saver_def { filename_tensor_name: "prefix:0" restore_op_name: "restore" version: V2 }
  object_graph_def { nodes { user_object { identifier: "_root" } } })";

std::string MetaGraph(std::string_view tags, std::string_view more = "") {
  return StrCat("meta_graphs { meta_info_def { tags: [", tags, "] }", kGraph, more, "}");
}

std::string Collection(std::string_view key, std::string_view value) {
  return StrCat("collection_def { key: '", key, "' value { ", value, " } }");
}

class ModelFiles {
 public:
  explicit ModelFiles(const std::string& text) {
    WriteWholeFile(directory / "saved_model.pbtxt", text);
    const Tensor two = Tensor::Scalar(2.0F);
    SaveCheckpoint(directory / "variables/variables", std::vector<TensorToSave>{{"v", &two}});
    CreateDirectories(directory / "assets");
    WriteWholeFile(directory / "assets/number.txt", "7");
  }

  SavedModel Load(const std::vector<std::string>& tags = {"serve"},
                  std::string* meta_graph_def = nullptr) const {
    return LoadSavedModel(directory.path(), tags, {}, std::make_shared<Graph>(BuiltinOps()),
                          meta_graph_def);
  }

  float LoadedValue(const std::vector<std::string>& tags = {"serve"}) const {
    const SavedModel model = Load(tags);
    const Output fetch = model.session->graph()->FindOutput("v");
    Tensor value;
    model.session->Run({.fetches = {&fetch, 1}}, {}, {&value, 1});
    return value.scalar<float>();
  }

  Error LoadError() const {
    return ErrorOf([&] { Load(); });
  }

  TempDirectory directory;
};

TEST_CASE("The init op runs after restoring, however it is named") {
  const std::string init =
      GENERATE(Collection("legacy_init_op", "node_list { value: 'add_ten' }"),
               Collection("saved_model_main_op", "node_list { value: 'add_ten:0' }"),
               Collection("saved_model_main_op", "node_list { value: 'queue' }") +
                   "signature_def { key: '__saved_model_init_op' value { outputs {"
                   "  key: '__saved_model_init_op' value { name: 'add_ten' } } } }");
  const ModelFiles files(MetaGraph("'serve'", init));
  CHECK(files.LoadedValue() == 12);
  CHECK(files.Load().signatures.empty());
}

TEST_CASE("Assets get their real paths, from the old list or the new") {
  const std::string asset = "{ tensor_info { name: 'asset:0' } filename: 'number.txt' }";
  const std::string list =
      GENERATE_COPY("asset_file_def " + asset,
                    Collection("saved_model_assets",
                               "any_list { value { [type.googleapis.com/tensorflow.AssetFileDef] " +
                                   asset + "} }"));
  const ModelFiles files(MetaGraph(
      "'serve'", list + Collection("legacy_init_op", "node_list { value: 'assign_asset' }")));
  CHECK(files.LoadedValue() == 7);
  std::filesystem::remove_all(files.directory / "variables");
  CHECK(files.LoadedValue() == 7);
  std::filesystem::remove_all(files.directory / "assets");
  CheckError(files.LoadError(), Code::kNotFound, "assets/number.txt");
}

TEST_CASE("A MetaGraph is chosen by its exact tag set") {
  const ModelFiles files(
      MetaGraph("'serve', 'gpu'", Collection("legacy_init_op", "node_list { value: 'add_ten' }")) +
      MetaGraph("'serve'"));
  CHECK(files.LoadedValue({"serve"}) == 2);
  CHECK(files.LoadedValue({"gpu", "serve"}) == 12);
  CheckError(ErrorOf([&] { files.Load({"gpu"}); }), Code::kNotFound, "{serve, gpu}, {serve}");
  CHECK(SavedModelTagSets(files.directory.path()) ==
        std::vector<std::vector<std::string>>{{"serve", "gpu"}, {"serve"}});
}

TEST_CASE("Signatures keep their encodings") {
  const ModelFiles files(MetaGraph("'serve'", R"(signature_def { key: "s" value {
    inputs { key: "sparse" value { dtype: DT_INT64 coo_sparse {
      values_tensor_name: "v:0" indices_tensor_name: "i:0" dense_shape_tensor_name: "d:0" } } }
    inputs { key: "ragged" value { composite_tensor {
      type_spec { type_spec_class: RAGGED_TENSOR_SPEC type_state { none_value {} } }
      components { name: "values:0" } components { name: "splits:0" } } } }
    outputs { key: "dense" value { name: "v:0" dtype: DT_FLOAT_REF
                                   tensor_shape { dim { size: -1 } } } } } })"));
  Graph graph(BuiltinOps());
  const SavedModel model =
      ImportSavedModel(files.directory.path(), std::vector<std::string>{"serve"}, graph);
  const Signature& signature = model.FindSignature("s");
  CHECK(signature.inputs.at(0).type_name == "RaggedTensorSpec");
  CHECK(signature.inputs.at(0).tensors == std::vector<std::string>{"values:0", "splits:0"});
  CHECK(signature.inputs.at(1).tensors == std::vector<std::string>{"i:0", "v:0", "d:0"});
  CHECK(signature.outputs.at(0).dtype == DType::kFloat);
  CHECK((signature.outputs.at(0).shape == Shape{kUnknownDim}));
  CheckError(ErrorOf([&] { model.FindSignature("t"); }), Code::kNotFound, "it has 's'");
}

TEST_CASE("Missing and damaged files are named") {
  const ModelFiles files(MetaGraph("'serve'"));
  std::string meta_graph;
  files.Load({"serve"}, &meta_graph);
  const std::string binary = StrCat('\x12', static_cast<char>(meta_graph.size() | 0x80),
                                    static_cast<char>(meta_graph.size() >> 7), meta_graph);
  const std::string binary_path = files.directory / "saved_model.pb";
  WriteWholeFile(binary_path, binary);
  CHECK(files.LoadedValue() == 2);
  for (size_t at = 1; at < binary.size(); at += 3) {
    WriteWholeFile(binary_path, binary.substr(0, at));
    CheckError(files.LoadError(), Code::kDataLoss, binary_path);
  }
  std::filesystem::remove(binary_path);

  std::filesystem::remove(files.directory / "variables/variables.data-00000-of-00001");
  CheckError(files.LoadError(), Code::kNotFound, "variables.data-00000-of-00001");
  std::filesystem::remove(files.directory / "variables/variables.index");
  CheckError(files.LoadError(), Code::kNotFound, "variables.index");
  WriteWholeFile(files.directory / "saved_model.pbtxt", "meta_graphs {\n  graph_def: 3");
  CheckError(files.LoadError(), Code::kDataLoss, "line 2");
  std::filesystem::remove(files.directory / "saved_model.pbtxt");
  CheckError(files.LoadError(), Code::kNotFound, "the directory has neither");
}

}  // namespace
}  // namespace tenon
