// The op table as plain structs, and the definitions that generators of bindings read.

#include <list>
#include <map>

#include "c_api/graph_handles.h"
#include "core/graph/api_defs.h"
#include "core/graph/function.h"
#include "core/ops/builtin.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_ApiDefMap {
  ApiDefMap impl;
};

namespace {

bool IsPublic(std::string_view op) {
  return !op.starts_with('_') && BuiltinOps().Find(op) != nullptr;
}

std::vector<std::string_view> PublicOps() {
  std::vector<std::string_view> names = BuiltinOps().Names();
  std::erase_if(names, [](std::string_view name) { return name.starts_with('_'); });
  return names;
}

template <typename T>
std::span<const T> OneOrMany(const AttrValue& value, const T& (AttrValue::*one)() const,
                             std::span<const T> (AttrValue::*many)() const) {
  return value.is_list() ? (value.*many)() : std::span(&(value.*one)(), 1);
}

// The arrays behind a TN_AttrValues. Text and dimensions stay in the op table.
struct Values {
  void Add(const AttrValue& value) {
    if (value.is_list() && value.list_size() == 0) return;
    switch (value.kind()) {
      case AttrKind::kString:
        return AddStrings(OneOrMany(value, &AttrValue::String, &AttrValue::Strings));
      case AttrKind::kInt:
        if (!value.is_list()) return ints.push_back(value.Int());
        return ints.assign(value.Ints().begin(), value.Ints().end());
      case AttrKind::kBool:
        if (!value.is_list()) return ints.push_back(value.Bool() ? 1 : 0);
        return ints.assign(value.Bools().begin(), value.Bools().end());
      case AttrKind::kFloat:
        if (!value.is_list()) return floats.push_back(value.Float());
        return floats.assign(value.Floats().begin(), value.Floats().end());
      case AttrKind::kType:
        if (!value.is_list()) return ints.push_back(Wrap(value.Type()));
        for (const DType dtype : value.Types()) ints.push_back(Wrap(dtype));
        return;
      case AttrKind::kShape:
        for (const Shape& shape : OneOrMany(value, &AttrValue::GetShape, &AttrValue::Shapes)) {
          shapes.push_back(ViewOf(shape));
        }
        return;
      case AttrKind::kTensor:
        for (const Tensor& tensor : OneOrMany(value, &AttrValue::GetTensor, &AttrValue::Tensors)) {
          tensors.push_back(&owned_tensors.emplace_back(tensor.Clone()));
        }
        return;
      default:
        for (const auto& function : OneOrMany(value, &AttrValue::Function, &AttrValue::Functions)) {
          AddStrings({&function.name, 1});
        }
    }
  }

  void AddStrings(std::span<const std::string> texts) {
    for (const std::string& text : texts) strings.push_back({text.c_str(), text.size()});
  }

  TN_AttrValues View() const {
    const size_t count =
        ints.size() + floats.size() + strings.size() + shapes.size() + tensors.size();
    return {static_cast<int>(count), ints.data(),   floats.data(),
            strings.data(),          shapes.data(), tensors.data()};
  }

  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::vector<TF_StringView> strings;
  std::vector<TN_Shape> shapes;
  std::vector<const TF_Tensor*> tensors;
  std::list<TF_Tensor> owned_tensors;
};

class OpInfo {
 public:
  explicit OpInfo(const OpDef& def) : inputs_(ArgsOf(def.inputs)), outputs_(ArgsOf(def.outputs)) {
    for (const OpDef::Attr& attr : def.attrs) AddAttr(attr);
    view_ = {def.name.c_str(), static_cast<int>(inputs_.size()),
             inputs_.data(),   static_cast<int>(outputs_.size()),
             outputs_.data(),  static_cast<int>(attrs_.size()),
             attrs_.data(),    IsStateful(def)};
  }

  const TN_OpInfo* view() const { return &view_; }

 private:
  static std::vector<TN_OpArg> ArgsOf(const std::vector<OpDef::Arg>& args) {
    std::vector<TN_OpArg> views;
    views.reserve(args.size());
    for (const OpDef::Arg& arg : args) {
      views.push_back({arg.name.c_str(), Wrap(arg.dtype), arg.type_attr.c_str(),
                       arg.number_attr.c_str(), arg.type_list_attr.c_str(), arg.is_ref});
    }
    return views;
  }

  void AddAttr(const OpDef::Attr& attr) {
    Values& default_value = values_.emplace_back();
    if (attr.default_value) default_value.Add(*attr.default_value);
    Values& allowed = values_.emplace_back();
    allowed.AddStrings(attr.allowed_strings);
    for (int i = 0; i < kNumDTypes; ++i) {
      if (Contains(attr.allowed_types, static_cast<DType>(i))) allowed.ints.push_back(i);
    }
    attrs_.push_back({attr.name.c_str(), static_cast<TF_AttrType>(attr.kind), attr.is_list,
                      attr.default_value.has_value(), attr.minimum.has_value(),
                      attr.minimum.value_or(0), default_value.View(), allowed.View()});
  }

  std::vector<TN_OpArg> inputs_;
  std::vector<TN_OpArg> outputs_;
  std::vector<TN_OpAttr> attrs_;
  std::list<Values> values_;
  TN_OpInfo view_;
};

}  // namespace

TN_Strings* TN_OpNames() {
  return Guard(nullptr, [] {
    const std::vector<std::string_view> names = PublicOps();
    return new TN_Strings{{names.begin(), names.end()}};
  });
}

const TN_OpInfo* TN_FindOp(const char* name) {
  return Guard(nullptr, [&]() -> const TN_OpInfo* {
    if (name == nullptr || !IsPublic(name)) return nullptr;
    // Never destroyed, since other threads may read it while the process exits.
    static auto& infos = *new std::map<const OpDef*, OpInfo>;
    static std::mutex mutex;
    const OpDef& def = BuiltinOps().Get(name);
    const std::lock_guard lock(mutex);
    return infos.try_emplace(&def, def).first->second.view();
  });
}

TF_ApiDefMap* TF_NewApiDefMap(TF_Buffer* op_list, TF_Status* status) {
  return Guard(status, [&] { return new TF_ApiDefMap{ApiDefMap(BytesOf(op_list, "the OpList"))}; });
}

void TF_DeleteApiDefMap(TF_ApiDefMap* map) { delete map; }

void TF_ApiDefMapPut(TF_ApiDefMap* map, const char* text, size_t length, TF_Status* status) {
  Guard(status, [&] { NotNull(map, "the map")->impl.Put(BytesAt(text, length)); });
}

TF_Buffer* TF_ApiDefMapGet(TF_ApiDefMap* map, const char* name, size_t length, TF_Status* status) {
  return Guard(status, [&] {
    const std::optional<std::string> def = NotNull(map, "the map")->impl.Get(BytesAt(name, length));
    return def ? NewBuffer(*def) : nullptr;
  });
}

TF_Buffer* TF_GetAllRegisteredKernels(TF_Status* status) {
  return Guard(status, [] { return NewBuffer(SerializeKernelList(PublicOps())); });
}

TF_Buffer* TF_GetRegisteredKernelsForOp(const char* op_type, TF_Status* status) {
  return Guard(status, [&] {
    const std::string_view op = NotNull(op_type, "the op type");
    return NewBuffer(SerializeKernelList({&op, IsPublic(op) ? 1U : 0U}));
  });
}
