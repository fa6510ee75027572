#include "core/ops/linalg/decompositions_impl.h"

namespace tenon {

template void Qr<Complex128>(const Attrs&, Step&, int64_t);
template void Svd<Complex128>(const Attrs&, Step&, int64_t);
template void SelfAdjointEig<Complex128>(const Attrs&, Step&, int64_t);

}  // namespace tenon
