// What a session keeps between calls, the ways to stop it, and the ways to load it.

#include <atomic>
#include <filesystem>
#include <map>
#include <thread>

#include "tensorflow/c/c_api_experimental.h"
#include "tests/c_api/small_graph.h"

namespace tenon::testing {
namespace {

using Tensor = std::shared_ptr<TF_Tensor>;
using Tensors = std::vector<Tensor>;
using Targets = std::vector<const TF_Operation*>;

Tensor Own(TF_Tensor* tensor) { return {tensor, TF_DeleteTensor}; }
Tensor Scalar(float value) { return Own(FloatTensor({}, {value}).release()); }
float ValueOf(const Tensor& tensor) {
  REQUIRE(tensor != nullptr);
  return *static_cast<const float*>(TF_TensorData(tensor.get()));
}
std::string StringOf(const Tensor& tensor) {
  REQUIRE(tensor != nullptr);
  return TextOf(*static_cast<const TF_TString*>(TF_TensorData(tensor.get())));
}
Tensor String(const std::string& text) {
  Tensor tensor = Own(TF_AllocateTensor(TF_STRING, nullptr, 0, sizeof(TF_TString)));
  TF_StringCopy(static_cast<TF_TString*>(TF_TensorData(tensor.get())), text.data(), text.size());
  return tensor;
}

// Calls `run(values, results)`, and returns the first result, if any.
Tensor WithTensors(const Tensors& values,
                   const std::function<void(TF_Tensor**, TF_Tensor**)>& run) {
  std::vector<TF_Tensor*> raw;
  for (const Tensor& value : values) raw.push_back(value.get());
  TF_Tensor* result = nullptr;
  run(raw.data(), &result);
  return Own(result);
}

struct Running : SmallGraph {
  // An output with no operation fetches nothing.
  Tensor Run(TF_Output fetch, const Outputs& feeds = {}, const Tensors& values = {},
             const Targets& targets = {}, const TF_Buffer* options = nullptr) const {
    return WithTensors(values, [&](TF_Tensor** in, TF_Tensor** out) {
      TF_SessionRun(session.get(), options, feeds.data(), in, feeds.size(), &fetch, out,
                    fetch.oper != nullptr, targets.data(), targets.size(), nullptr, status);
    });
  }

  void Begin(const Outputs& feeds, const Outputs& fetches, const Targets& targets = {}) {
    const char* handle = nullptr;
    TF_SessionPRunSetup(session.get(), feeds.data(), feeds.size(), fetches.data(), fetches.size(),
                        targets.data(), targets.size(), &handle, status);
    status.RequireOk();
    partial.reset(handle, TF_DeletePRunHandle);
  }
  Tensor Continue(TF_Output fetch, const Outputs& feeds = {}, const Tensors& values = {}) const {
    return WithTensors(values, [&](TF_Tensor** in, TF_Tensor** out) {
      TF_SessionPRun(session.get(), partial.get(), feeds.data(), in, feeds.size(), &fetch, out,
                     fetch.oper != nullptr, nullptr, 0, status);
    });
  }

  void Configure(std::string_view config) {
    const Owned<TF_SessionOptions> options(TF_NewSessionOptions());
    TF_SetConfig(options.get(), config.data(), config.size(), status);
    session.reset(TF_NewSession(get(), options.get(), status));
    status.RequireOk();
  }

  TF_Output InitializedVariable(float value) {
    const TF_Output variable = Variable();
    Run({}, {}, {}, {Op("AssignVariableOp", {variable, Const(value)}).oper});
    status.RequireOk();
    return variable;
  }

  Status status;
  Owned<TF_Session> session{TF_NewSession(get(), nullptr, status)};
  std::shared_ptr<const char> partial;
};

TEST_CASE_METHOD(Running, "A session follows its graph's growth and edits, and outlives it") {
  const TF_Output x = Placeholder();
  const TF_Output y = Op("Mul", {x, Const(2)});
  CHECK(ValueOf(Run(y, {x}, {Scalar(3)})) == 6);
  const TF_Output z = Op("Neg", {y});
  CHECK(ValueOf(Run(z, {x}, {Scalar(3)})) == -6);
  TF_UpdateEdge(get(), Const(10), {y.oper, 1}, status);
  status.RequireOk();
  Delete();
  CHECK(ValueOf(Run(y, {x}, {Scalar(3)})) == 30);
  CHECK(ValueOf(Run(z, {x}, {Scalar(3)})) == -30);
}

TEST_CASE_METHOD(Running, "A partial run runs each node once, as its feeds arrive") {
  const TF_Output total = InitializedVariable(0);
  const TF_Output a = Placeholder();
  const TF_Output b = Placeholder();
  const TF_Output early = Read(total, Op("AssignAddVariableOp", {total, a}));
  const TF_Output late = Op("Mul", {early, b});
  const TF_Output last = Op("AssignAddVariableOp", {total, late});
  Begin({a, b}, {early, late}, {last.oper});

  Continue(late, {a}, {Scalar(2)});
  status.CheckFails(TF_INVALID_ARGUMENT, {"Placeholder_1:0", "not been fed"});
  Continue(early);  // Only a control edge leads to `a`.
  status.CheckFails(TF_INVALID_ARGUMENT, {"Placeholder:0"});
  Continue(a);
  status.CheckFails(TF_INVALID_ARGUMENT, {"set up"});
  Continue(early, {a}, {String("2")});
  status.CheckFails(TF_INVALID_ARGUMENT, {"float32"});
  CHECK(ValueOf(Continue(early, {a}, {Scalar(2)})) == 2);
  Continue(early);
  status.CheckFails(TF_INVALID_ARGUMENT, {"already been fetched"});
  Continue({}, {a}, {Scalar(2)});
  status.CheckFails(TF_INVALID_ARGUMENT, {"already been fed"});

  const Tensor reused = Scalar(5);
  Continue({}, {b}, {reused});
  *static_cast<float*>(TF_TensorData(reused.get())) = -1;
  CHECK(ValueOf(Run(Read(total))) == 2);
  CHECK(ValueOf(Continue(late)) == 10);
  CHECK(ValueOf(Run(Read(total))) == 12);
  Continue(late);
  status.CheckFails(TF_INVALID_ARGUMENT, {"is over"});
}

TEST_CASE_METHOD(Running, "Partial runs go through loops and branches, in any order") {
  const TF_Output limit = Placeholder();
  const TF_Output x = Placeholder();
  const TF_Output count = CountUpTo(limit, Const(2));
  const TF_Output sides = Op("Switch", {x, Op("Less", {x, Const(0)})});
  const Outputs branches = {sides, Op("Neg", {{sides.oper, 1}})};
  const TF_Output size = Op("Merge", {}, [&](auto* d) { TF_AddInputList(d, branches.data(), 2); });
  const TF_Output sum = Op("AddV2", {count, size});
  Begin({limit, x}, {sum, count, size});
  CHECK(ValueOf(Continue(size, {x}, {Scalar(-3)})) == 3);
  CHECK(ValueOf(Continue(count, {limit}, {Scalar(7)})) == 8);
  CHECK(ValueOf(Continue(sum)) == 11);

  Begin({}, {sum});
  Continue(sum);
  status.CheckFails(TF_INVALID_ARGUMENT, {"placeholder"});
}

TEST_CASE_METHOD(Running, "An unfinished partial run is freed with its handle or its session") {
  const TF_Output x = Placeholder();
  const TF_Output y = Op("Neg", {x});
  const int64_t before = TN_BytesInUse();
  for (const bool closes : {false, true}) {
    Begin({x}, {y});
    Continue({}, {x}, {Own(FloatTensor({1000}, Floats(1000)).release())});
    CHECK(TN_BytesInUse() == before + 4000);
    closes ? TF_CloseSession(session.get(), status) : partial.reset();
    CHECK(TN_BytesInUse() == before);
  }
  Continue(y);
  status.CheckFails(TF_CANCELLED);
}

TEST_CASE_METHOD(Running, "A fetched handle keeps a tensor in its session") {
  const TF_Output x = Placeholder();
  const TF_Output keep = Op("GetSessionHandle", {Op("Neg", {x})});
  const TF_Output name = Placeholder(TF_STRING);
  const TF_Output get_back = Typed("GetSessionTensor", {name});
  const TF_Output remove = Op("DeleteSessionTensor", {name});

  const Tensor first = Run(keep, {x}, {Scalar(1)});
  CHECK(StringOf(first) == "GetSessionHandle;0;/job:localhost/replica:0/task:0/device:CPU:0");
  Run({}, {x}, {Scalar(2)}, {keep.oper});
  const Tensor unkept = Run(Op("Identity", {keep}), {x}, {Scalar(3)});
  const Tensor fourth = Run(keep, {x}, {Scalar(4)});
  CHECK_THAT(StringOf(fourth), Catch::Contains(";3;"));
  for (int i = 0; i < 2; ++i) {
    const Tensor value = Run(get_back, {name}, {first});
    CHECK(ValueOf(value) == -1);
    *static_cast<float*>(TF_TensorData(value.get())) = 0;
  }
  Run(get_back, {name}, {unkept});
  status.CheckFails(TF_INVALID_ARGUMENT, {";2;"});
  Run(Typed("GetSessionTensor", {name}, TF_INT32), {name}, {first});
  status.CheckFails(TF_INTERNAL);

  Run({}, {name}, {first}, {remove.oper});
  status.RequireOk();
  Run({}, {name}, {first}, {remove.oper});
  status.CheckFails(TF_INVALID_ARGUMENT);
  CHECK(ValueOf(Run(get_back, {name}, {fourth})) == -4);
  Configure("");
  Run(get_back, {name}, {fourth});
  status.CheckFails(TF_INVALID_ARGUMENT);
}

TEST_CASE_METHOD(Running, "A handle can be fed directly, and keeping a tensor copies nothing") {
  const TF_Output x = Placeholder();
  const TF_Output keep = Op("GetSessionHandle", {x}, [](auto* d) { TF_SetDevice(d, "/cpu:1"); });
  const TF_Output y = Op("Neg", {x});
  CHECK(ValueOf(Run(y, {x}, {Run(Op("GetSessionHandleV2", {x}), {x}, {Scalar(6)})})) == -6);

  const int64_t before = TN_BytesInUse();
  const std::string name =
      StringOf(Run(keep, {x}, {Own(FloatTensor({100'000}, Floats(100'000, 7)).release())}));
  CHECK_THAT(name, Catch::EndsWith("/task:0/device:CPU:1"));
  const Tensor handle = Own(TN_NewSessionHandleTensor(name.data(), name.size(), status));
  for (int i = 0; i < 5; ++i) Run(keep, {x}, {handle});
  status.RequireOk();
  CHECK(TN_BytesInUse() - before == Approx(400'000).margin(1000));
  CHECK(ValueOf(Run(y, {x}, {handle})) == -7);

  // As libtensorflow takes it: a ResourceHandleProto with a container and a name.
  std::string message = "\x12\x0cTensorHandle\x1a" + std::string(1, name.size()) + name;
  const Tensor parsed =
      Own(TF_NewTensor(TF_RESOURCE, nullptr, 0, message.data(), message.size(), nullptr, nullptr));
  CHECK(ValueOf(Run(y, {x}, {parsed})) == -7);
  const TF_Output integer = Placeholder(TF_INT32);
  Run(integer, {integer}, {handle});
  status.CheckFails(TF_INVALID_ARGUMENT, {"int32"});
  Run(y, {x}, {Own(TN_NewSessionHandleTensor("none", 4, status))});
  status.CheckFails(TF_INVALID_ARGUMENT, {"none"});
  TF_CloseSession(session.get(), status);
  CHECK(TN_BytesInUse() < before + 1000);
}

TEST_CASE_METHOD(Running, "Timeouts, cancelling and closing each stop an endless loop") {
  const TF_Output step = Placeholder();
  const TF_Output count = CountUpTo(Const(10), step);
  const TF_Buffer five_ms = {"\x10\x05", 2, nullptr};
  Run(count, {step}, {Scalar(0)}, {}, &five_ms);
  status.CheckFails(TF_DEADLINE_EXCEEDED);
  Configure("\x58\x05");
  Run(count, {step}, {Scalar(0)});
  status.CheckFails(TF_DEADLINE_EXCEEDED);
  Begin({step}, {count});
  Continue(count, {step}, {Scalar(0)});
  status.CheckFails(TF_DEADLINE_EXCEEDED);

  Configure("");
  const Owned<TN_Cancellation> cancellation(TN_NewCancellation());
  const Owned<TN_RunOptions> options(TN_NewRunOptions());
  TN_RunOptionsSetCancellation(options.get(), cancellation.get());
  std::atomic<int> looping = 0;
  const auto run_for_ever = [&](const TN_RunOptions* with, TF_Status* outcome) {
    const auto report = [](void* counter) {
      ++*static_cast<std::atomic<int>*>(counter);
      return false;
    };
    if (with == nullptr) TN_SetThreadInterruptPoll(report, &looping);
    WithTensors({Scalar(0)}, [&](TF_Tensor** in, TF_Tensor** out) {
      TN_SessionRun(session.get(), with, &step, in, 1, &count, out, 1, nullptr, 0, outcome);
    });
  };
  const Status cancelled;
  const Status closed;
  std::thread first([&] { run_for_ever(options.get(), cancelled); });
  std::thread second([&] { run_for_ever(nullptr, closed); });
  while (looping == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  TN_Cancel(cancellation.get());
  first.join();
  cancelled.CheckFails(TF_CANCELLED, {"was cancelled"});
  CHECK(ValueOf(Run(count, {step}, {Scalar(4)})) == 12);
  TF_CloseSession(session.get(), status);
  second.join();
  closed.CheckFails(TF_CANCELLED, {"closed"});
}

TEST_CASE_METHOD(Running, "The deprecated session takes names, and TF_Reset closes sessions") {
  const TF_Output x = Placeholder();
  Op("Neg", {x});
  const Owned<TF_Buffer> graph_def(TF_NewBuffer());
  TF_GraphToGraphDef(get(), graph_def.get(), status);
  TF_DeprecatedSession* old = TF_NewDeprecatedSession(nullptr, status);
  const char* feed = "Placeholder:0";
  const auto run = [&](const char* fetch) {
    return WithTensors({Scalar(3)}, [&](TF_Tensor** in, TF_Tensor** out) {
      TF_Run(old, nullptr, &feed, in, 1, &fetch, out, 1, nullptr, 0, nullptr, status);
    });
  };
  TF_ExtendGraph(old, graph_def->data, graph_def->length, status);
  CHECK(ValueOf(run("Neg")) == -3);
  TF_ExtendGraph(old, graph_def->data, graph_def->length, status);
  status.CheckFails(TF_INVALID_ARGUMENT, {"already"});
  run("y");
  status.CheckFails(TF_INVALID_ARGUMENT, {"'y'"});

  // node { name: "y" op: "Square" input: "Neg" attr { key: "T" value { type: DT_FLOAT } } }
  const std::string more =
      "\x0a\x19\x0a\x01y\x12\x06Square\x1a\x03Neg\x2a\x07\x0a\x01T\x12\x02\x30\x01";
  TF_ExtendGraph(old, more.data(), more.size(), status);
  const char* fetch = "y:0";
  const char* handle = nullptr;
  TF_PRunSetup(old, &feed, 1, &fetch, 1, nullptr, 0, &handle, status);
  status.RequireOk();
  CHECK(ValueOf(WithTensors({Scalar(3)}, [&](TF_Tensor** in, TF_Tensor** out) {
          TF_PRun(old, handle, &feed, in, 1, &fetch, out, 1, nullptr, 0, status);
        })) == 9);
  TF_DeletePRunHandle(handle);

  TF_Reset(nullptr, nullptr, 0, status);
  run("y");
  status.CheckFails(TF_CANCELLED);
  TF_ExtendSession(session.get(), status);
  status.CheckFails(TF_CANCELLED);
  TF_DeleteDeprecatedSession(old, status);
  status.RequireOk();
}

TEST_CASE_METHOD(Running, "A session lists as many CPUs as it was asked for") {
  Configure(
      "\x0a\x07\x0a\x03"
      "CPU\x10\x02");
  TF_DeviceList* list = TF_SessionListDevices(session.get(), status);
  session.reset();
  REQUIRE(TF_DeviceListCount(list) == 2);
  CHECK(TF_DeviceListName(list, 1, status) ==
        std::string("/job:localhost/replica:0/task:0/device:CPU:1"));
  CHECK(TF_DeviceListType(list, 0, status) == std::string("CPU"));
  CHECK(TF_DeviceListMemoryBytes(list, 0, status) > 0);
  CHECK(TF_DeviceListIncarnation(list, 0, status) != TF_DeviceListIncarnation(list, 1, status));
  CHECK(TF_DeviceListName(list, 2, status) == nullptr);
  status.CheckFails(TF_INVALID_ARGUMENT);
  TF_DeleteDeviceList(list);
}

TEST_CASE_METHOD(Running, "Log listeners get what PrintV2 prints") {
  static std::string heard;
  TF_RegisterLogListener([](const char* line) { heard += line; });
  const TF_Output text = Placeholder(TF_STRING);
  Run({}, {text}, {String("hello")}, {Op("PrintV2", {text}).oper});
  CHECK(heard == "hello\n");
}

TEST_CASE("Plug-ins and servers say that they are not implemented") {
  const Status status;
  CHECK(TF_LoadLibrary("ops.so", status) == nullptr);
  status.CheckFails(TF_UNIMPLEMENTED, {"plug-in"});
  CHECK(TF_LoadPluggableDeviceLibrary("device.so", status) == nullptr);
  status.CheckFails(TF_UNIMPLEMENTED, {"plug-in"});
  CHECK(TF_NewServer("", 0, status) == nullptr);
  status.CheckFails(TF_UNIMPLEMENTED, {"gRPC"});
}

TEST_CASE("The checkpoint reader lists and reads tensors") {
  const Status status;
  CHECK(TF_NewCheckpointReader("tests/models/none", status) == nullptr);
  status.CheckFails(TF_NOT_FOUND);
  TF_CheckpointReader* reader =
      TF_NewCheckpointReader("tests/models/sampler/variables/variables", status);
  REQUIRE(TF_CheckpointReaderSize(reader) == 3);
  const char* name = TF_CheckpointReaderGetVariable(reader, 2);
  CHECK(name == std::string("weights/.ATTRIBUTES/VARIABLE_VALUE"));
  CHECK(TF_CheckpointReaderHasTensor(reader, name));
  CHECK(TF_CheckpointReaderGetVariableDataType(reader, name) == TF_FLOAT);
  Dims dims(TF_CheckpointReaderGetVariableNumDims(reader, name));
  TF_CheckpointReaderGetVariableShape(reader, name, dims.data(), 2, status);
  CHECK(dims == Dims{3, 2});
  CHECK(TakeFloats(TF_CheckpointReaderGetTensor(reader, name, status)) == Floats{1, 2, 3, 4, 5, 6});

  TF_CheckpointReaderGetVariableShape(reader, name, dims.data(), 1, status);
  status.CheckFails(TF_INVALID_ARGUMENT);
  CHECK(TF_CheckpointReaderGetVariable(reader, 3) == nullptr);
  CHECK(TF_CheckpointReaderGetVariableNumDims(reader, "none") == -1);
  CHECK(TF_CheckpointReaderGetTensor(reader, "none", status) == nullptr);
  status.CheckFails(TF_NOT_FOUND);
  TF_DeleteCheckpointReader(reader);
}

// A model's files, as a program that embeds them has them.
struct Embedded {
  explicit Embedded(const std::filesystem::path& root) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
      if (entry.is_directory()) continue;
      std::ifstream file(entry.path(), std::ios::binary);
      files[entry.path().lexically_relative(root)].assign(std::istreambuf_iterator(file), {});
    }
  }

  Owned<TF_Session> LoadFromMemory() const {
    const auto copies = files;  // They are gone before the first run.
    std::vector<TN_MemoryFile> list;
    for (const auto& [path, bytes] : copies)
      list.push_back({path.c_str(), bytes.data(), bytes.size()});
    return Owned<TF_Session>(TN_LoadSessionFromMemory(
        nullptr, nullptr, list.data(), list.size(), &kTag, 1, SmallGraph().get(), nullptr, status));
  }

  Owned<TF_Session> LoadThroughCallbacks() {
    const auto size = [](void* self, const char* path, TF_Status* outcome) -> int64_t {
      const auto& all = static_cast<Embedded*>(self)->files;
      if (all.contains(path)) return all.at(path).size();
      TF_SetStatus(outcome, TF_NOT_FOUND, "not embedded");
      return 0;
    };
    const auto read = [](void* self, const char* path, int64_t offset, void* to, size_t count,
                         TF_Status* outcome) {
      const auto& model = *static_cast<Embedded*>(self);
      if (path == model.unreadable) return TF_SetStatus(outcome, TF_UNAVAILABLE, "try later");
      model.files.at(path).copy(static_cast<char*>(to), count, offset);
    };
    const TN_FileSource source = {this, size, read,
                                  [](void* self) { ++static_cast<Embedded*>(self)->releases; }};
    return Owned<TF_Session>(TN_LoadSessionFromSource(nullptr, nullptr, &source, &kTag, 1,
                                                      SmallGraph().get(), nullptr, status));
  }

  Tensor Run(TF_Session* session, const char* key, const Tensors& inputs) const {
    status.RequireOk();
    const TN_Signature* signature = TN_SignaturesFind(TN_SessionSignatures(session), key, status);
    return WithTensors(inputs, [&](TF_Tensor** in, TF_Tensor** out) {
      TN_SessionRunSignature(session, nullptr, signature, nullptr, in, inputs.size(), nullptr, out,
                             1, status);
    });
  }

  static constexpr const char* kTag = "serve";
  std::map<std::string, std::string> files;
  std::string unreadable;
  int releases = 0;
  Status status;
};

TEST_CASE("A model loads from memory or through callbacks, with its checkpoint and assets") {
  Embedded model("tests/models/vocabulary");
  const int64_t before = TN_BytesInUse();
  for (const bool from_memory : {true, false}) {
    const auto session = from_memory ? model.LoadFromMemory() : model.LoadThroughCallbacks();
    CHECK(ValueOf(model.Run(session.get(), "serving_default", {String("pear")})) == 20);
    CHECK(StringOf(model.Run(session.get(), "words", {})) == "apple\npear\n");
    CHECK(model.releases == 0);
  }
  CHECK(model.releases == 1);
  CHECK(TN_BytesInUse() == before);

  model.unreadable = "variables/variables.data-00000-of-00001";
  CHECK(model.LoadThroughCallbacks() == nullptr);
  model.status.CheckFails(TF_UNAVAILABLE, {model.unreadable, "try later"});
  CHECK(model.releases == 2);
  model.files[model.unreadable].resize(4);
  CHECK(model.LoadFromMemory() == nullptr);
  model.status.CheckFails(TF_OUT_OF_RANGE, {"cut short"});
  model.files.erase("saved_model.pb");
  CHECK(model.LoadFromMemory() == nullptr);
  model.status.CheckFails(TF_NOT_FOUND, {"saved_model.pb"});
}

}  // namespace
}  // namespace tenon::testing
