#include "core/ops/linalg/decompositions_impl.h"

namespace tenon {

template void Qr<double>(const Attrs&, Step&, int64_t);
template void Svd<double>(const Attrs&, Step&, int64_t);
template void SelfAdjointEig<double>(const Attrs&, Step&, int64_t);

}  // namespace tenon
