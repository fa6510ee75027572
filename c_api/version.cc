#include "tenon/tenon.h"

const char* TF_Version() { return "2.19.1"; }

const char* TN_Version() { return TN_VERSION; }
