// Confining models, and the copies that a front end makes of their nodes.

#include "core/graph/confinement.h"

#include "c_api/graph_handles.h"
#include "c_api/session_handles.h"
#include "core/base/memory_budget.h"
#include "core/base/printable.h"
#include "core/graph/function.h"

using namespace tenon;
using namespace tenon::c_api;

void TN_SessionOptionsAllowPath(TF_SessionOptions* options, const char* path) {
  // Loading refuses an empty path.
  Guard(nullptr, [&] {
    NotNull(options, "the options")->impl.allowed_paths.emplace_back(path != nullptr ? path : "");
  });
}

void TN_SessionOptionsSetTrustModel(TF_SessionOptions* options, bool trust) {
  if (options != nullptr) options->impl.trusts_model = trust;
}

void TN_SessionOptionsSetMemoryLimit(TF_SessionOptions* options, int64_t bytes) {
  if (options != nullptr) options->impl.memory_limit = std::max<int64_t>(bytes, 0);
}

TF_Buffer* TN_EscapeText(const char* text, size_t length) {
  return Guard(nullptr, [&] { return NewBuffer(Printable(BytesAt(text, length))); });
}

TN_Confinement* TN_NewConfinement(const char* directory, const TF_SessionOptions* options,
                                  TF_Status* status) {
  return Guard(status, [&] {
    return new TN_Confinement{Confine(NotNull(directory, "the directory"), OptionsOf(options))};
  });
}

TN_Confinement* TN_SessionConfinement(const TF_Session* session) {
  if (session == nullptr || session->signatures.model.confinement == nullptr) return nullptr;
  return Guard(nullptr, [&] { return new TN_Confinement{session->signatures.model.confinement}; });
}

void TN_DeleteConfinement(TN_Confinement* confinement) { delete confinement; }

void TN_ConfinementFinishLoading(TN_Confinement* confinement) {
  if (confinement != nullptr) confinement->impl->FinishLoading();
}

TF_Function* TN_ImportConfinedFunction(const void* function_def, size_t length,
                                       const TN_Confinement* confinement, int num_own_inputs,
                                       TF_Status* status) {
  return Guard(status, [&] {
    const AttrValue mark = MarkOf(NotNull(confinement, "the confinement")->impl);
    Require(num_own_inputs >= 0, "the number of the model's own inputs is ", num_own_inputs);
    return new TF_Function{ParseFunction(BytesAt(function_def, length))
                               ->WithAttr(kConfinementAttr, mark)
                               ->WithAttr(kOwnInputsAttr, num_own_inputs)};
  });
}
