// A layer that has no form or no layout still gives right answers, so only these tests notice.
#include <catch2/catch.hpp>

#include "core/cuda/cell_forms.h"
#include "core/cuda/layer_layout.h"

namespace tenon::device::cuda {
namespace {

using enum Function;
using Kind = CellForm::Kind;
using Source = Recurrence::Source;

// Writes a program whose results are h and c.
class Cell {
 public:
  int Apply(Function function, int x, int y = 0, float alpha = 0) {
    Map& cell = work_.cell;
    cell.instructions[cell.num_instructions] = {
        function, {static_cast<uint8_t>(x), static_cast<uint8_t>(y)}, alpha};
    return cell.num_instructions++;
  }
  int Constant(float value) { return Apply(kConstant, 0, 0, value); }
  int Bias() { return Load({}, 0); }
  int Input() { return Load({}, 1); }
  int Product(uint8_t gate) { return Load({Source::kGate, gate}, 0); }
  int Old(uint8_t result) { return Load({Source::kResult, result}, 1); }
  int Gate(Function function, uint8_t gate) {
    return Apply(function, Apply(kAdd, Input(), Product(gate)));
  }

  std::optional<CellForm> Read(int h, int c) {
    work_.cell.num_results = 2;
    work_.cell.operands[0].source = h;
    work_.cell.operands[1].source = c;
    return CellReader(work_).Read();
  }

 private:
  int Load(Source source, int64_t step_stride) {
    work_.sources[operands_] = source;
    work_.cell.operands[operands_].strides[0] = step_stride;
    return Apply(kLoad, operands_++);
  }

  Recurrence work_;
  int operands_ = 2;
};

TEST_CASE("an LSTM is recognised in either order, if its carry is its own") {
  const bool swaps = GENERATE(false, true);
  const uint8_t carried = GENERATE(0, 1);
  Cell cell;
  const auto pair = [&](Function function, int x, int y) {
    return swaps ? cell.Apply(function, y, x) : cell.Apply(function, x, y);
  };
  const int forget = pair(kAdd, cell.Gate(kIdentity, 1), cell.Constant(1));
  const int c = pair(kAdd, pair(kMul, cell.Apply(kSigmoid, forget), cell.Old(carried)),
                     pair(kMul, cell.Gate(kSigmoid, 0), cell.Gate(kTanh, 2)));
  const auto form = cell.Read(pair(kMul, cell.Gate(kSigmoid, 3), cell.Apply(kTanh, c)), c);
  REQUIRE(form.has_value() == (carried == 1));
  if (!form) return;
  CHECK(form->kind == Kind::kLstm);
  CHECK((form->gating.function == kSigmoid && form->activation.function == kTanh));
  CHECK((form->sums[0].gate == 1 && form->sums[0].constant == 1 && form->sums[2].gate == 2));
  CHECK((!form->is_carry[0] && form->is_carry[1]));
}

TEST_CASE("a GRU is recognised only if its two shares add up to one") {
  const float whole = GENERATE(1.0f, 2.0f);
  Cell cell;
  const int z = cell.Gate(kSigmoid, 0);
  const int inner = cell.Apply(kAdd, cell.Product(2), cell.Bias());
  const int reset = cell.Apply(kMul, cell.Gate(kSigmoid, 1), inner);
  const int fresh = cell.Apply(kTanh, cell.Apply(kAdd, cell.Input(), reset));
  const int h = cell.Apply(kAdd, cell.Apply(kMul, z, cell.Old(0)),
                           cell.Apply(kMul, cell.Apply(kSub, cell.Constant(whole), z), fresh));
  const auto form = cell.Read(h, h);
  CHECK((form && form->kind == Kind::kGru) == (whole == 1));
}

TEST_CASE("a simple cell has one sequence and no other result") {
  Cell cell;
  const int h = cell.Gate(kElu, 0);
  const auto form = cell.Read(h, cell.Apply(kIdentity, h));
  CHECK((form && form->kind == Kind::kSimple && form->activation.function == kElu));
  CHECK(!cell.Read(h, cell.Apply(kTanh, h)));
  const int longer = cell.Apply(kAdd, cell.Gate(kIdentity, 0), cell.Input());
  CHECK(!cell.Read(longer, longer));
}

TEST_CASE("every layer that is lowered to a Recurrence has a layout") {
  const Capacity capacity = {227 << 10, {0, 132, 66, 39, 32, 22, 17, 15, 15}};
  const int gates = GENERATE(1, 3, 4);
  const int batch = GENERATE(1, 67);
  for (int units = 1;
       Recurrence::LocalBytes(units, gates, Recurrence::kMaxParts) <= capacity.local_bytes;
       ++units) {
    CAPTURE(gates, batch, units);
    const LayerLayout layout =
        ChooseLayout({gates, units, batch}, capacity).value_or(LayerLayout{});
    REQUIRE(layout.width >= units);
    const int own_units = layout.warps * LayerLayout::kWarpLanes / layout.lanes;
    REQUIRE(layout.parts == DivideUp(units, own_units));
    REQUIRE((layout.parts <= Recurrence::kMaxParts && layout.rows <= layout.lanes));
  }
}

}  // namespace
}  // namespace tenon::device::cuda
