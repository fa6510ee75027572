#pragma once

#include <algorithm>
#include <catch2/catch.hpp>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/embedding/held_table.h"
#include "core/embedding/variable.h"

namespace tenon::embedding {

inline constexpr int kWidth = 4;
inline constexpr int kInitialRows = 7;
using RowValues = std::vector<float>;

inline Tensor InitialRows(float offset = 0) {
  Tensor rows(DType::kFloat, {kInitialRows, kWidth});
  for (int i = 0; i < kInitialRows; ++i) {
    std::fill_n(rows.data<float>() + i * kWidth, kWidth, offset + static_cast<float>(i));
  }
  return rows;
}

// A table with one slot, whose keys are integers or the same integers as text.
struct TestTable {
  explicit TestTable(TableOptions options, const std::string& name = "emb", float offset = 0)
      : key_dtype(options.key_dtype),
        primary(std::make_shared<EmbeddingVariable>(name, key_dtype, DType::kFloat, Shape{kWidth})),
        slot(std::make_shared<EmbeddingVariable>(
            name + (options.is_hash_table ? "/slots/Sum" : "/Sum"), key_dtype, DType::kFloat,
            Shape{kWidth})) {
    primary->Initialize(std::move(options), InitialRows(offset));
    slot->InitializeAsSlot(*primary, Tensor::Zeros(DType::kFloat, {kWidth}));
  }

  Table& table() const { return primary->table(); }

  Tensor KeyTensor(const std::vector<int64_t>& keys) const {
    if (key_dtype != DType::kString) return Tensor::FromInts(key_dtype, {std::ssize(keys)}, keys);
    Tensor texts(DType::kString, {std::ssize(keys)});
    for (size_t i = 0; i < keys.size(); ++i) {
      // Some are too long to lie inside a string's cell.
      texts.data<TString>()[i] = StrCat(keys[i], keys[i] % 3 == 0 ? std::string(30, '.') : "");
    }
    return texts;
  }
  int64_t NumberOf(int64_t key) const { return Keys(KeyTensor({key})).numbers()[0]; }

  std::vector<float> Read(const std::vector<int64_t>& keys, int column = 0) const {
    std::vector<float> rows(keys.size() * kWidth);
    table().Lookup(column, Keys(KeyTensor(keys)), reinterpret_cast<std::byte*>(rows.data()));
    return rows;
  }

  // Adds `amount` to each distinct key's row and slot.
  void Train(const std::vector<int64_t>& keys, float amount, int64_t step) const {
    const Tensor tensor = KeyTensor(keys);
    const UniqueKeys unique{Keys(tensor)};
    std::vector<int64_t> counts(unique.keys.size());
    for (const int32_t position : unique.position) ++counts[position];
    const int columns[] = {0, slot->column()};
    table().Train(columns, {unique.keys, counts, step},
                  [&](std::span<const int64_t> positions, std::span<std::byte* const> rows) {
                    for (std::byte* column : rows) {
                      auto* values = reinterpret_cast<float*>(column);
                      for (size_t i = 0; i < positions.size() * kWidth; ++i) values[i] += amount;
                    }
                  });
  }

  int64_t Remove(const std::vector<int64_t>& keys) const {
    return table().Remove(Keys(KeyTensor(keys)));
  }

  DType key_dtype;
  std::shared_ptr<EmbeddingVariable> primary;
  std::shared_ptr<EmbeddingVariable> slot;
};

inline void Save(const std::string& prefix, std::span<const TestTable> tables,
                 const SaveOptions& options = {}) {
  std::vector<Tensor> handles;
  handles.reserve(2 * tables.size());
  std::vector<TensorToSave> items;
  for (const TestTable& table : tables) {
    for (const auto& variable : {table.primary, table.slot}) {
      items.push_back(
          {variable->name(), &handles.emplace_back(Tensor::Holding(DType::kResource, variable))});
    }
  }
  SaveCheckpoint(prefix, items, options);
}

inline void Restore(const std::string& prefix, std::span<const TestTable> tables,
                    const RestoreOptions& options = {}) {
  std::vector<RestoreTarget> targets;
  for (const TestTable& table : tables) {
    for (const auto& variable : {table.slot, table.primary}) {
      targets.push_back({variable->name(), Tensor::Holding(DType::kResource, variable)});
    }
  }
  PreparedRestore(std::make_shared<CheckpointReader>(prefix), targets, options).Commit();
}

inline std::vector<int64_t> Range(int64_t begin, int64_t end) {
  std::vector<int64_t> keys;
  for (int64_t key = begin; key < end; ++key) keys.push_back(key);
  return keys;
}

}  // namespace tenon::embedding
