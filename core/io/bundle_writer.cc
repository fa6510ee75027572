#include "core/io/bundle_writer.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "core/graph/proto_convert.h"
#include "core/io/bundle_commit.h"
#include "core/io/bundle_format.h"
#include "core/io/byte_coding.h"
#include "core/io/crc32c.h"
#include "core/io/durable.h"
#include "core/io/tensor_slice.h"

namespace tenon {
namespace {

// A chunk is still in the second-level cache when it is written, after its checksum.
constexpr size_t kChunkBytes = 256 << 10;
// The disk starts on this much while the next is copied.
constexpr int64_t kWritebackBytes = 8 << 20;

// Buffers and sums consecutive bytes of a file.
class Stream {
 public:
  // `file` is first called when there is something to write.
  Stream(std::function<File&()> file, int64_t offset, bool lasting)
      : file_(std::move(file)), next_(offset), unsynced_(offset), lasting_(lasting) {}

  int64_t size() const { return size_; }
  std::string_view buffered() const { return buffer_; }
  // Of all that was flushed.
  uint32_t crc() const { return crc_; }

  void Append(std::string_view bytes) {
    size_ += std::ssize(bytes);
    if (buffer_.size() + bytes.size() > kChunkBytes) {
      WriteBuffer();
      for (; bytes.size() >= kChunkBytes; bytes.remove_prefix(kChunkBytes)) {
        Write(bytes.substr(0, kChunkBytes));
      }
    }
    buffer_ += bytes;
  }

  void Flush() {
    WriteBuffer();
    buffer_.shrink_to_fit();
  }

 private:
  void WriteBuffer() {
    if (!buffer_.empty()) Write(buffer_);
    buffer_.clear();
  }

  void Write(std::string_view bytes) {
    crc_ = Crc32c(bytes, crc_);
    file_().WriteAt(next_, bytes);
    next_ += std::ssize(bytes);
    if (!lasting_ || next_ - unsynced_ < kWritebackBytes) return;
    file_().StartSync(unsynced_, next_ - unsynced_);
    unsynced_ = next_;
  }

  std::function<File&()> file_;
  int64_t next_;
  int64_t unsynced_;
  bool lasting_;
  int64_t size_ = 0;
  uint32_t crc_ = 0;
  std::string buffer_;
};

// Entries lie back to back, each in a range that is reserved as soon as its size is known.
struct DataFile {
  explicit DataFile(const std::string& path) : path(path), pending(path) {}

  Stream StreamAt(int64_t offset) {
    return {[this]() -> File& { return pending.file(); }, offset, /*lasting=*/true};
  }
  void Reserve(int64_t bytes, proto::BundleEntryProto& entry) {
    entry.set_offset(size);
    entry.set_size(bytes);
    size = CheckedAdd(size, bytes);
  }

  std::string path;
  PendingFile pending;
  int64_t size = 0;
};

// Holds bytes whose place in the data file is not known yet.
class Spool {
 public:
  explicit Spool(const std::string& beside)
      : stream_([this, &beside]() -> File& { return Scratch(beside); }, 0, /*lasting=*/false) {}

  Stream& stream() { return stream_; }

  void CopyTo(Stream& out) {
    const int64_t spilled = stream_.size() - std::ssize(stream_.buffered());
    std::string chunk;
    for (int64_t at = 0; at < spilled; at += kChunkBytes) {
      chunk.resize(std::min<int64_t>(kChunkBytes, spilled - at));
      scratch_->file().ReadAt(at, chunk.size(), chunk.data());
      out.Append(chunk);
    }
    out.Append(stream_.buffered());
  }

 private:
  File& Scratch(const std::string& beside) {
    return (scratch_ ? *scratch_ : scratch_.emplace(beside)).file();
  }

  std::optional<PendingFile> scratch_;
  Stream stream_;
};

// A string entry is its lengths, their checksum, and the contents. Both callbacks write to the
// stream that they are given. Returns the entry's CRC.
uint32_t WriteStrings(DataFile& data, proto::BundleEntryProto& entry,
                      FunctionRef<uint32_t(Stream&)> write_lengths,
                      FunctionRef<void(Stream&)> write_contents) {
  Stream lengths = data.StreamAt(data.size);
  const uint32_t lengths_crc = write_lengths(lengths);
  lengths.Flush();
  Stream rest = data.StreamAt(data.size + lengths.size());
  std::string stored_crc;
  AppendFixed(stored_crc, MaskCrc32c(lengths_crc));
  rest.Append(stored_crc);
  write_contents(rest);
  rest.Flush();
  data.Reserve(lengths.size() + rest.size(), entry);
  return JoinCrc32c(lengths_crc, rest.crc(), rest.size());
}

uint32_t AppendLength(Stream& lengths, uint64_t length, uint32_t crc) {
  std::string varint;
  AppendVarint(varint, length);
  lengths.Append(varint);
  return AddLengthToCrc(length, crc);
}

class StreamedEntry final : public EntryWriter {
 public:
  StreamedEntry(std::string_view name, DType dtype, Shape shape, DataFile& data,
                proto::BundleEntryProto& entry)
      : name_(name), dtype_(dtype), shape_(std::move(shape)), data_(data), entry_(entry) {
    if (IsPlain(dtype) && shape_.is_fully_known()) {
      data.Reserve(CheckedMultiply(shape_.num_elements(), SizeOf(dtype)), entry);
      direct_.emplace(data.StreamAt(entry.offset()));
    } else {
      contents_.emplace(data.path);
      if (dtype == DType::kString) lengths_.emplace(data.path);
    }
  }

  void AppendBytes(const void* bytes, size_t count) override {
    Require(IsPlain(dtype_), "'", name_, "' holds strings, not bytes");
    Stream& out = direct_ ? *direct_ : contents_->stream();
    Require(!direct_ || count <= entry_.size() - out.size(), "'", name_,
            "' was given more than its shape ", shape_, " holds");
    out.Append({static_cast<const char*>(bytes), count});
    if (direct_ && out.size() == entry_.size()) out.Flush();
  }

  void AppendString(std::string_view element) override {
    Require(dtype_ == DType::kString, "'", name_, "' holds ", dtype_, ", not strings");
    lengths_crc_ = AppendLength(lengths_->stream(), element.size(), lengths_crc_);
    contents_->stream().Append(element);
    ++num_strings_;
  }

  void Append(const Tensor& elements) override {
    Require(elements.dtype() == dtype_, "'", name_, "' holds ", dtype_, ", not ", elements.dtype());
    if (IsPlain(dtype_)) return AppendBytes(elements.data(), elements.bytes());
    for (const TString& element : elements.values<TString>()) AppendString(element);
  }

  void Finish() {
    CompleteShape();
    uint32_t crc = 0;
    if (dtype_ == DType::kString) {
      const auto write_lengths = [&](Stream& out) {
        lengths_->CopyTo(out);
        return lengths_crc_;
      };
      crc =
          WriteStrings(data_, entry_, write_lengths, [&](Stream& out) { contents_->CopyTo(out); });
    } else {
      if (!direct_) {
        data_.Reserve(contents_->stream().size(), entry_);
        contents_->CopyTo(direct_.emplace(data_.StreamAt(entry_.offset())));
      }
      direct_->Flush();
      crc = direct_->crc();
    }
    entry_.set_crc32c(MaskCrc32c(crc));
    lengths_.reset();
    contents_.reset();
  }

 private:
  void CompleteShape() {
    const bool plain = IsPlain(dtype_);
    const int64_t unit = plain ? SizeOf(dtype_) : 1;
    const int64_t given = plain ? (direct_ ? *direct_ : contents_->stream()).size() : num_strings_;
    if (!shape_.is_fully_known()) {
      shape_[0] = given / std::max<int64_t>(shape_.Sub(1).num_elements() * unit, 1);
    }
    Require(given == shape_.num_elements() * unit, "'", name_, "' is ", dtype_, shape_,
            ", but was given ", given, plain ? " bytes" : " strings");
    entry_.clear_shape();
    ToProto(shape_, *entry_.mutable_shape());
  }

  std::string name_;
  DType dtype_;
  Shape shape_;
  DataFile& data_;
  proto::BundleEntryProto& entry_;
  std::optional<Stream> direct_;
  std::optional<Spool> contents_;
  std::optional<Spool> lengths_;
  uint32_t lengths_crc_ = 0;
  int64_t num_strings_ = 0;
};

proto::BundleEntryProto NewEntry(DType dtype, const Shape& shape) {
  proto::BundleEntryProto entry;
  entry.set_dtype(static_cast<proto::DataType>(dtype));
  ToProto(shape, *entry.mutable_shape());
  return entry;
}

// Lists a part under its tensor's name, and returns the entry that will describe its data.
proto::BundleEntryProto& Register(BundleEntries& entries, std::string_view name, DType dtype,
                                  const Shape& shape, std::string_view slice_spec) {
  if (!IsPlain(dtype) && dtype != DType::kString) {
    Fail(Code::kUnimplemented, dtype, " tensors cannot be saved");
  }
  std::string key(name);
  if (!slice_spec.empty()) {
    const TensorSlice slice = TensorSlice::Parse(slice_spec);
    Require(slice.shape() == shape, "the slice '", slice_spec, "' has shape ", slice.shape(),
            ", but the tensor has ", shape);
    if (!slice.is_whole()) {
      proto::BundleEntryProto listing = NewEntry(dtype, slice.full_shape());
      slice.ToMessage(*listing.add_slices());
      AddBundleEntry(entries, key, listing);
      key = slice.Key(name);
    }
  }
  AddBundleEntry(entries, key, NewEntry(dtype, shape));
  return entries.at(key);
}

uint32_t WriteTensor(const Tensor& value, DataFile& data, proto::BundleEntryProto& entry) {
  if (IsPlain(value.dtype())) {
    Stream out = data.StreamAt(data.size);
    data.Reserve(static_cast<int64_t>(value.bytes()), entry);
    out.Append({value.data<char>(), value.bytes()});
    out.Flush();
    return out.crc();
  }
  const auto write_lengths = [&](Stream& out) {
    uint32_t crc = 0;
    for (const TString& text : value.values<TString>()) crc = AppendLength(out, text.size(), crc);
    return crc;
  };
  return WriteStrings(data, entry, write_lengths, [&](Stream& out) {
    for (const TString& text : value.values<TString>()) out.Append(text);
  });
}

}  // namespace

struct BundleWriter::State {
  explicit State(std::string prefix_in)
      : prefix(std::move(prefix_in)), data(BundleDataPath(prefix, 0, 1)) {}

  std::string prefix;
  DataFile data;
  BundleEntries entries;
  std::vector<std::unique_ptr<StreamedEntry>> streamed;
  std::vector<std::function<void()>> after_commit;
  int64_t unsynced = 0;
};

BundleWriter::BundleWriter(std::string prefix) {
  Require(prefix.find('\0') == std::string::npos, "the path '", prefix.c_str(), "...' holds a NUL");
  EnsureDirectory(DirectoryOf(prefix), /*parents=*/false);
  RemoveAbandoned(DirectoryOf(prefix));
  state_ = std::make_unique<State>(std::move(prefix));
}

BundleWriter::~BundleWriter() = default;

const std::string& BundleWriter::prefix() const { return state_->prefix; }

bool BundleWriter::Has(std::string_view name) const {
  return state_->entries.contains(std::string(name));
}

void BundleWriter::Add(std::string_view name, const Tensor& value, std::string_view slice) try {
  State& s = *state_;
  proto::BundleEntryProto& entry = Register(s.entries, name, value.dtype(), value.shape(), slice);
  entry.set_crc32c(MaskCrc32c(WriteTensor(value, s.data, entry)));
  if (s.data.size - s.unsynced < kWritebackBytes) return;
  s.data.pending.file().StartSync(s.unsynced, s.data.size - s.unsynced);
  s.unsynced = s.data.size;
} catch (Error& error) {
  error.AddContext(StrCat("saving '", name, "'"));
  throw;
}

EntryWriter& BundleWriter::Begin(std::string_view name, DType dtype, const Shape& shape,
                                 std::string_view slice) try {
  Require(shape.has_rank() && shape.Sub(1).is_fully_known(),
          "only the first dimension may be unknown, but the shape is ", shape);
  proto::BundleEntryProto& entry = Register(state_->entries, name, dtype, shape, slice);
  return *state_->streamed.emplace_back(
      std::make_unique<StreamedEntry>(name, dtype, shape, state_->data, entry));
} catch (Error& error) {
  error.AddContext(StrCat("saving '", name, "'"));
  throw;
}

void BundleWriter::AfterCommit(std::function<void()> action) {
  state_->after_commit.push_back(std::move(action));
}

void BundleWriter::Commit() {
  try {
    for (const auto& entry : state_->streamed) entry->Finish();
    const File& data = state_->data.pending.file();
    data.Sync();
    CommitBundle(state_->prefix, state_->entries, {&data.path(), 1}, DataFiles::kMove);
  } catch (Error& error) {
    error.AddContext(StrCat("saving '", state_->prefix, "'"));
    throw;
  }
  for (const auto& action : state_->after_commit) action();
}

}  // namespace tenon
