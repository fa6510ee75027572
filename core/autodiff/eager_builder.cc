#include "core/autodiff/eager_builder.h"

#include "core/autodiff/trace.h"
#include "core/base/small_array.h"

namespace tenon::autodiff {

Value EagerBuilder::Wrap(eager::Handle handle) {
  return {*this, std::make_shared<EagerValue>(std::move(handle))};
}

const eager::Handle& EagerBuilder::HandleOf(const Value& value) {
  value.builder();  // Throws if it is empty.
  return static_cast<const EagerValue&>(*value.impl()).handle;
}

Values EagerBuilder::Apply(std::string_view op, std::span<const Value> inputs, Attrs attrs) {
  SmallArray<const eager::Handle*> handles(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) handles[i] = &HandleOf(inputs[i]);
  std::vector<eager::Handle> outputs = context_.Execute(op, attrs, handles);
  Values values;
  values.reserve(outputs.size());
  for (eager::Handle& output : outputs) values.push_back(Wrap(std::move(output)));
  return values;
}

Value EagerBuilder::Constant(Tensor value) { return Wrap(eager::Handle(std::move(value))); }

Value EagerBuilder::DynamicShape(const Value& x, DType dtype) {
  return Constant(Tensor::FromInts(dtype, {x.rank()}, x.shape().dims()));
}

VariableType EagerBuilder::TypeOfVariable(const Value& handle) {
  return autodiff::TypeOfVariable(HandleOf(handle).tensor);
}

std::string EagerBuilder::WalkName() const { return StrCat("gradients_", walk_); }

}  // namespace tenon::autodiff
