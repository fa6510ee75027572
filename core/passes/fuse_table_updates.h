#pragma once

#include "core/passes/ir.h"

namespace tenon {

// Joins one optimizer's steps on growing tables into _UpdateTables, which gives each table to a
// thread. One step alone has too little work to share out.
void FuseTableUpdates(Body& body);

}  // namespace tenon
