/* TF_TString and its inline helpers. Clients include them by either header's name. */
#ifndef TENSORFLOW_CORE_PLATFORM_CTSTRING_H_
#define TENSORFLOW_CORE_PLATFORM_CTSTRING_H_

#include "tensorflow/core/platform/ctstring_internal.h"

#endif /* TENSORFLOW_CORE_PLATFORM_CTSTRING_H_ */
