#include <snappy.h>

#include <random>

#include "core/base/parallel.h"
#include "core/io/bundle_reader.h"
#include "core/io/bundle_writer.h"
#include "core/io/byte_coding.h"
#include "core/io/crc32c.h"
#include "core/io/saveable.h"
#include "core/io/tensor_slice.h"
#include "tests/io/support.h"

namespace tenon {
namespace {

std::string Hex(std::string_view bytes) {
  std::string hex;
  for (const uint8_t byte : bytes)
    hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return hex;
}

Tensor RandomBytes(int64_t count, int seed) {
  Tensor tensor(DType::kUint8, {count});
  std::mt19937 random(seed);
  for (uint8_t& byte : tensor.values<uint8_t>()) byte = random();
  return tensor;
}

std::string_view BytesOf(const Tensor& tensor) { return {tensor.data<char>(), tensor.bytes()}; }

std::vector<Tensor> ReadAll(const std::string& prefix) {
  BundleReader reader(prefix);
  std::vector<TensorRequest> requests;
  for (const std::string_view name : reader.Names()) requests.push_back({name});
  return reader.Read(requests);
}

TEST_CASE("CRC-32C is the same in hardware, in software and in parts") {
  CHECK(PortableCrc32c("123456789") == 0xe3069283);
  CHECK(MaskCrc32c(Crc32c("123456789")) == 0xc78ab0e5);
  const Tensor data = RandomBytes(80000, 1);
  for (const size_t size : {0, 1, 7, 8, 9, 24575, 24576, 24577, 79997}) {
    const std::string_view bytes = BytesOf(data).substr(3, size);
    const std::string_view head = bytes.substr(0, size / 3);
    const std::string_view tail = bytes.substr(size / 3);
    const uint32_t expected = PortableCrc32c(bytes);
    CHECK(Crc32c(bytes) == expected);
    CHECK(Crc32c(tail, Crc32c(head)) == expected);
    CHECK(JoinCrc32c(Crc32c(head), Crc32c(tail), tail.size()) == expected);
  }
}

TEST_CASE("Slices have TensorFlow's keys") {
  CHECK(Hex(TensorSlice::Parse("10 2 0,4:-").Key("p")) == "0070000101028084807f");
  CHECK(Hex(TensorSlice::Parse("200 63,64").Key(std::string("\0\xff", 2))) ==
        "0000ffff0000010101bfc040");
  CHECK(Hex(TensorSlice::Parse("99999999999999999 8192,36028797018963968").Key("")) ==
        "0000010101e02000ff8080000000000000");
}

TEST_CASE("A table of several blocks finds every key") {
  TableEntries entries;
  for (int i = 0; i < 3000; ++i) entries[StrCat("key/", i * 7)] = std::string(i % 500, 'v');
  const TempDirectory directory;
  WriteWholeFile(directory / "table", BuildTable(entries));
  const TableReader table(directory / "table");
  CHECK((table.ReadAll() == entries));
  for (int i = 0; i < 3000; i += 271) {
    CHECK(table.Find(StrCat("key/", i * 7)) == std::string(i % 500, 'v'));
  }
  CHECK(!table.Find("key/1"));
  CHECK(!table.Find("z"));
}

TEST_CASE("A table's blocks may be compressed") {
  std::string file;
  const auto append_block = [&](std::string_view key, std::string_view value) {
    std::string block(1, '\0');
    AppendVarint(block, key.size());
    AppendVarint(block, value.size());
    block.append(key).append(value);
    AppendFixed(block, uint64_t{1} << 32);  // One restart, at 0.
    std::string stored;
    snappy::Compress(block.data(), block.size(), &stored);
    std::string handle;
    AppendVarint(handle, file.size());
    AppendVarint(handle, stored.size());
    file += stored += '\1';
    AppendFixed(file, MaskCrc32c(Crc32c(stored)));
    return handle;
  };
  std::string footer =
      std::string(2, '\0') + append_block("b", append_block("a", std::string(900, 'x')));
  footer.resize(40);
  AppendFixed(footer, uint64_t{0xdb4775248b80fb57});
  const TempDirectory directory;
  WriteWholeFile(directory / "table", file + footer);
  CHECK(TableReader(directory / "table").Find("a") == std::string(900, 'x'));
}

TEST_CASE("Identical entries share memory, and those with only the same checksum do not") {
  // Any bytes that end in their own CRC have the same CRC.
  const auto with_fixed_crc = [](int seed) {
    Tensor tensor = RandomBytes((9 << 20) + 5, seed);
    const uint32_t crc = Crc32c(BytesOf(tensor).substr(0, tensor.bytes() - 4));
    std::memcpy(tensor.data() + tensor.bytes() - 4, &crc, 4);
    return tensor;
  };
  const Tensor first = with_fixed_crc(1);
  const Tensor second = with_fixed_crc(2);
  REQUIRE(Crc32c(BytesOf(first)) == Crc32c(BytesOf(second)));
  const TempDirectory directory;
  SaveCheckpoint(directory / "b",
                 std::vector<TensorToSave>{{"a", &first}, {"b", &second}, {"c", &first}});

  const CallScope scope(GENERATE(1, 2));
  const std::vector<Tensor> read = ReadAll(directory / "b");
  WriteWholeFile(directory / "b.data-00000-of-00001", "overwritten while in use");
  CHECK(Identical(read[0], first));
  CHECK(Identical(read[1], second));
  CHECK(read[2].data() == read[0].data());
}

TEST_CASE("Damage to a bundle is reported with the file's name") {
  const TempDirectory directory;
  const std::string prefix = directory / "bundle";
  const Tensor numbers = Tensor::Vector<float>({1, 2, 3});
  const Tensor words = Tensor::Vector<TString>({TString("ab"), TString(std::string(200, 'c'))});
  SaveCheckpoint(prefix, std::vector<TensorToSave>{{"copy", &numbers},
                                                   {"numbers", &numbers},
                                                   {"part", &numbers, "3 0,3"},
                                                   {"words", &words}});
  const std::string path = prefix + GENERATE(".index", ".data-00000-of-00001");
  const bool is_index = path.ends_with("index");
  const std::string intact = ReadWholeFile(path);
  const auto read = [&] {
    const std::vector<Tensor> tensors = ReadAll(prefix);
    CHECK(Identical(tensors.at(3), words));
  };

  for (size_t at = 0; at < intact.size(); ++at) {
    CAPTURE(at);
    std::string flipped = intact;
    flipped[at] ^= 0x10;
    WriteWholeFile(path, flipped);
    // The index has padding, and a block that nothing reads.
    const Error error = ErrorOf(read);
    if (!is_index || error.code() != Code::kOk) CheckError(error, Code::kDataLoss, path);
    WriteWholeFile(path, intact.substr(0, at));
    CheckError(ErrorOf(read), is_index ? Code::kDataLoss : Code::kOutOfRange, path);
  }
  std::filesystem::remove(path);
  CheckError(ErrorOf(read), Code::kNotFound, path);
}

TEST_CASE("Strings can be stored in slices, which TensorFlow cannot read back") {
  const TempDirectory directory;
  const Tensor words = Tensor::Vector<TString>({TString("a"), TString(std::string(40, 'b'))});
  const Tensor head = words.Slice(0, {1});
  const Tensor tail = words.Slice(1, {1});
  SaveCheckpoint(directory / "b",
                 std::vector<TensorToSave>{{"p", &tail, "2 1,1"}, {"p", &head, "2 0,1"}});
  CHECK(Identical(ReadAll(directory / "b").at(0), words));
}

TEST_CASE("Overlapping slices are refused") {
  const TempDirectory directory;
  const Tensor pair = Tensor::Vector<float>({1, 2});
  SaveCheckpoint(directory / "b",
                 std::vector<TensorToSave>{{"p", &pair, "3 0,2"}, {"p", &pair, "3 1,2"}});
  CheckError(ErrorOf([&] { ReadAll(directory / "b"); }), Code::kInternal, "overlap");
}

TEST_CASE("A failed save leaves the earlier bundle and no stray files") {
  const TempDirectory directory;
  const Tensor one = Tensor::Scalar(1.0F);
  SaveCheckpoint(directory / "b", std::vector<TensorToSave>{{"a", &one}});
  const std::vector<TensorToSave> twice = {{"b", &one}, {"b", &one}};
  CheckError(ErrorOf([&] { SaveCheckpoint(directory / "b", twice); }), Code::kInvalidArgument,
             "twice");
  CHECK(Hex(ReadWholeFile(directory / "b.data-00000-of-00001")) == "0000803f");
  CHECK(std::distance(std::filesystem::directory_iterator(directory.path()), {}) == 2);
}

}  // namespace
}  // namespace tenon
