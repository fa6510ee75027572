package tenon

// #include "bridge.h"
import "C"

import (
	"context"
	"fmt"
)

// Code is the kind of a failure. Test for one with errors.Is(err, tenon.NotFound).
type Code int

// The status codes of the C API.
const (
	Cancelled          Code = C.TF_CANCELLED
	Unknown            Code = C.TF_UNKNOWN
	InvalidArgument    Code = C.TF_INVALID_ARGUMENT
	DeadlineExceeded   Code = C.TF_DEADLINE_EXCEEDED
	NotFound           Code = C.TF_NOT_FOUND
	AlreadyExists      Code = C.TF_ALREADY_EXISTS
	PermissionDenied   Code = C.TF_PERMISSION_DENIED
	ResourceExhausted  Code = C.TF_RESOURCE_EXHAUSTED
	FailedPrecondition Code = C.TF_FAILED_PRECONDITION
	Aborted            Code = C.TF_ABORTED
	OutOfRange         Code = C.TF_OUT_OF_RANGE
	Unimplemented      Code = C.TF_UNIMPLEMENTED
	Internal           Code = C.TF_INTERNAL
	Unavailable        Code = C.TF_UNAVAILABLE
	DataLoss           Code = C.TF_DATA_LOSS
	Unauthenticated    Code = C.TF_UNAUTHENTICATED
)

var codeNames = [...]string{
	"ok", "cancelled", "unknown", "invalid argument", "deadline exceeded", "not found",
	"already exists", "permission denied", "resource exhausted", "failed precondition", "aborted",
	"out of range", "unimplemented", "internal", "unavailable", "data loss", "unauthenticated",
}

func (c Code) Error() string {
	if c < 0 || int(c) >= len(codeNames) {
		return fmt.Sprintf("code %d", int(c))
	}
	return codeNames[c]
}

// Is makes Cancelled match context.Canceled, and DeadlineExceeded context.DeadlineExceeded.
func (c Code) Is(target error) bool {
	return (c == Cancelled && target == context.Canceled) ||
		(c == DeadlineExceeded && target == context.DeadlineExceeded)
}

// Error is the type of this package's errors, apart from those of a caller's reader or writer.
type Error struct {
	Code    Code
	Message string
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }

func errorf(code Code, format string, args ...any) error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

func errClosed(what string) error { return errorf(FailedPrecondition, "the %s is closed", what) }

// errStopped is the error of a run whose context is done.
func errStopped(ctx context.Context) error {
	if ctx.Err() == context.DeadlineExceeded {
		return errorf(DeadlineExceeded, "the run's deadline has passed")
	}
	return errorf(Cancelled, "the run was cancelled")
}

// takeError deletes status, which may be nil, and returns its error if it has one.
func takeError(status *C.TF_Status) error {
	if status == nil {
		return nil
	}
	defer C.TF_DeleteStatus(status)
	if code := C.TF_GetCode(status); code != C.TF_OK {
		return &Error{Code(code), C.GoString(C.TF_Message(status))}
	}
	return nil
}

// check gives call a status, and returns the error that it sets.
func check(call func(*C.TF_Status)) error {
	status := C.TF_NewStatus()
	call(status)
	return takeError(status)
}

// use is check for a call that needs one object open. The error for a closed one calls it what.
func use(object *lifetime, what string, call func(*C.TF_Status)) error {
	if !object.acquire() {
		return errClosed(what)
	}
	defer object.release()
	return check(call)
}
