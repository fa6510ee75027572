// Every way of saving, with a fault at each of its file operations in turn.

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <optional>
#include <set>
#include <thread>

#include "core/base/file_changes.h"
#include "core/io/bundle_format.h"
#include "core/io/checkpoint_state.h"
#include "core/io/saveable.h"
#include "core/io/saved_model_writer.h"
#include "tests/io/support.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;
using Kind = FileChange::Kind;

enum class Fault : uint8_t {
  kNone,
  kFailure,   // That one operation fails.
  kFullDisk,  // From then on, whatever needs room fails; the first write gets half way.
  kKill,      // From then on, nothing has any effect; the first write gets half way.
  kPowerCut,  // Likewise, and what was written but never flushed is lost.
};

class FaultyDisk final : public FileInterceptor {
 public:
  FaultyDisk(Fault fault, int at, bool is_basic) : fault_(fault), at_(at), is_basic_(is_basic) {
    SetFileInterceptor(this);
  }
  ~FaultyDisk() override {
    SetFileInterceptor(nullptr);
    if (fault_ != Fault::kPowerCut) return;
    for (const std::string& path : unflushed_) {
      if (IsRegularFile(path)) fs::resize_file(path, 0);
    }
  }

  bool has_struck() const { return count_ > at_; }
  // Names that a power cut could still undo.
  const std::set<std::string>& unflushed_directories() const { return unflushed_directories_; }

  int64_t Intercept(const FileChange& change, FunctionRef<int64_t(size_t)> call) override {
    if (is_basic_ && (change.kind == Kind::kLink || change.kind == Kind::kExchange)) {
      return Refuse(EOPNOTSUPP);
    }
    const int number = count_++;
    const bool is_write = change.kind == Kind::kWrite;
    if (number == at_ && fault_ == Fault::kFailure) return Refuse(EIO);
    if (number >= at_ && fault_ > Fault::kFailure && !(number == at_ && is_write)) {
      const bool needs_room = change.kind != Kind::kRemove && change.kind != Kind::kClose;
      if (fault_ != Fault::kFullDisk) return Refuse(EIO);
      if (needs_room) return Refuse(ENOSPC);
    }
    Note(change);
    // The flush itself would only make the test slow.
    if (change.kind == Kind::kSync) return 0;
    return call(number == at_ ? (change.bytes + 1) / 2 : change.bytes);
  }

 private:
  static int64_t Refuse(int number) {
    errno = number;
    return -1;
  }

  void Note(const FileChange& change) {
    const std::string path(change.path);
    const std::string destination(change.destination);
    if (change.kind == Kind::kWrite) unflushed_.insert(path);
    if (change.kind == Kind::kSync) {
      unflushed_.erase(path);
      unflushed_directories_.erase(path);
    }
    if (change.kind == Kind::kCreateDirectory) unflushed_directories_.insert(DirectoryOf(path));
    if (destination.empty()) return;
    if (unflushed_.contains(path)) unflushed_.insert(destination);
    // Otherwise the index could outlive the names of its data.
    if (destination.ends_with(".index")) {
      CHECK(!unflushed_directories_.contains(DirectoryOf(destination)));
    }
    unflushed_directories_.insert(DirectoryOf(destination));
  }

  Fault fault_;
  int at_;
  bool is_basic_;  // Has neither hard links nor exchanges.
  int count_ = 0;
  std::set<std::string> unflushed_;
  std::set<std::string> unflushed_directories_;
};

// A real disk would take most of these tests' time.
fs::path QuickPlace() {
  return access("/dev/shm", W_OK) == 0 ? "/dev/shm" : fs::temp_directory_path();
}

// Runs `save` with each fault at each operation, on what `prepare` made. `check` is told whether
// the save reported success. Afterwards another save must succeed, and leave no litter.
void ForEveryFault(bool is_basic, FunctionRef<void(const TempDirectory&)> prepare,
                   FunctionRef<void(const TempDirectory&)> save,
                   FunctionRef<void(const TempDirectory&, bool succeeded)> check) {
  for (const Fault fault : {Fault::kFailure, Fault::kFullDisk, Fault::kKill, Fault::kPowerCut}) {
    for (int at = 0;; ++at) {
      CAPTURE(fault, at);
      const TempDirectory directory(QuickPlace());
      const auto without_fault = [&](FunctionRef<void(const TempDirectory&)> action) {
        const FaultyDisk disk(Fault::kNone, 0, is_basic);
        action(directory);
        CHECK(disk.unflushed_directories().empty());
      };
      without_fault(prepare);
      std::optional<FaultyDisk> disk(std::in_place, fault, at, is_basic);
      const bool succeeded = ErrorOf([&] { save(directory); }).code() == Code::kOk;
      const bool has_struck = disk->has_struck();
      disk.reset();
      check(directory, succeeded);
      if (!has_struck) {
        REQUIRE(succeeded);
        REQUIRE(at > 5);
        break;
      }
      without_fault(save);
      check(directory, true);
      for (const auto& entry : fs::recursive_directory_iterator(directory.path())) {
        CHECK_THAT(entry.path().string(), !Catch::Contains("pending"));
      }
    }
  }
}

void SaveVersion(const std::string& prefix, int version, const std::string& suffix = "") {
  const Tensor numbers = Tensor::Vector(std::vector<int32_t>(100 + version, version));
  const Tensor text = Tensor::String(StrCat("version ", version));
  const std::string names[] = {"numbers" + suffix, "text" + suffix};
  SaveCheckpoint(prefix, std::vector<TensorToSave>{{names[0], &numbers}, {names[1], &text}});
}

// Reads every tensor, which must all be of one version.
int VersionAt(const std::string& prefix) {
  CheckpointReader reader(prefix);
  const int version = reader.Read({"numbers"}).data<int32_t>()[0];
  for (const std::string_view name : reader.Names()) {
    const Tensor expected = name.starts_with("text")
                                ? Tensor::String(StrCat("version ", version))
                                : Tensor::Vector(std::vector<int32_t>(100 + version, version));
    if (!Identical(reader.Read({name}), expected)) return -1;
  }
  return version;
}

void CheckOldOrNew(int version, bool succeeded) {
  CHECK((version == 2 || (version == 1 && !succeeded)));
}

TEST_CASE("A bundle is replaced whole or not at all") {
  ForEveryFault(
      GENERATE(false, true), [](const TempDirectory& d) { SaveVersion(d / "b[1]", 1); },
      [](const TempDirectory& d) { SaveVersion(d / "b[1]", 2); },
      [](const TempDirectory& d, bool succeeded) {
        CheckOldOrNew(VersionAt(d / "b[1]"), succeeded);
        if (succeeded) CHECK(PathExists(d / "b[1].data-00000-of-00001"));
      });
}

TEST_CASE("A merge replaces a bundle whole or not at all") {
  const auto save_sharded = [](const TempDirectory& d, int version) {
    const std::string parts[] = {d / "b_temp/0", d / "b_temp/1"};
    SaveVersion(parts[0], version);
    SaveVersion(parts[1], version, "2");
    MergeBundles(parts, d / "b");
  };
  const bool was_sharded = GENERATE(false, true);
  ForEveryFault(
      /*is_basic=*/false,
      [&](const TempDirectory& d) { was_sharded ? save_sharded(d, 1) : SaveVersion(d / "b", 1); },
      [&](const TempDirectory& d) { save_sharded(d, 2); },
      [](const TempDirectory& d, bool succeeded) { CheckOldOrNew(VersionAt(d / "b"), succeeded); });
}

TEST_CASE("The latest checkpoint is never a partial one, while older ones are pruned") {
  const auto save = [](const TempDirectory& d, int version) {
    const std::string prefix = d / StrCat("run/ckpt-", version);
    const CheckpointState before = ResumeCheckpointState(d / "run", 100 + version);
    SaveVersion(prefix, version);
    RecordCheckpoint(before, prefix, 100 + version, {.max_to_keep = 1});
  };
  ForEveryFault(
      /*is_basic=*/false, [&](const TempDirectory& d) { save(d, 1); },
      [&](const TempDirectory& d) { save(d, 2); },
      [](const TempDirectory& d, bool succeeded) {
        CheckOldOrNew(VersionAt(LatestCheckpoint(d / "run").value()), succeeded);
        for (const int version : {1, 2}) {
          const std::string prefix = d / StrCat("run/ckpt-", version);
          if (CheckpointExists(prefix)) CHECK(VersionAt(prefix) == version);
        }
      });
}

void SaveModel(const TempDirectory& d, int version) {
  const Tensor numbers = Tensor::Vector(std::vector<int32_t>(100 + version, version));
  const Asset asset = {d / StrCat("words", version), "words"};
  WriteSavedModel(d / "models/1", StrCat("\x0a\x03\x22\x01", version),
                  std::vector<TensorToSave>{{"numbers", &numbers}}, {&asset, 1});
}

int VersionOfModel(const std::string& directory) {
  const int version = VersionAt(directory + "/variables/variables");
  CHECK(SavedModelTagSets(directory).at(0).at(0) == StrCat(version));
  CHECK(ReadWholeFile(directory + "/assets/words") == StrCat(version));
  return version;
}

TEST_CASE("A SavedModel appears whole or not at all") {
  enum Before : uint8_t { kNothing, kEmptyDirectory, kModel };
  const Before before = GENERATE(kNothing, kEmptyDirectory, kModel);
  const auto prepare = [&](const TempDirectory& d) {
    for (const int version : {1, 2}) WriteWholeFile(d / StrCat("words", version), StrCat(version));
    if (before == kModel) SaveModel(d, 1);
    if (before == kNothing) return;
    fs::create_directories(d / "models/1/notes");
    WriteWholeFile(d / "models/1/notes/mine", "kept");
  };
  ForEveryFault(
      /*is_basic=*/false, prepare, [](const TempDirectory& d) { SaveModel(d, 2); },
      [&](const TempDirectory& d, bool succeeded) {
        if (before == kModel || succeeded || PathExists(d / "models/1/saved_model.pb")) {
          CheckOldOrNew(VersionOfModel(d / "models/1"), succeeded);
        }
        if (before != kNothing) CHECK(ReadWholeFile(d / "models/1/notes/mine") == "kept");
      });
}

TEST_CASE("A SavedModel is replaced where directories cannot be exchanged") {
  const TempDirectory d;
  const FaultyDisk disk(Fault::kNone, 0, /*is_basic=*/true);
  for (const int version : {1, 2}) {
    WriteWholeFile(d / StrCat("words", version), StrCat(version));
    SaveModel(d, version);
    CHECK(VersionOfModel(d / "models/1") == version);
    CHECK(ListDirectory(d / "models") == std::vector<std::string>{"1"});
  }
}

TEST_CASE("Readers and writers of one bundle do not disturb each other") {
  const TempDirectory d;
  SaveVersion(d / "b", 1);
  std::atomic<int> failures = 0;
  std::atomic<int> writing = 2;
  const auto write = [&](int version) {
    for (int i = 0; i < 15; ++i) {
      failures += ErrorOf([&] { SaveVersion(d / "b", version); }).code() != Code::kOk ? 1 : 0;
    }
    --writing;
  };
  const std::jthread first(write, 1);
  const std::jthread second(write, 2);
  while (writing > 0) {
    const Error error = ErrorOf([&] { failures += VersionAt(d / "b") < 0 ? 1 : 0; });
    if (error.code() != Code::kOk) FAIL_CHECK(error.what());
  }
  CHECK(failures == 0);
  CHECK(ListDirectory(d.path()) == std::vector<std::string>{"b.data-00000-of-00001", "b.index"});
}

}  // namespace
}  // namespace tenon
