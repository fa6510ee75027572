#pragma once

#include "core/session/session.h"

namespace tenon {

// Repairs a Keras 3 model that tf.saved_model.save wrote. Its checkpoint fills a copy of each
// weight, while its signatures read the originals, which nothing fills. The file still says what
// each copy was made from, in the copy's initialiser. Call it after `restore` has run.
void FillTwinVariables(Session& session, const Node& restore);
// Gives the copies their originals' present values, before a save.
void RefreshTwinVariables(Session& session, const Node& restore);

}  // namespace tenon
