// Sessions, SavedModels and signatures.

#include <atomic>
#include <thread>
#include <utility>

#include "tests/c_api/support.h"

namespace tenon::testing {
namespace {

Strings ToVector(const TN_Strings* strings) {
  Strings items;
  while (const char* item = TN_StringsAt(strings, items.size())) items.emplace_back(item);
  return items;
}

struct FrozenSession : FrozenGraph {
  TF_Tensor* Run(TF_Tensor* input, TF_Status* run_status) const {
    TF_Tensor* output = input;  // A failure must overwrite it.
    TF_SessionRun(session.get(), nullptr, &x, &input, 1, &y, &output, 1, nullptr, 0, nullptr,
                  run_status);
    return output;
  }

  TF_Output x = {Op("x"), 0};
  TF_Output y = {Op("y"), 0};
  Owned<TF_Session> session{TF_NewSession(graph.get(), nullptr, status)};
  Owned<TF_Tensor> good = FloatTensor({1, 2}, {1, 0});
};

struct Loaded {
  explicit Loaded(const std::string& name, const TF_SessionOptions* options = nullptr) {
    const char* tag = "serve";
    session.reset(TF_LoadSessionFromSavedModel(options, nullptr, ("tests/models/" + name).c_str(),
                                               &tag, 1, graph.get(), nullptr, status));
    status.RequireOk();
  }

  const TN_Signature* Find(const char* key) const {
    return TN_SignaturesFind(TN_SessionSignatures(session.get()), key, status);
  }

  TF_Tensor* Run(const char* key, const std::vector<const char*>& names,
                 const std::vector<TF_Tensor*>& values, const char* output_name,
                 const TN_RunOptions* options = nullptr) const {
    TF_Tensor* output = nullptr;
    TN_SessionRunSignature(session.get(), options, Find(key), names.data(), values.data(),
                           values.size(), &output_name, &output, 1, status);
    return output;
  }

  Status status;
  Owned<TF_Graph> graph{TF_NewGraph()};
  Owned<TF_Session> session;
};

TEST_CASE_METHOD(FrozenSession, "A session outlives its graph, and its results outlive it") {
  graph.reset();
  TF_Tensor* result = Run(good.get(), status);
  session.reset();
  CHECK(TakeFloats(result) == Floats{3, 4});
}

TEST_CASE_METHOD(FrozenSession, "A bad run gives a status and NULLs, and the next one works") {
  CHECK(Run(nullptr, status) == nullptr);
  status.CheckFails(TF_INVALID_ARGUMENT, {"input 0", "NULL"});
  CHECK(Run(FloatTensor({1, 3}, {1, 2, 3}).get(), status) == nullptr);
  status.CheckFails(TF_INVALID_ARGUMENT, {"product"});
  const FrozenGraph other;
  for (const TF_Output bad :
       {TF_Output{nullptr, 0}, TF_Output{y.oper, 1}, TF_Output{other.Op("y"), 0}}) {
    const TF_Output saved = std::exchange(y, bad);
    CHECK(Run(good.get(), status) == nullptr);
    CHECK(TF_GetCode(status) != TF_OK);
    y = saved;
  }
  CHECK(TakeFloats(Run(good.get(), status)) == Floats{3, 4});
  status.RequireOk();
}

TEST_CASE_METHOD(FrozenSession, "A run may have many fetches, and each is its own tensor") {
  const std::vector<TF_Output> fetches(40, x);
  std::vector<TF_Tensor*> results(fetches.size());
  TF_Tensor* input = good.get();
  TF_SessionRun(session.get(), nullptr, &x, &input, 1, fetches.data(), results.data(),
                fetches.size(), nullptr, 0, nullptr, status);
  status.RequireOk();
  for (TF_Tensor* result : results) {
    *static_cast<float*>(TF_TensorData(result)) += 1;
    CHECK(TakeFloats(result) == Floats{2, 0});
  }
}

TEST_CASE_METHOD(FrozenSession, "Closing a session while threads run it") {
  std::atomic<int> right = 0;
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      const Status own;
      while (const Owned<TF_Tensor> result{Run(good.get(), own)}) {
        ++(static_cast<float*>(TF_TensorData(result.get()))[1] == 4 ? right : wrong);
      }
      if (TF_GetCode(own) != TF_CANCELLED) ++wrong;
    });
  }
  while (right < 1000 && wrong == 0) std::this_thread::yield();
  TF_CloseSession(session.get(), status);
  threads.clear();
  CHECK(wrong == 0);
}

TEST_CASE_METHOD(FrozenGraph, "Session options") {
  const Owned<TF_SessionOptions> options(TF_NewSessionOptions());
  TF_SetConfig(options.get(), "\x10\x01\x28\x01", 4, status);
  status.RequireOk();
  TF_SetConfig(options.get(), "\xff", 1, status);
  status.CheckFails(TF_INVALID_ARGUMENT, {"ConfigProto"});
  TF_SetTarget(options.get(), "elsewhere");
  CHECK(TF_NewSession(graph.get(), options.get(), status) == nullptr);
  status.CheckFails(TF_UNIMPLEMENTED, {"elsewhere"});
}

TEST_CASE("Loading a SavedModel") {
  const Status status;
  const Owned<TF_Graph> graph(TF_NewGraph());
  const Owned<TF_Buffer> meta_graph(TF_NewBuffer());
  const auto load = [&](const std::vector<const char*>& tags, TF_Buffer* buffer) {
    return Owned<TF_Session>(TF_LoadSessionFromSavedModel(nullptr, nullptr, "tests/models/legacy",
                                                          tags.data(), tags.size(), graph.get(),
                                                          buffer, status));
  };
  CHECK(load({"eval"}, nullptr) == nullptr);
  status.CheckFails(TF_NOT_FOUND, {"serve", "cpu"});
  CHECK(load({"cpu", "eval"}, meta_graph.get()) != nullptr);
  CHECK_THAT(TextOf(meta_graph.get()), Catch::Contains("scores"));
  CHECK(load({"serve"}, nullptr) == nullptr);
  status.CheckFails(TF_INVALID_ARGUMENT, {"empty graph"});
}

TEST_CASE("A second session on a loaded graph has no variables") {
  const Loaded model("sampler");
  const Owned<TF_Session> second(TF_NewSession(model.graph.get(), nullptr, model.status));
  const Owned<TF_Tensor> x = FloatTensor({}, {1});
  TF_Tensor* input = x.get();
  TF_Tensor* output = nullptr;
  TN_SessionRunSignature(second.get(), nullptr, model.Find("accumulate"), nullptr, &input, 1,
                         nullptr, &output, 1, model.status);
  CHECK(output == nullptr);
  CHECK(TF_GetCode(model.status) != TF_OK);
}

TEST_CASE("Tag sets and signatures can be read without loading") {
  const Status status;
  const Owned<TN_TagSets> sets(TN_ReadTagSets("tests/models/legacy", status));
  REQUIRE(TN_TagSetsCount(sets.get()) == 2);
  CHECK(ToVector(TN_TagSetsAt(sets.get(), 1)) == Strings{"eval", "cpu"});

  const char* tag = "serve";
  const Owned<TN_Signatures> signatures(TN_ReadSignatures("tests/models/legacy", &tag, 1, status));
  CHECK(TN_SignaturesCount(signatures.get()) == 7);
  CHECK(TN_SignaturesAt(signatures.get(), 7) == nullptr);
  CHECK(TN_SignaturesFind(signatures.get(), "typo", status) == nullptr);
  status.CheckFails(TF_NOT_FOUND, {"typo", "serving_default", "ragged"});

  const auto input_names = [&](const char* key) {
    const TN_Signature* signature = TN_SignaturesFind(signatures.get(), key, status);
    Strings names;
    while (const TN_TensorInfo* info = TN_SignatureInput(signature, names.size())) {
      names.push_back(std::string(info->name) + " " + TN_DataTypeName(info->type));
    }
    return names;
  };
  CHECK(input_names("sparse") ==
        Strings{"s/indices int64", "s/values float32", "s/dense_shape int64"});
  CHECK(input_names("ragged") == Strings{"r/values float32", "r/row_splits_0 int64"});

  const auto unsupported = [&](const char* key) {
    const TN_Signature* signature = TN_SignaturesFind(signatures.get(), key, status);
    return ToVector(Owned<TN_Strings>(TN_SignatureUnsupportedOps(signature, status)).get());
  };
  CHECK(unsupported("callback") == Strings{"EagerPyFunc", "PyFunc"});
  CHECK(unsupported("serving_default").empty());
}

TEST_CASE("Running by signature, optimised or not") {
  const Owned<TF_SessionOptions> options(TF_NewSessionOptions());
  TN_SessionOptionsSetOptimize(options.get(), GENERATE(true, false));
  const Loaded model("sampler", options.get());
  const Owned<TF_Tensor> a = FloatTensor({2}, {5, 7});
  const Owned<TF_Tensor> b = FloatTensor({2}, {1, 2});
  CHECK(TakeFloats(model.Run("subtract", {"b", "a"}, {b.get(), a.get()}, "difference")) ==
        Floats{4, 5});

  model.Run("subtract", {"a", "c"}, {a.get(), b.get()}, "difference");
  model.status.CheckFails(TF_INVALID_ARGUMENT, {"no input 'c'", "'a', 'b'"});
  model.Run("subtract", {"a", "b"}, {a.get(), b.get()}, "sum");
  model.status.CheckFails(TF_INVALID_ARGUMENT, {"no output 'sum'", "'difference'"});
  model.Run("subtract", {"a", "a"}, {a.get(), b.get()}, "difference");
  model.status.CheckFails(TF_INVALID_ARGUMENT, {"twice"});
  model.Run("subtract", {"a"}, {a.get()}, "difference");
  model.status.CheckFails(TF_INVALID_ARGUMENT, {"'b' is missing"});
  model.Run("count", {"limit"}, {a.get()}, "reached");
  model.status.CheckFails(TF_INVALID_ARGUMENT, {"'limit'", "int64[]", "float32[2]"});
  model.Run("serving_default", {"x"}, {a.get()}, "y");
  model.status.CheckFails(TF_INVALID_ARGUMENT, {"'x'", "[?,3]", "[2]"});
}

TEST_CASE("A signature's faults fail only the runs that meet them") {
  const Loaded model("legacy");
  const Owned<TF_Tensor> x = FloatTensor({1}, {3});
  model.Run("wrong", {"x"}, {x.get()}, "y");
  model.status.CheckFails(TF_NOT_FOUND, {"gone:0"});
  model.Run("callback", {"x"}, {x.get()}, "called");
  CHECK_THAT(TF_Message(model.status), Catch::Contains("PyFunc"));
  CHECK(TakeFloats(model.Run("callback", {"x"}, {x.get()}, "y")) == Floats{6});
  CHECK(TakeFloats(model.Run("serving_default", {"x"}, {x.get()}, "y")) == Floats{6});
}

TEST_CASE("A timeout stops an endless loop") {
  const Loaded model("sampler");
  int64_t endless = INT64_MAX;
  const Owned<TF_Tensor> limit(
      TF_NewTensor(TF_INT64, nullptr, 0, &endless, sizeof endless, nullptr, nullptr));
  const Owned<TN_RunOptions> options(TN_NewRunOptions());
  TN_RunOptionsSetTimeout(options.get(), 5);
  model.Run("count", {"limit"}, {limit.get()}, "reached", options.get());
  model.status.CheckFails(TF_DEADLINE_EXCEEDED);
}

TEST_CASE_METHOD(FrozenSession, "A profile lists the steps of a run") {
  const Owned<TN_Profile> profile(TN_NewProfile());
  const Owned<TN_RunOptions> options(TN_NewRunOptions());
  TN_RunOptionsSetProfile(options.get(), profile.get());
  TF_Tensor* input = good.get();
  TF_Tensor* output = nullptr;
  TN_SessionRun(session.get(), options.get(), &x, &input, 1, &y, &output, 1, nullptr, 0, status);
  CHECK(TakeFloats(output) == Floats{3, 4});
  const int count = TN_ProfileCount(profile.get());
  REQUIRE(count > 0);
  CHECK(std::string(TN_ProfileAt(profile.get(), count - 1).output) == "float32[1,2]");
  CHECK(TN_ProfileAt(profile.get(), count).node == nullptr);
}

TEST_CASE_METHOD(FrozenSession, "A frozen graph gets a signature from its ends") {
  const Owned<TN_Signatures> signatures(TN_InferSignatures(graph.get(), nullptr, 0, status));
  const TN_Signature* signature = TN_SignaturesFind(signatures.get(), "serving_default", status);
  REQUIRE(TN_SignatureNumInputs(signature) == 1);
  REQUIRE(TN_SignatureNumOutputs(signature) == 1);
  CHECK(TN_SignatureOutput(signature, 0)->output.oper == y.oper);

  TF_Tensor* input = good.get();
  TF_Tensor* output = nullptr;
  TN_SessionRunSignature(session.get(), nullptr, signature, nullptr, &input, 1, nullptr, &output, 1,
                         status);
  CHECK(TakeFloats(output) == Floats{3, 4});
  TN_SessionRunSignature(FrozenSession().session.get(), nullptr, signature, nullptr, &input, 1,
                         nullptr, &output, 1, status);
  status.CheckFails(TF_INVALID_ARGUMENT, {"graph"});
}

}  // namespace
}  // namespace tenon::testing
