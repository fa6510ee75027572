// Loading a SavedModel into a session, and running its signatures.

#include <pybind11/stl.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bindings/python/native/graph.h"
#include "bindings/python/native/support.h"
#include "tenon/train.h"

namespace tenon::python {
namespace {

py::tuple Describe(const TN_TensorInfo& info) {
  std::optional<std::vector<int64_t>> dims;
  if (info.num_dims >= 0) dims.emplace(info.dims, info.dims + info.num_dims);
  return py::make_tuple(Text(info.name), static_cast<int>(info.type), dims);
}

// Deletes those that are left in it.
struct Tensors : std::vector<TF_Tensor*> {
  using vector::vector;
  ~Tensors() {
    for (TF_Tensor* tensor : *this) TF_DeleteTensor(tensor);
  }
};

class Signature {
 public:
  Signature(std::shared_ptr<TF_Session> session, const TN_Signature* signature)
      : session_(std::move(session)), signature_(signature) {
    const auto port = [](const TN_TensorInfo* info) { return Port{info, Text(info->name)}; };
    for (int i = 0; i < TN_SignatureNumInputs(signature); ++i) {
      inputs_.push_back(port(TN_SignatureInput(signature, i)));
    }
    for (int i = 0; i < TN_SignatureNumOutputs(signature); ++i) {
      outputs_.push_back(port(TN_SignatureOutput(signature, i)));
    }
  }

  py::str key() const { return Text(TN_SignatureKey(signature_)); }
  py::list inputs() const { return DescribeAll(inputs_); }
  py::list outputs() const { return DescribeAll(outputs_); }

  py::list UnsupportedOps() const {
    Owned<TN_Strings> ops;
    CallLibrary(
        [&](TF_Status* status) { ops.reset(TN_SignatureUnsupportedOps(signature_, status)); });
    return ToList(ops.get());
  }

  py::object Run(const py::dict& arrays) const {
    // One block for both: a small run is so short that allocations show.
    Tensors tensors(inputs_.size() + outputs_.size());
    std::vector<const char*> names(inputs_.size() + 1);  // Never null, which would mean all.
    int num_inputs = 0;
    for (const Port& input : inputs_) {
      PyObject* value = PyDict_GetItem(arrays.ptr(), input.name.ptr());
      if (value == nullptr) continue;
      tensors[num_inputs] = ToTensor(value, input.info->type).release();
      if (tensors[num_inputs] == nullptr) return py::none();
      names[num_inputs++] = input.info->name;
    }
    if (num_inputs != arrays.size()) return py::none();

    TF_Tensor** results = tensors.data() + num_inputs;
    CallLibrary([&](TF_Status* status) {
      TN_SessionRunSignature(session_.get(), nullptr, signature_, names.data(), tensors.data(),
                             num_inputs, nullptr, results, static_cast<int>(outputs_.size()),
                             status);
    });
    py::dict outputs;
    for (const Port& output : outputs_) outputs[output.name] = WrapTensor(*results++);
    return outputs;
  }

 private:
  struct Port {
    const TN_TensorInfo* info;
    py::str name;
  };

  static py::list DescribeAll(const std::vector<Port>& ports) {
    py::list list;
    for (const Port& port : ports) list.append(Describe(*port.info));
    return list;
  }

  std::shared_ptr<TF_Session> session_;
  const TN_Signature* signature_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

using Paths = std::vector<std::string>;

Owned<TF_SessionOptions> OptionsAllowing(const Paths& paths, bool trust) {
  Owned<TF_SessionOptions> options(TF_NewSessionOptions());
  for (const std::string& path : paths) TN_SessionOptionsAllowPath(options.get(), path.c_str());
  TN_SessionOptionsSetTrustModel(options.get(), trust);
  return options;
}

Confinement NewConfinement(const std::string& directory, const Paths& allowed, bool trust) {
  const Owned<TF_SessionOptions> options = OptionsAllowing(allowed, trust);
  Confinement made;
  CallLibrary([&](TF_Status* status) {
    made.confinement.reset(TN_NewConfinement(directory.c_str(), options.get(), status));
  });
  return made;
}

Function ImportConfined(const Confinement& self, std::string_view proto, int num_own_inputs) {
  Function made;
  CallLibrary([&](TF_Status* status) {
    made.function.reset(TN_ImportConfinedFunction(proto.data(), proto.size(),
                                                  self.confinement.get(), num_own_inputs, status));
  });
  return made;
}

class Model {
 public:
  Model(const std::string& path, const std::vector<std::string>& tags, int threads, bool optimize,
        const Paths& allowed, bool trust, int64_t memory_limit) {
    const Owned<TF_SessionOptions> options = OptionsAllowing(allowed, trust);
    TN_SessionOptionsSetMemoryLimit(options.get(), memory_limit);
    TN_SessionOptionsSetThreads(options.get(), threads);
    TN_SessionOptionsSetOptimize(options.get(), optimize);
    std::vector<const char*> tag_texts;
    for (const std::string& tag : tags) tag_texts.push_back(tag.c_str());
    CallLibrary([&](TF_Status* status) {
      session_ = Owned<TF_Session>(TF_LoadSessionFromSavedModel(
          options.get(), nullptr, path.c_str(), tag_texts.data(), static_cast<int>(tags.size()),
          graph_.graph.get(), nullptr, status));
    });
  }

  std::vector<Signature> signatures() const {
    const TN_Signatures* all = TN_SessionSignatures(session_.get());
    std::vector<Signature> signatures;
    for (int i = 0; i < TN_SignaturesCount(all); ++i) {
      signatures.emplace_back(session_, TN_SignaturesAt(all, i));
    }
    return signatures;
  }

  Graph& graph() { return graph_; }

  Confinement confinement() const {
    Confinement found{Owned<TN_Confinement>(TN_SessionConfinement(session_.get()))};
    if (found.confinement == nullptr) throw std::bad_alloc();
    return found;
  }

  py::bytes MetaGraph() const {
    return Written(std::bind_front(TN_SessionMetaGraph, session_.get()));
  }

  // Gives eager tensors. A resource is the session's own.
  py::list Fetch(const std::vector<Endpoint>& fetches) const {
    const std::vector<TF_Output> outputs = graph_.Outputs(fetches);
    Tensors results(outputs.size());
    CallLibrary([&](TF_Status* status) {
      TF_SessionRun(session_.get(), nullptr, nullptr, nullptr, 0, outputs.data(), results.data(),
                    Count(outputs), nullptr, 0, nullptr, status);
    });
    py::list list;
    for (const TF_Tensor* result : results) list.append(WrapTensor(result));
    return list;
  }

  void Restore(const std::string& prefix) const {
    CallLibrary(std::bind_front(TN_SessionRestore, session_.get(), prefix.c_str()));
  }

  void Close() const {
    CallLibrary([&](TF_Status* status) { TF_CloseSession(session_.get(), status); });
  }

 private:
  Graph graph_;
  std::shared_ptr<TF_Session> session_;
};

py::list TagSets(const std::string& path) {
  Owned<TN_TagSets> sets;
  CallLibrary([&](TF_Status* status) { sets.reset(TN_ReadTagSets(path.c_str(), status)); });
  py::list list;
  for (int i = 0; i < TN_TagSetsCount(sets.get()); ++i)
    list.append(ToList(TN_TagSetsAt(sets.get(), i)));
  return list;
}

void DefineServing(py::module_& module) {
  module.def("tag_sets", TagSets);
  module.def("read_meta_graph", [](const std::string& path, int index) {
    return Written(std::bind_front(TN_ReadMetaGraph, path.c_str(), index));
  });
  py::class_<Confinement>(module, "Confinement")
      .def(py::init(&NewConfinement))
      .def("finish_loading",
           [](const Confinement& self) { TN_ConfinementFinishLoading(self.confinement.get()); })
      .def("import_function", ImportConfined);
  py::class_<Signature>(module, "Signature")
      .def_property_readonly("key", &Signature::key)
      .def_property_readonly("inputs", &Signature::inputs)
      .def_property_readonly("outputs", &Signature::outputs)
      .def("unsupported_ops", &Signature::UnsupportedOps)
      .def("run", &Signature::Run);
  py::class_<Model>(module, "Model")
      .def(py::init<const std::string&, const std::vector<std::string>&, int, bool, const Paths&,
                    bool, int64_t>())
      .def("signatures", &Model::signatures)
      .def_property_readonly("graph", &Model::graph)
      .def("confinement", &Model::confinement)
      .def("meta_graph", &Model::MetaGraph)
      .def("fetch", &Model::Fetch)
      .def("restore", &Model::Restore)
      .def("close", &Model::Close);
}

const Area kServing(DefineServing);

}  // namespace
}  // namespace tenon::python
