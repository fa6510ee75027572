#include <cublasLt.h>
#include <cudnn.h>
#include <dlfcn.h>

#include <span>
#include <type_traits>
#include <unordered_map>

#include "core/base/error.h"
#include "core/cuda/descriptors.h"
#include "core/cuda/libraries.h"
#include "core/cuda/tuning.h"
#include "core/device/layer_bodies.h"

// clang-format off
#define TENON_LT_SYMBOLS(X)                                                                       \
  X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtGetStatusString) X(cublasLtMatmul)               \
  X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy)      \
  X(cublasLtMatmulDescSetAttribute) X(cublasLtMatmulPreferenceCreate)                             \
  X(cublasLtMatmulPreferenceDestroy) X(cublasLtMatmulPreferenceSetAttribute)                      \
  X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy) X(cublasLtMatrixLayoutSetAttribute)
#define TENON_DNN_SYMBOLS(X)                                                                      \
  X(cudnnCreate) X(cudnnDestroy) X(cudnnGetErrorString) X(cudnnSetStream)                         \
  X(cudnnCreateTensorDescriptor) X(cudnnDestroyTensorDescriptor) X(cudnnSetTensorNdDescriptor)    \
  X(cudnnCreateFilterDescriptor) X(cudnnDestroyFilterDescriptor) X(cudnnSetFilterNdDescriptor)    \
  X(cudnnCreateConvolutionDescriptor) X(cudnnDestroyConvolutionDescriptor)                        \
  X(cudnnSetConvolutionNdDescriptor) X(cudnnSetConvolutionGroupCount)                             \
  X(cudnnSetConvolutionMathType) X(cudnnConvolutionForward)                                       \
  X(cudnnGetConvolutionForwardAlgorithm_v7) X(cudnnGetConvolutionForwardWorkspaceSize)            \
  X(cudnnConvolutionBackwardData) X(cudnnGetConvolutionBackwardDataAlgorithm_v7)                  \
  X(cudnnGetConvolutionBackwardDataWorkspaceSize) X(cudnnConvolutionBackwardFilter)               \
  X(cudnnGetConvolutionBackwardFilterAlgorithm_v7)                                                \
  X(cudnnGetConvolutionBackwardFilterWorkspaceSize) X(cudnnCreatePoolingDescriptor)               \
  X(cudnnDestroyPoolingDescriptor) X(cudnnSetPoolingNdDescriptor) X(cudnnPoolingForward)          \
  X(cudnnBatchNormalizationForwardTraining) X(cudnnBatchNormalizationBackward)
// clang-format on

namespace tenon::device::cuda {
namespace {

// It never moves, so recorded graphs may keep its address. cuBLAS advises 32 MB for Hopper.
constexpr size_t kWorkspaceBytes = size_t{128} << 20;
constexpr size_t kMaxPlans = 4096;
// How many of a library's suggestions are timed.
constexpr int kMaxAlgorithms = 4;
// Both libraries take these as float32 for all our dtypes.
constexpr float kOne = 1;
constexpr float kZero = 0;

struct {
#define TENON_DECLARE(name) decltype(&::name) name;
  TENON_LT_SYMBOLS(TENON_DECLARE)
  TENON_DNN_SYMBOLS(TENON_DECLARE)
} api;

void Check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) throw NotSupported();
  throw Error(status == CUBLAS_STATUS_ALLOC_FAILED ? Code::kResourceExhausted : Code::kInternal,
              std::string(call) + " failed: " + api.cublasLtGetStatusString(status));
}

void Check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) throw NotSupported();
  const bool lacks_memory = status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                            status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  throw Error(lacks_memory ? Code::kResourceExhausted : Code::kInternal,
              std::string(call) + " failed: " + api.cudnnGetErrorString(status));
}

using cuda::Check;
#define TENON_CALL(name, ...) Check(api.name(__VA_ARGS__), #name)

template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <typename Status, typename Handle, typename... Parameters, typename Destroy,
          typename... Arguments>
Owned<Handle> Create(Status (*create)(Handle*, Parameters...), Destroy destroy,
                     Arguments... arguments) {
  Handle handle = nullptr;
  Check(create(&handle, arguments...), "creating a cuBLAS or cuDNN object");
  return {handle, destroy};
}

// What plans run with. Handles are made when first needed, since each takes memory.
struct Context {
  cublasLtHandle_t Lt() {
    if (lt == nullptr) lt = Create(api.cublasLtCreate, api.cublasLtDestroy);
    return lt.get();
  }
  cudnnHandle_t Dnn() {
    if (dnn != nullptr) return dnn.get();
    Owned<cudnnHandle_t> made = Create(api.cudnnCreate, api.cudnnDestroy);
    TENON_CALL(cudnnSetStream, made.get(), target.stream);
    return (dnn = made).get();
  }
  // cudaMalloc gives the 256-byte alignment that cuBLASLt demands.
  void* Workspace() {
    if (workspace != nullptr) return workspace.get();
    void* memory = nullptr;
    Check(cudaMalloc(&memory, kWorkspaceBytes), "allocating a workspace for cuBLAS and cuDNN");
    workspace.reset(memory, cudaFree);
    return memory;
  }

  Target target;
  Owned<cublasLtHandle_t> lt = nullptr;
  Owned<cudnnHandle_t> dnn = nullptr;
  std::shared_ptr<void> workspace = nullptr;
};

// In the order of the libraries' preference, and then our own.
using Ways = std::vector<Way>;

// Calls `add`, which may find that its library does not take the problem.
template <typename Add>
void IfSupported(Add add) {
  try {
    add();
  } catch (const NotSupported&) {
  }
}

template <typename Status, typename Object, typename Name, typename Value>
void Set(Status (*set)(Object*, Name, const void*, size_t), const std::shared_ptr<Object>& object,
         Name name, Value value) {
  Check(set(object.get(), name, &value, sizeof(value)), "setting a cuBLASLt attribute");
}

// Unless cuBLASLt `fuses` what it can of the tail, all of that is left to our kernel.
void AddLtWays(Context& context, const Gemm& gemm, const LtProblem& problem, const Command& command,
               bool fuses, Ways& ways) {
  const cudaDataType type = gemm.dtype == DType::kFloat  ? CUDA_R_32F
                            : gemm.dtype == DType::kHalf ? CUDA_R_16F
                                                         : CUDA_R_16BF;
  const auto layout = [&](const LtMatrix& matrix) {
    const auto made = Create(api.cublasLtMatrixLayoutCreate, api.cublasLtMatrixLayoutDestroy, type,
                             matrix.rows, matrix.columns, matrix.leading);
    const auto set = api.cublasLtMatrixLayoutSetAttribute;
    Set(set, made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(problem.batch));
    Set(set, made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
    return made;
  };
  const auto a = layout(problem.a);
  const auto b = layout(problem.b);
  const auto d = layout(problem.d);

  const bool uses_tf32 = command.allows_tf32 && gemm.dtype == DType::kFloat;
  const auto product =
      Create(api.cublasLtMatmulDescCreate, api.cublasLtMatmulDescDestroy,
             uses_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const auto set = api.cublasLtMatmulDescSetAttribute;
  const auto flip = [](const LtMatrix& matrix) -> int32_t {
    return matrix.is_transposed != 0 ? CUBLAS_OP_T : CUBLAS_OP_N;
  };
  Set(set, product, CUBLASLT_MATMUL_DESC_TRANSA, flip(problem.a));
  Set(set, product, CUBLASLT_MATMUL_DESC_TRANSB, flip(problem.b));
  Tail tail = {gemm.dtype, Count(gemm), gemm.n, gemm.activation};
  uint32_t epilogue = fuses && problem.bias_alignment != 0 ? CUBLASLT_EPILOGUE_BIAS : 0;
  const Instruction& activation = gemm.activation;
  // The ReLU of some TF32 kernels turns NaN into 0.
  if (fuses && !uses_tf32 && activation.function == Function::kClamp && activation.alpha == 0 &&
      activation.beta == INFINITY) {
    epilogue |= CUBLASLT_EPILOGUE_RELU;
    tail.activation = kNoActivation;
  } else if (fuses && activation.function == Function::kGeluTanh) {
    epilogue |= CUBLASLT_EPILOGUE_GELU;
    tail.activation = kNoActivation;
  }
  if (epilogue != 0) Set(set, product, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
  // The heuristic reads the bias's alignment off this pointer.
  if (fuses) Set(set, product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, command.pointers.at[kBias]);

  const auto limits =
      Create(api.cublasLtMatmulPreferenceCreate, api.cublasLtMatmulPreferenceDestroy);
  const auto limit = api.cublasLtMatmulPreferenceSetAttribute;
  Set(limit, limits, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes});
  // Otherwise partial sums of 16-bit floats may be added in 16 bits.
  Set(limit, limits, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto& [name, matrix] :
       {std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.a),
        std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.b),
        std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.c),
        std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.d)}) {
    Set(limit, limits, name, static_cast<uint32_t>(matrix.alignment));
  }
  cublasLtMatmulHeuristicResult_t choices[kMaxAlgorithms] = {};
  int found = 0;
  TENON_CALL(cublasLtMatmulAlgoGetHeuristic, context.Lt(), product.get(), a.get(), b.get(), d.get(),
             d.get(), limits.get(), kMaxAlgorithms, choices, &found);
  void* workspace = context.Workspace();
  for (const cublasLtMatmulHeuristicResult_t& choice : std::span(choices, found)) {
    if (choice.state != CUBLAS_STATUS_SUCCESS) continue;
    ways.push_back([=, &context](const Pointers& pointers) {
      void* const* p = pointers.at;
      if (fuses) Set(set, product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, p[kBias]);
      const bool adds = fuses && p[kResidual] != nullptr;
      TENON_CALL(cublasLtMatmul, context.Lt(), product.get(), &kOne, p[2], a.get(), p[1], b.get(),
                 adds ? &kOne : &kZero, adds ? p[kResidual] : p[0], d.get(), p[0], d.get(),
                 &choice.algo, workspace, kWorkspaceBytes, context.target.stream);
      LaunchTail(tail, p[0], fuses ? nullptr : p[kBias], fuses ? nullptr : p[kResidual],
                 context.target);
    });
  }
}

Ways WaysOf(Context& context, const Gemm& gemm, const LtProblem& problem, const Command& command) {
  Ways ways;
  IfSupported([&] { AddLtWays(context, gemm, problem, command, true, ways); });
  if (problem.bias_alignment != 0) {
    IfSupported([&] { AddLtWays(context, gemm, problem, command, false, ways); });
  }
  std::ranges::move(TiledWays(gemm, context.target), std::back_inserter(ways));
  return ways;
}

cudnnDataType_t DnnType(DType dtype) {
  if (dtype == DType::kFloat) return CUDNN_DATA_FLOAT;
  return dtype == DType::kHalf ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

Owned<cudnnTensorDescriptor_t> Descriptor(DType dtype, const DnnTensor& tensor) {
  auto made = Create(api.cudnnCreateTensorDescriptor, api.cudnnDestroyTensorDescriptor);
  TENON_CALL(cudnnSetTensorNdDescriptor, made.get(), DnnType(dtype), tensor.rank,
             tensor.dims.data(), tensor.strides.data());
  return made;
}

// The three convolutions' functions have one form: two sources, the convolution, then the result.
// This gives the best algorithms that fit the workspace, and only deterministic ones if it can.
template <typename Choice, typename List, typename Measure, typename... Descriptors>
auto Algorithms(cudnnHandle_t handle, List list, Measure measure, Descriptors... descriptors) {
  Choice choices[32];
  int count = 0;
  Check(list(handle, descriptors..., static_cast<int>(std::size(choices)), &count, choices),
        "listing cuDNN's convolution algorithms");
  std::vector<decltype(Choice::algo)> found;
  for (const bool must_repeat : {true, false}) {
    for (const Choice& choice : std::span(choices, count)) {
      size_t bytes = 0;
      if (found.size() < kMaxAlgorithms && choice.status == CUDNN_STATUS_SUCCESS &&
          (!must_repeat || choice.determinism == CUDNN_DETERMINISTIC) &&
          std::ranges::count(found, choice.algo) == 0 &&
          measure(handle, descriptors..., choice.algo, &bytes) == CUDNN_STATUS_SUCCESS &&
          bytes <= kWorkspaceBytes) {
        found.push_back(choice.algo);
      }
    }
    if (!found.empty()) break;
  }
  return found;
}

void AddDnnWays(Context& context, const Convolution& work, const DnnProblem& problem,
                const Command& command, Ways& ways) {
  const auto x = Descriptor(work.dtype, problem.input);
  const auto y = Descriptor(work.dtype, problem.output);
  const auto w = Create(api.cudnnCreateFilterDescriptor, api.cudnnDestroyFilterDescriptor);
  TENON_CALL(cudnnSetFilterNdDescriptor, w.get(), DnnType(work.dtype), CUDNN_TENSOR_NHWC,
             problem.weights.rank, problem.weights.dims.data());
  const auto conv =
      Create(api.cudnnCreateConvolutionDescriptor, api.cudnnDestroyConvolutionDescriptor);
  const DnnWindow& window = problem.window;
  TENON_CALL(cudnnSetConvolutionNdDescriptor, conv.get(), window.rank, window.pads.data(),
             window.strides.data(), window.dilations.data(), CUDNN_CROSS_CORRELATION,
             CUDNN_DATA_FLOAT);
  TENON_CALL(cudnnSetConvolutionGroupCount, conv.get(), problem.groups);
  // For float32, cuDNN's default allows TF32.
  TENON_CALL(cudnnSetConvolutionMathType, conv.get(),
             work.dtype != DType::kFloat ? CUDNN_TENSOR_OP_MATH
             : command.allows_tf32       ? CUDNN_DEFAULT_MATH
                                         : CUDNN_FMA_MATH);

  cudnnHandle_t handle = context.Dnn();
  void* workspace = context.Workspace();
  if (work.result == Convolution::Result::kOutput) {
    const Tail tail = {work.dtype, Count(work), work.groups * work.out_channels, work.activation};
    for (const auto algorithm : Algorithms<cudnnConvolutionFwdAlgoPerf_t>(
             handle, api.cudnnGetConvolutionForwardAlgorithm_v7,
             api.cudnnGetConvolutionForwardWorkspaceSize, x.get(), w.get(), conv.get(), y.get())) {
      ways.push_back([=, target = context.target](const Pointers& p) {
        TENON_CALL(cudnnConvolutionForward, handle, &kOne, x.get(), p.at[0], w.get(), p.at[1],
                   conv.get(), algorithm, workspace, kWorkspaceBytes, &kZero, y.get(), p.at[2]);
        LaunchTail(tail, p.at[2], p.at[kBias], p.at[kResidual], target);
      });
    }
  } else if (work.result == Convolution::Result::kImage) {
    for (const auto algorithm : Algorithms<cudnnConvolutionBwdDataAlgoPerf_t>(
             handle, api.cudnnGetConvolutionBackwardDataAlgorithm_v7,
             api.cudnnGetConvolutionBackwardDataWorkspaceSize, w.get(), y.get(), conv.get(),
             x.get())) {
      ways.push_back([=](const Pointers& p) {
        TENON_CALL(cudnnConvolutionBackwardData, handle, &kOne, w.get(), p.at[1], y.get(), p.at[2],
                   conv.get(), algorithm, workspace, kWorkspaceBytes, &kZero, x.get(), p.at[0]);
      });
    }
  } else {
    for (const auto algorithm : Algorithms<cudnnConvolutionBwdFilterAlgoPerf_t>(
             handle, api.cudnnGetConvolutionBackwardFilterAlgorithm_v7,
             api.cudnnGetConvolutionBackwardFilterWorkspaceSize, x.get(), y.get(), conv.get(),
             w.get())) {
      ways.push_back([=](const Pointers& p) {
        TENON_CALL(cudnnConvolutionBackwardFilter, handle, &kOne, x.get(), p.at[0], y.get(),
                   p.at[2], conv.get(), algorithm, workspace, kWorkspaceBytes, &kZero, w.get(),
                   p.at[1]);
      });
    }
  }
}

Ways WaysOf(Context& context, const Convolution& work, const DnnProblem& problem,
            const Command& command) {
  Ways ways;
  IfSupported([&] { AddDnnWays(context, work, problem, command, ways); });
  std::ranges::move(TiledWays(work, context.target), std::back_inserter(ways));
  return ways;
}

Ways WaysOf(Context& context, const Pooling& work, const DnnProblem& problem,
            const Command& /*command*/) {
  const auto x = Descriptor(work.dtype, problem.input);
  const auto y = Descriptor(work.dtype, problem.output);
  const auto pool = Create(api.cudnnCreatePoolingDescriptor, api.cudnnDestroyPoolingDescriptor);
  const DnnWindow& window = problem.window;
  TENON_CALL(cudnnSetPoolingNdDescriptor, pool.get(),
             work.is_max ? CUDNN_POOLING_MAX : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING,
             CUDNN_NOT_PROPAGATE_NAN, window.rank, window.sizes.data(), window.pads.data(),
             window.strides.data());
  return {[=, handle = context.Dnn()](const Pointers& p) {
    TENON_CALL(cudnnPoolingForward, handle, pool.get(), &kOne, x.get(), p.at[1], &kZero, y.get(),
               p.at[0]);
  }};
}

Ways WaysOf(Context& context, const BatchNorm& work, const DnnProblem& problem,
            const Command& /*command*/) {
  const auto x = Descriptor(work.dtype, problem.input);
  const auto vector = Descriptor(DType::kFloat, problem.weights);
  cudnnHandle_t handle = context.Dnn();
  if (work.is_gradient) {
    return {[=](const Pointers& pointers) {
      void* const* p = pointers.at;
      TENON_CALL(cudnnBatchNormalizationBackward, handle, CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero,
                 &kOne, &kZero, x.get(), p[1], x.get(), p[3], x.get(), p[0], vector.get(), p[2],
                 p[6], p[7], work.epsilon, p[4], p[5]);
    }};
  }
  // With a factor of 1 the running moments are the batch's, and the variance is the unbiased one.
  // Their old values are still multiplied by zero, so they must not be NaN.
  return {[=, stream = context.target.stream](const Pointers& pointers) {
    void* const* p = pointers.at;
    for (void* moment : {p[4], p[5]}) {
      Check(cudaMemsetAsync(moment, 0, work.channels * sizeof(float), stream), "cudaMemsetAsync");
    }
    TENON_CALL(cudnnBatchNormalizationForwardTraining, handle, CUDNN_BATCHNORM_SPATIAL, &kOne,
               &kZero, x.get(), p[1], x.get(), p[0], vector.get(), p[2], p[3], 1.0, p[4], p[5],
               work.epsilon, nullptr, nullptr);
  }};
}

template <typename... Parts>
std::string BytesOf(const Parts&... parts) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&parts), sizeof(parts)), ...);
  return bytes;
}

// What a plan depends on besides its problem, its dtype and TF32.
std::string Variety(const Gemm& work) { return BytesOf(work.activation); }
std::string Variety(const Convolution& work) { return BytesOf(work.result, work.activation); }
std::string Variety(const Pooling& work) { return BytesOf(work.is_max); }
std::string Variety(const BatchNorm& work) { return BytesOf(work.is_gradient, work.epsilon); }

template <typename Primitive>
concept ForLibrary = requires(Primitive work) { Describe(work, Pointers()); };

bool IsCapturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  Check(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace

std::string LoadLibraries() {
  std::string problems;
  void* library = nullptr;
  const auto note = [&](const std::string& problem) {
    problems += (problems.empty() ? "" : "; ") + problem;
    library = nullptr;
  };
  const auto open = [&](const std::string& name, const std::string& file) {
    library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) note(name + " did not load: " + dlerror());
  };
  const auto resolve = [&](auto& function, const char* name) {
    if (library == nullptr) return;
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(dlsym(library, name));
    if (function == nullptr) note(dlerror());
  };
#define TENON_RESOLVE(name) resolve(api.name, #name);
  open("cuBLAS", "libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR));
  TENON_LT_SYMBOLS(TENON_RESOLVE)
  open("cuDNN", "libcudnn.so." + std::to_string(CUDNN_MAJOR));
  TENON_DNN_SYMBOLS(TENON_RESOLVE)
  return problems;
}

struct Libraries::State {
  // Null if the command is not for a library.
  template <typename Primitive>
  Way* FindPlan(const Primitive& work, const Command& command) {
    if constexpr (ForLibrary<Primitive>) {
      const auto problem = Describe(work, command.pointers);
      if (!problem) return nullptr;
      static_assert(std::has_unique_object_representations_v<std::decay_t<decltype(*problem)>>);
      const Pointers& p = command.pointers;
      const std::string key =
          BytesOf(*problem, command.work->index(), work.dtype, command.allows_tf32, device,
                  p.at[kBias] != nullptr, p.at[kResidual] != nullptr) +
          Variety(work);
      if (const auto known = plans.find(key); known != plans.end()) return &known->second;
      // Choosing runs the work. Only the recording fails here.
      if (IsCapturing(context.target.stream)) throw Error(Code::kInternal, "a plan was evicted");
      if (plans.size() == kMaxPlans) plans.clear();
      Ways ways;
      IfSupported([&] { ways = WaysOf(context, work, *problem, command); });
      Way chosen = ChooseWay(key, ways, p, context.target.stream);
      return &(plans[key] = std::move(chosen));
    } else {
      return nullptr;
    }
  }

  const int device;
  Context context;
  // Empty where nothing takes the problem.
  std::unordered_map<std::string, Way> plans = {};
};

Libraries::Libraries(int device, Target target) : state_(new State{device, {target}}) {}

Libraries::~Libraries() = default;

bool Libraries::IsReadyFor(const Work& work) const {
  const Context& context = state_->context;
  if (std::holds_alternative<Gemm>(work)) return context.lt && context.workspace;
  const auto is_for_library = []<typename Primitive>(const Primitive&) {
    return ForLibrary<Primitive>;
  };
  return !std::visit(is_for_library, work) || (context.dnn && context.workspace);
}

void Libraries::Prepare(const Work& work) {
  Context& context = state_->context;
  context.Workspace();
  std::holds_alternative<Gemm>(work) ? void(context.Lt()) : void(context.Dnn());
}

bool Libraries::Run(const Command& command) {
  Way* plan =
      std::visit([&](const auto& work) { return state_->FindPlan(work, command); }, *command.work);
  if (plan == nullptr || !*plan) return false;
  try {
    (*plan)(command.pointers);
    return true;
  } catch (const NotSupported&) {
    *plan = nullptr;
    return false;
  }
}

}  // namespace tenon::device::cuda
