// Reading an operation's attributes.

#include <functional>

#include "c_api/handles.h"
#include "core/graph/confinement.h"

namespace tenon::c_api {

const AttrValue& AttrOf(TF_Operation* oper, const char* name, Code if_missing) {
  const Node& node = *Unwrap(NotNull(oper, "the operation"));
  const AttrValue* value = node.op->attrs.Find(NotNull(name, "the attribute's name"));
  if (value == nullptr)
    Fail(if_missing, node.op->name, " node '", node.name, "' has no attribute '", name, "'");
  return *value;
}

}  // namespace tenon::c_api

using namespace tenon;
using namespace tenon::c_api;

namespace {

// Calls `read` with the attribute, and names it in any error.
template <typename Read>
void ReadAttr(TF_Operation* oper, const char* name, TF_Status* status, Read read,
              Code if_missing = Code::kInvalidArgument) {
  Guard(status, [&] {
    const AttrValue& value = AttrOf(oper, name, if_missing);
    try {
      read(value);
    } catch (Error& error) {
      error.AddContext(StrCat("attribute '", name, "' of node '", Unwrap(oper)->name, "'"));
      throw;
    }
  });
}

// For the getters to which, in libtensorflow, a missing attribute is NOT_FOUND.
template <typename Read>
void FindAttr(TF_Operation* oper, const char* name, TF_Status* status, Read read) {
  ReadAttr(oper, name, status, read, Code::kNotFound);
}

template <typename T, typename Getter>
void GetOne(TF_Operation* oper, const char* name, T* out, TF_Status* status, Getter getter) {
  FindAttr(oper, name, status, [&](const AttrValue& value) {
    *NotNull(out, "the place for the value") = static_cast<T>(std::invoke(getter, value));
  });
}

template <typename T, typename Getter>
void GetMany(TF_Operation* oper, const char* name, T* out, int max_values, TF_Status* status,
             Getter getter) {
  ReadAttr(oper, name, status, [&](const AttrValue& value) {
    CopyOut(std::invoke(getter, value), out, max_values,
            [](auto item) { return static_cast<T>(item); });
  });
}

// Copies the items one after another into `storage`, and calls `note(index, start)` for each.
template <typename Item, typename T, typename Note>
void Pack(std::span<const Item> items, int max_items, std::span<T> storage, Note note) {
  for (int i = 0; i < std::min<int64_t>(max_items, std::ssize(items)); ++i) {
    const size_t size = items[i].end() - items[i].begin();
    Require(size <= storage.size(), "item ", i, " needs room for ", size,
            " values, but the storage has ", storage.size(), " left");
    std::ranges::copy(items[i], storage.begin());
    note(i, storage.data());
    storage = storage.subspan(size);
  }
}

int64_t TotalSize(const AttrValue& value) {
  int64_t total = 0;
  if (value.kind() == AttrKind::kString) {
    if (!value.is_list()) return std::ssize(value.String());
    for (const std::string& text : value.Strings()) total += std::ssize(text);
    return total;
  }
  if (value.kind() == AttrKind::kShape) {
    if (!value.is_list()) return value.GetShape().rank();
    for (const Shape& shape : value.Shapes()) total += std::ssize(shape.dims());
    return total;
  }
  return -1;
}

// A file does not say what an empty list is of, but the op may.
AttrKind KindOf(const AttrValue& value, const OpDef* def, std::string_view name) {
  if (value.kind() != AttrKind::kNone) return value.kind();
  Require(value.is_list(), "it has no value");
  if (def != nullptr) {
    const auto declared = std::ranges::find(def->attrs, name, &OpDef::Attr::name);
    if (declared != def->attrs.end()) return declared->kind;
  }
  return AttrKind::kString;
}

TF_Tensor* CopyOf(const Tensor& tensor) { return new TF_Tensor(tensor.Clone()); }

std::vector<std::string_view> AttrNames(const Node& node) {
  std::vector<std::string_view> names;
  for (const auto& [name, value] : node.op->attrs.entries()) {
    if (!IsHiddenAttr(name)) names.push_back(name);
  }
  return names;
}

}  // namespace

int TF_OperationGetNumAttrs(TF_Operation* oper) {
  if (oper == nullptr) return 0;
  return Guard(nullptr, [&] { return static_cast<int>(AttrNames(*Unwrap(oper)).size()); });
}

int TF_OperationGetAttrNameLength(TF_Operation* oper, int index) {
  if (oper == nullptr) return -1;
  const auto length = [&] { return static_cast<int>(AttrNames(*Unwrap(oper)).at(index).size()); };
  return Guard(nullptr, length, -1);
}

void TF_OperationGetAttrName(TF_Operation* oper, int index, char* name, TF_Status* status) {
  Guard(status, [&] {
    const Node& node = *Unwrap(NotNull(oper, "the operation"));
    const std::vector<std::string_view> names = AttrNames(node);
    const std::string_view* entry = ItemAt(names, index);
    if (entry == nullptr) {
      Fail(Code::kOutOfRange, "asked for attribute ", index, " of node '", node.name,
           "', which has ", names.size());
    }
    std::ranges::copy(*entry, NotNull(name, "the place for the name"));
  });
}

TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* oper, const char* name,
                                            TF_Status* status) {
  TF_AttrMetadata metadata = {};
  ReadAttr(oper, name, status, [&](const AttrValue& value) {
    const AttrKind kind = KindOf(value, Unwrap(oper)->op->def, name);
    const bool is_empty_list = value.is_list() && value.list_size() == 0;
    metadata.is_list = value.is_list() ? 1 : 0;
    metadata.list_size = value.is_list() ? static_cast<int64_t>(value.list_size()) : -1;
    metadata.type = static_cast<TF_AttrType>(kind);
    metadata.total_size = TotalSize(is_empty_list ? AttrValue::EmptyList(kind) : value);
  });
  return metadata;
}

void TF_OperationGetAttrInt(TF_Operation* oper, const char* name, int64_t* value,
                            TF_Status* status) {
  GetOne(oper, name, value, status, &AttrValue::Int);
}

void TF_OperationGetAttrIntList(TF_Operation* oper, const char* name, int64_t* values,
                                int max_values, TF_Status* status) {
  GetMany(oper, name, values, max_values, status, &AttrValue::Ints);
}

void TF_OperationGetAttrFloat(TF_Operation* oper, const char* name, float* value,
                              TF_Status* status) {
  GetOne(oper, name, value, status, &AttrValue::Float);
}

void TF_OperationGetAttrFloatList(TF_Operation* oper, const char* name, float* values,
                                  int max_values, TF_Status* status) {
  GetMany(oper, name, values, max_values, status, &AttrValue::Floats);
}

void TF_OperationGetAttrBool(TF_Operation* oper, const char* name, unsigned char* value,
                             TF_Status* status) {
  GetOne(oper, name, value, status, &AttrValue::Bool);
}

void TF_OperationGetAttrBoolList(TF_Operation* oper, const char* name, unsigned char* values,
                                 int max_values, TF_Status* status) {
  GetMany(oper, name, values, max_values, status, &AttrValue::Bools);
}

void TF_OperationGetAttrType(TF_Operation* oper, const char* name, TF_DataType* value,
                             TF_Status* status) {
  GetOne(oper, name, value, status, &AttrValue::Type);
}

void TF_OperationGetAttrTypeList(TF_Operation* oper, const char* name, TF_DataType* values,
                                 int max_values, TF_Status* status) {
  GetMany(oper, name, values, max_values, status, &AttrValue::Types);
}

void TF_OperationGetAttrString(TF_Operation* oper, const char* name, void* value, size_t max_length,
                               TF_Status* status) {
  ReadAttr(oper, name, status, [&](const AttrValue& attr) {
    const std::string_view text = std::string_view(attr.String()).substr(0, max_length);
    std::ranges::copy(text, Array(static_cast<char*>(value), std::ssize(text), "bytes").begin());
  });
}

void TF_OperationGetAttrStringList(TF_Operation* oper, const char* name, void** values,
                                   size_t* lengths, int max_values, void* storage,
                                   size_t storage_size, TF_Status* status) {
  ReadAttr(oper, name, status, [&](const AttrValue& attr) {
    const auto bytes = Array(static_cast<char*>(storage), storage_size, "bytes");
    Pack(attr.Strings(), max_values, bytes, [&](int i, char* start) {
      NotNull(values, "the array of values")[i] = start;
      NotNull(lengths, "the array of lengths")[i] = attr.Strings()[i].size();
    });
  });
}

void TF_OperationGetAttrShape(TF_Operation* oper, const char* name, int64_t* dims, int max_dims,
                              TF_Status* status) {
  FindAttr(oper, name, status, [&](const AttrValue& attr) {
    CopyOut(attr.GetShape().dims(), dims, max_dims, std::identity());
  });
}

void TF_OperationGetAttrShapeList(TF_Operation* oper, const char* name, int64_t** dims,
                                  int* num_dims, int max_shapes, int64_t* storage, int storage_size,
                                  TF_Status* status) {
  FindAttr(oper, name, status, [&](const AttrValue& attr) {
    Pack(attr.Shapes(), max_shapes, Array(storage, storage_size, "dimensions"),
         [&](int i, int64_t* start) {
           NotNull(dims, "the array of shapes")[i] = start;
           NotNull(num_dims, "the array of ranks")[i] = attr.Shapes()[i].rank();
         });
  });
}

void TF_OperationGetAttrTensor(TF_Operation* oper, const char* name, TF_Tensor** value,
                               TF_Status* status) {
  if (value != nullptr) *value = nullptr;
  FindAttr(oper, name, status, [&](const AttrValue& attr) {
    NotNull(value, "the place for the value");
    *value = CopyOf(attr.GetTensor());
  });
}

void TF_OperationGetAttrTensorList(TF_Operation* oper, const char* name, TF_Tensor** values,
                                   int max_values, TF_Status* status) {
  FindAttr(oper, name, status, [&](const AttrValue& attr) {
    const size_t count =
        std::min(Array(values, max_values, "values").size(), attr.Tensors().size());
    HandOver(attr.Tensors().first(count), values, TF_DeleteTensor, CopyOf);
  });
}
