#pragma once

#include "core/session/session.h"

namespace tenon {

// Repairs a Keras 3 model that tf.saved_model.save wrote. Its checkpoint fills a copy of each
// weight, while its signatures read the originals, which nothing fills. The file still says what
// each copy was made from, in the copy's initialiser. Call it after `restore` has run. Returns
// whether it filled any. Only `again` overwrites the originals that have values.
bool FillTwinVariables(Session& session, const Node& restore, bool again = false);
// Gives the copies their originals' present values, before a save.
void RefreshTwinVariables(Session& session, const Node& restore);

}  // namespace tenon
