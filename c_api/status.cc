#include <cerrno>
#include <new>
#include <stdexcept>
#include <system_error>

#include "c_api/guard.h"
#include "core/base/printable.h"

namespace tenon::c_api {
namespace {

TF_Code CodeOfErrno(int error_number) {
  // clang-format off
  switch (error_number) {
    case 0:
      return TF_OK;
    case ECANCELED:
      return TF_CANCELLED;
    case E2BIG: case EDESTADDRREQ: case EDOM: case EFAULT: case EILSEQ: case EINVAL:
    case ENAMETOOLONG: case ENOPROTOOPT: case ENOSTR: case ENOTSOCK: case ENOTTY: case EPROTOTYPE:
    case ESPIPE:
      return TF_INVALID_ARGUMENT;
    case ETIME: case ETIMEDOUT:
      return TF_DEADLINE_EXCEEDED;
    case ENODEV: case ENOENT: case ENXIO: case ESRCH:
      return TF_NOT_FOUND;
    case EADDRNOTAVAIL: case EALREADY: case EEXIST:
      return TF_ALREADY_EXISTS;
    case EACCES: case EPERM: case EROFS:
      return TF_PERMISSION_DENIED;
    case EDQUOT: case EMFILE: case EMLINK: case ENFILE: case ENOBUFS: case ENODATA: case ENOMEM:
    case ENOSPC: case ENOSR: case EUSERS:
      return TF_RESOURCE_EXHAUSTED;
    case EADDRINUSE: case EBADF: case EBUSY: case ECHILD: case EISCONN: case EISDIR: case ENOTBLK:
    case ENOTCONN: case ENOTDIR: case ENOTEMPTY: case EPIPE: case ESHUTDOWN: case ETXTBSY:
      return TF_FAILED_PRECONDITION;
    case EDEADLK: case ESTALE:
      return TF_ABORTED;
    case EFBIG: case EOVERFLOW: case ERANGE:
      return TF_OUT_OF_RANGE;
    case EAFNOSUPPORT: case ENOSYS: case ENOTSUP: case EPFNOSUPPORT: case EPROTONOSUPPORT:
    case ESOCKTNOSUPPORT: case EXDEV:
      return TF_UNIMPLEMENTED;
    case EAGAIN: case ECONNABORTED: case ECONNREFUSED: case ECONNRESET: case EHOSTDOWN:
    case EHOSTUNREACH: case EINTR: case ENETDOWN: case ENETRESET: case ENETUNREACH: case ENOLCK:
    case ENOLINK: case ENONET:
      return TF_UNAVAILABLE;
    default:
      return TF_UNKNOWN;
  }
  // clang-format on
}

// Messages quote names from models, and end up in terminals and logs.
void SetEscaped(TF_Status* status, TF_Code code, const char* message) noexcept try {
  TF_SetStatus(status, code, Printable(message).c_str());
} catch (const std::bad_alloc&) {
  TF_SetStatus(status, code, "");
}

}  // namespace

void ReportCurrentException(TF_Status* status) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    SetEscaped(status, static_cast<TF_Code>(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::length_error&) {
    TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::exception& error) {
    TF_SetStatus(status, TF_INTERNAL, error.what());
  } catch (...) {
    TF_SetStatus(status, TF_INTERNAL, "unknown exception");
  }
}

}  // namespace tenon::c_api

using tenon::c_api::Guard;

TF_Status* TF_NewStatus() { return new (std::nothrow) TF_Status; }

void TF_DeleteStatus(TF_Status* status) { delete status; }

TF_Code TF_GetCode(const TF_Status* status) { return status->code; }

const char* TF_Message(const TF_Status* status) { return status->message.c_str(); }

void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  if (status == nullptr) return;
  if (code == TF_OK) {
    status->Reset();
    return;
  }
  status->code = code;
  status->payloads.clear();
  try {
    status->message = message != nullptr ? message : "";
  } catch (const std::bad_alloc&) {
    status->message.clear();
  }
}

void TF_SetStatusFromIOError(TF_Status* status, int error_number, const char* context) {
  Guard(status, [&] {
    const std::string message =
        tenon::StrCat(context, "; ", std::generic_category().message(error_number));
    TF_SetStatus(status, tenon::c_api::CodeOfErrno(error_number), message.c_str());
  });
}

void TF_SetPayload(TF_Status* status, const char* key, const char* value) {
  if (status->code == TF_OK || key == nullptr || value == nullptr) return;
  Guard(nullptr, [&] { status->payloads[key] = value; });
}

void TF_ForEachPayload(const TF_Status* status, TF_PayloadVisitor visitor, void* context) {
  for (const auto& [key, value] : status->payloads) visitor(key.c_str(), value.c_str(), context);
}
