// A back end for tests, which runs the kernels' bodies on the host. It makes a GPU's rules strict:
// its memory faults if the host touches it and starts as NaN, its queues run only when waited on,
// and its allocations fail beyond a limit.
//
// TENON_TEST_DEVICES is the number of devices, and TENON_TEST_DEVICE_BYTES each one's memory. The
// second is read at every allocation.
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "core/device/back_end.h"
#include "core/device/layer_bodies.h"

namespace tenon::device {
namespace {

int64_t Setting(const char* name, int64_t otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::strtoll(value, nullptr, 10) : otherwise;
}

int64_t Capacity() { return Setting("TENON_TEST_DEVICE_BYTES", int64_t{4} << 30); }

class TestBackEnd final : public BackEnd {
 public:
  int Count() const override { return count_; }
  Description Describe(int /*device*/) const override {
    return {"Test device", Capacity(), 227 << 10};
  }

  // Callers get the first half of a mapping, which cannot be accessed. The bytes are in the second.
  void* Allocate(int device, size_t bytes) override {
    const std::lock_guard lock(mutex_);
    if (device != kStaging && std::cmp_greater(used_[device] + bytes, Capacity())) return nullptr;
    void* mapping = mmap(nullptr, 2 * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return nullptr;
    auto* memory = static_cast<std::byte*>(mapping);
    std::byte* contents = device == kStaging ? memory : memory + bytes;
    mprotect(contents, bytes, PROT_READ | PROT_WRITE);
    if (device != kStaging) std::memset(contents, 0xff, bytes);
    used_[device] += bytes;
    allocations_[memory] = {device, bytes};
    return memory;
  }

  void Free(int device, void* memory) noexcept override {
    const std::lock_guard lock(mutex_);
    const size_t bytes = allocations_.extract(static_cast<std::byte*>(memory)).mapped().bytes;
    used_[device] -= bytes;
    munmap(memory, 2 * bytes);
  }

  std::unique_ptr<Queue> NewQueue(int device) override;

  // Where the bytes of an address on `device` really are.
  void* Translate(int device, void* pointer) {
    if (pointer == nullptr) return nullptr;
    auto* address = static_cast<std::byte*>(pointer);
    const std::lock_guard lock(mutex_);
    if (auto found = allocations_.upper_bound(address); found != allocations_.begin()) {
      const auto& [start, allocation] = *--found;
      if (address < start + allocation.bytes && allocation.device == device) {
        return device == kStaging ? address : address + allocation.bytes;
      }
    }
    throw Error(Code::kInternal, "a command has an address that is not on its device");
  }

 private:
  struct Allocation {
    int device;
    size_t bytes;
  };

  const int count_ = static_cast<int>(Setting("TENON_TEST_DEVICES", 1));
  std::mutex mutex_;
  std::map<std::byte*, Allocation> allocations_;
  std::map<int, size_t> used_;
};

class TestQueue final : public Queue {
 public:
  TestQueue(TestBackEnd& back_end, int device) : back_end_(back_end), device_(device) {}

  // The lowering owes cuDNN this.
  void Prepare(const Command& command) override {
    const auto* convolution = std::get_if<Convolution>(command.work);
    for (int i = 0; convolution != nullptr && i < 3; ++i) {
      if (!convolution->axes[i].IsSymmetric()) throw Error(Code::kInternal, "asymmetric padding");
    }
  }
  void Submit(std::span<const Command> commands) override {
    waiting_.insert(waiting_.end(), commands.begin(), commands.end());
  }
  std::unique_ptr<Recording> Record(std::span<const Command> commands) override {
    auto copy = std::make_unique<Copy>();
    copy->commands.assign(commands.begin(), commands.end());
    return copy;
  }
  void Replay(const Recording& recording) override {
    Submit(static_cast<const Copy&>(recording).commands);
  }
  void Wait() override {
    for (const Command& command : std::exchange(waiting_, {})) Execute(command);
  }

 private:
  struct Copy : Recording {
    std::vector<Command> commands;
  };

  void Execute(const Command& command) {
    Pointers pointers;
    for (int i = 0; i < kMaxPointers; ++i) {
      const bool is_staging = (command.kind == Command::Kind::kDownload && i == 0) ||
                              (command.kind == Command::Kind::kUpload && i == 1);
      pointers.at[i] =
          back_end_.Translate(is_staging ? BackEnd::kStaging : device_, command.pointers.at[i]);
    }
    if (command.kind != Command::Kind::kWork) {
      std::memcpy(pointers.at[0], pointers.at[1], command.bytes);
      return;
    }
    // Backwards, since a GPU promises no order and forwards is the one that mistakes assume.
    const auto run_tasks = [&](const auto& work) {
      for (int64_t task = Count(work) - 1; task >= 0; --task) Run(work, pointers, task, Alone());
    };
    std::visit(run_tasks, *command.work);
  }

  TestBackEnd& back_end_;
  const int device_;
  std::vector<Command> waiting_;
};

std::unique_ptr<Queue> TestBackEnd::NewQueue(int device) {
  return std::make_unique<TestQueue>(*this, device);
}

}  // namespace
}  // namespace tenon::device

tenon::device::BackEnd* TenonOpenBackEnd(int64_t version, std::string* problem) {
  using namespace tenon::device;
  static auto* const back_end = new TestBackEnd;
  if (version == kBackEndVersion && back_end->Count() > 0) return back_end;
  *problem = back_end->Count() > 0 ? "the test device is from another build" : "no test device";
  return nullptr;
}
