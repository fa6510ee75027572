#include "core/graph/variable.h"
#include "core/io/checkpoint_state.h"
#include "core/io/saveable.h"
#include "tests/io/support.h"

namespace tenon {
namespace {

using Strings = std::vector<std::string>;

Tensor NewVariable(const Tensor& value) {
  auto variable = std::make_shared<Variable>("v", value.dtype());
  variable->Assign(value);
  return Tensor::Holding(DType::kResource, std::move(variable));
}

void FlipByte(const std::string& path, int64_t from_end) {
  std::string bytes = ReadWholeFile(path);
  bytes[bytes.size() - from_end] ^= 1;
  WriteWholeFile(path, bytes);
}

TEST_CASE("Entries are streamed side by side, and read back in chunks") {
  const TempDirectory directory;
  const int64_t count = GENERATE(0, 3, 70'000);
  const Dim declared = GENERATE_COPY(count, kUnknownDim);
  const auto word = [](int64_t i) { return std::string(i % 140, static_cast<char>('a' + i % 26)); };
  {
    BundleWriter writer(directory / "b");
    EntryWriter& words = writer.Begin("words", DType::kString, {declared});
    EntryWriter& rows = writer.Begin("rows", DType::kInt64, {declared, 2});
    writer.Add("whole", Tensor::Scalar(7));
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row[] = {i, -i};
      rows.AppendBytes(row, sizeof(row));
      words.AppendString(word(i));
    }
    writer.Commit();
  }
  CHECK(ListDirectory(directory.path()).size() == 2);

  CheckpointReader reader(directory / "b");
  CHECK(reader.Describe("rows").shape == Shape{count, 2});
  CHECK(reader.Read({"whole"}).ToInt() == 7);
  EntryReader rows = reader.Open({"rows", DType::kInt64});
  EntryReader words = reader.Open({"words", DType::kString});
  int64_t next = 0;
  int64_t wrong = 0;
  while (rows.rows_left() > 0) {
    const Tensor numbers = rows.Next(4099);
    const Tensor texts = words.Next(4099);
    for (int64_t i = 0; i < numbers.dim(0); ++i, ++next) {
      wrong += numbers.data<int64_t>()[2 * i + 1] != -next ? 1 : 0;
      wrong += texts.data<TString>()[i].view() != word(next) ? 1 : 0;
    }
  }
  CHECK(next == count);
  CHECK(wrong == 0);
}

TEST_CASE("A streamed entry must get just what it declared") {
  const TempDirectory directory;
  const float numbers[3] = {};
  BundleWriter writer(directory / "b");
  EntryWriter& entry = writer.Begin("pair", DType::kFloat, {2});
  CheckError(ErrorOf([&] { entry.AppendBytes(numbers, 12); }), Code::kInvalidArgument, "'pair'");
  entry.AppendBytes(numbers, 4);
  CheckError(ErrorOf([&] { writer.Commit(); }), Code::kInvalidArgument, "'pair'");
  CHECK(!CheckpointExists(directory / "b"));
}

TEST_CASE("The last chunk of a damaged entry fails") {
  const TempDirectory directory;
  const Tensor numbers = Tensor::Vector<float>({1, 2, 3});
  SaveCheckpoint(directory / "b", std::vector<TensorToSave>{{"numbers", &numbers}});
  FlipByte(directory / "b.data-00000-of-00001", 12);
  CheckpointReader reader(directory / "b");
  EntryReader entry = reader.Open({"numbers"});
  entry.Next(2);
  CheckError(ErrorOf([&] { entry.Next(2); }), Code::kDataLoss, "'numbers'");
}

TEST_CASE("A restore that fails changes no variable, and names the key") {
  const TempDirectory directory;
  const Tensor stored = Tensor::Vector<float>({1, 2});
  const Tensor other = Tensor::Vector<float>({3, 4});
  const Tensor handle = NewVariable(stored);
  SaveCheckpoint(directory / "b", std::vector<TensorToSave>{{"good", &handle}, {"last", &other}});

  const Tensor zeros = Tensor::Zeros(DType::kFloat, {2});
  const Tensor good = NewVariable(zeros);
  const auto restore = [&](const std::string& name, const Tensor& value) {
    const RestoreTarget targets[] = {{"good", good}, {name, NewVariable(value)}};
    return ErrorOf([&] {
      PreparedRestore(std::make_shared<CheckpointReader>(directory / "b"), targets).Commit();
    });
  };
  CheckError(restore("absent", zeros), Code::kNotFound, "'absent'");
  CheckError(restore("last", Tensor::Zeros(DType::kFloat, {3})), Code::kInvalidArgument, "'last'");
  CheckError(restore("last", Tensor::Zeros(DType::kInt32, {2})), Code::kInvalidArgument, "'last'");
  FlipByte(directory / "b.data-00000-of-00001", 1);
  CheckError(restore("last", zeros), Code::kDataLoss, "'last'");
  CHECK(Identical(good.object<Variable>().Read(), zeros));
  CHECK(restore("good", zeros).code() == Code::kOk);
  CHECK(Identical(good.object<Variable>().Read(), stored));
}

TEST_CASE("The state file may have a byte-order mark and CRLF") {
  const TempDirectory directory;
  WriteWholeFile(directory / "checkpoint",
                 "\xef\xbb\xbfmodel_checkpoint_path: \"m-2\"\r\n"
                 "all_model_checkpoint_paths: \"/elsewhere/m-1\"\r\n"
                 "all_model_checkpoint_paths: \"m-2\"\r\n");
  CHECK(ReadCheckpointState(directory.path())->paths ==
        Strings{"/elsewhere/m-1", directory / "m-2"});
  CHECK(!LatestCheckpoint(directory.path()));
  WriteWholeFile(directory / "checkpoint", "not a state");
  CHECK(!ReadCheckpointState(directory.path()));
}

TEST_CASE("Pruning spares a checkpoint in each span of hours, and takes no name as a pattern") {
  const TempDirectory directory;
  const Tensor one = Tensor::Scalar(1);
  const auto save = [&](const std::string& name) {
    SaveCheckpoint(directory / name, std::vector<TensorToSave>{{"a", &one}});
    return directory / name;
  };
  save("bystander");
  CheckpointState state = ResumeCheckpointState(directory.path(), 1);
  for (const auto& [name, minute] :
       {std::pair{"*", 10}, {"b", 70}, {"c", 80}, {"d", 140}, {"e", 150}}) {
    state = RecordCheckpoint(state, save(name), 60.0 * minute,
                             {.max_to_keep = 1, .keep_every_n_hours = 1});
  }
  Strings left = ListDirectory(directory.path());
  std::erase_if(left, [](const std::string& name) { return !name.ends_with(".index"); });
  CHECK(left == Strings{"b.index", "bystander.index", "d.index", "e.index"});
  CHECK(ResumeCheckpointState(directory.path(), 1e6).paths == Strings{directory / "e"});

  // The same checkpoint under another spelling is not pruned as an older one.
  RecordCheckpoint(state, save("./e"), 1e4, {.max_to_keep = 1});
  CHECK(CheckpointExists(directory / "e"));
}

}  // namespace
}  // namespace tenon
