// The targets that read a file: checkpoints, and the command's inputs.

#include <unistd.h>

#include <filesystem>
#include <stdexcept>

#include "bindings/cli/json.h"
#include "bindings/cli/npy.h"
#include "core/base/file.h"
#include "core/io/byte_coding.h"
#include "core/io/checkpoint_reader.h"
#include "core/io/crc32c.h"
#include "tests/fuzz/targets.h"

namespace tenon::fuzz {
namespace {

struct ScratchFolder {
  ScratchFolder() { CreateDirectories(path); }
  ~ScratchFolder() { TryRemoveTree(path); }

  std::string path =
      std::filesystem::temp_directory_path() / ("tenon-fuzz-" + std::to_string(getpid()));
};

// Takes a block that ends in its compression byte, and returns its handle.
std::string AppendBlock(std::string& table, std::string_view block) {
  std::string handle;
  AppendVarint(handle, table.size());
  AppendVarint(handle, block.size() - 1);
  table += block;
  AppendFixed(table, MaskCrc32c(Crc32c(block)));
  return handle;
}

// A table of one block, with the right checksums, which random changes would never keep.
std::string TableAround(std::string_view block) {
  std::string table;
  const std::string handle = AppendBlock(table, block);
  std::string index = {0, 1, static_cast<char>(handle.size()), '\xff'};
  index += handle;
  AppendFixed<uint32_t>(index, 0);  // The one restart point.
  AppendFixed<uint32_t>(index, 1);
  const std::string index_handle = AppendBlock(table, index + '\0');
  const std::string empty = BuildTable({});
  std::string footer = index_handle + index_handle;
  footer.resize(40);
  return table + footer + empty.substr(empty.size() - 8);
}

// Only the exceptions by which the code refuses an input count as that.
template <typename Refusal, typename Body>
bool Succeeds(Body body) {
  try {
    body();
    return true;
  } catch (const Refusal&) {
    return false;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace

// The input is a byte of flags, the data file's length in two bytes, that file, and the index.
bool RunBundle(std::string_view input) {
  constexpr uint8_t kIndexIsOneBlock = 1, kIsOldFormat = 2;
  return Succeeds<Error>([&] {
    ByteReader in(input);
    const auto flags = in.Fixed<uint8_t>();
    const std::string_view data = in.Take(in.Fixed<uint16_t>());
    const bool is_block = (flags & kIndexIsOneBlock) != 0 && !in.rest().empty();
    const ScratchFolder folder;
    const std::string prefix = JoinPath(folder.path, "model");
    WriteWholeFile(BundleDataPath(prefix, 0, 1), data);
    WriteWholeFile((flags & kIsOldFormat) != 0 ? prefix : BundleIndexPath(prefix),
                   is_block ? TableAround(in.rest()) : std::string(in.rest()));
    CheckpointReader reader(prefix);
    for (const std::string_view name : reader.Names()) {
      Succeeds<Error>([&] { reader.Read({.name = name}); });
      Succeeds<Error>([&] { reader.Read({.name = name, .slice = "4 3 1,2:-"}); });
      Succeeds<Error>([&] { reader.Open({.name = name}).Next(1); });
    }
  });
}

bool RunNpy(std::string_view input) {
  return Succeeds<std::runtime_error>([&] { cli::FormatNpy(cli::ParseNpy(input)); });
}

// The first byte picks the type and the rank that the model asks for.
bool RunJson(std::string_view input) {
  if (input.empty()) return false;
  constexpr TF_DataType kTypes[] = {TF_FLOAT, TF_STRING, TF_INT64,     TF_BOOL,
                                    TF_HALF,  TF_UINT8,  TF_COMPLEX64, TF_UINT64};
  constexpr int64_t kDims[] = {-1, 2, 0};
  const auto choice = static_cast<uint8_t>(input[0]);
  const TN_TensorInfo info = {"x", "x:0", {}, kTypes[choice % 8], choice / 8 % 5 - 1, kDims};
  input.remove_prefix(1);
  const auto find = [&](const std::string&) -> const TN_TensorInfo& { return info; };
  const bool is_tensor = Succeeds<std::runtime_error>(
      [&] { cli::FormatJson(cli::ParseJsonTensor(input, info).get()); });
  return Succeeds<std::runtime_error>([&] { cli::ParseJsonTensors(input, find); }) || is_tensor;
}

}  // namespace tenon::fuzz
