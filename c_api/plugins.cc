// What needs TensorFlow's own C++ internals: its plug-ins and its gRPC server.

#include "c_api/guard.h"
#include "tensorflow/c/c_api_experimental.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

void RefusePlugIn(const char* kind, TF_Status* status) {
  Guard(status, [&] {
    Fail(Code::kUnimplemented, "Tenon cannot load ", kind,
         " plug-ins, which are built against TensorFlow's own internals");
  });
}

void RefuseServer(TF_Status* status) {
  Guard(status, [] { Fail(Code::kUnimplemented, "Tenon does not have TensorFlow's gRPC server"); });
}

}  // namespace

TF_Library* TF_LoadLibrary(const char* /*path*/, TF_Status* status) {
  RefusePlugIn("op", status);
  return nullptr;
}

TF_Buffer TF_GetOpList(TF_Library* /*library*/) { return {}; }

void TF_DeleteLibraryHandle(TF_Library* /*library*/) {}

TF_Library* TF_LoadPluggableDeviceLibrary(const char* /*path*/, TF_Status* status) {
  RefusePlugIn("device", status);
  return nullptr;
}

void TF_DeletePluggableDeviceLibraryHandle(TF_Library* /*library*/) {}

void TF_RegisterFilesystemPlugin(const char* /*path*/, TF_Status* status) {
  RefusePlugIn("file system", status);
}

TF_Server* TF_NewServer(const void* /*server_def*/, size_t /*length*/, TF_Status* status) {
  RefuseServer(status);
  return nullptr;
}

void TF_ServerStart(TF_Server* /*server*/, TF_Status* status) { RefuseServer(status); }

void TF_ServerStop(TF_Server* /*server*/, TF_Status* status) { RefuseServer(status); }

void TF_ServerJoin(TF_Server* /*server*/, TF_Status* status) { RefuseServer(status); }

const char* TF_ServerTarget(TF_Server* /*server*/) { return ""; }

void TF_DeleteServer(TF_Server* /*server*/) {}

void TFE_ContextSetServerDef(TFE_Context* /*context*/, int /*keep_alive_secs*/,
                             const void* /*proto*/, size_t /*proto_len*/, TF_Status* status) {
  RefuseServer(status);
}
