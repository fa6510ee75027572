#include "core/io/saved_model_file.h"

#include <climits>

#include "core/base/file.h"
#include "core/base/file_kind.h"
#include "core/io/wire_format.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/stubs/logging.h"
#include "google/protobuf/text_format.h"

namespace tenon {
namespace {

namespace pb = google::protobuf;

constexpr int kTextDepthLimit = 100;  // The binary parser's.

void Merge(std::string_view bytes, pb::Message& message) {
  const pb::LogSilencer silence;
  pb::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()),
                              static_cast<int>(bytes.size()));
  if (!message.MergeFromCodedStream(&in))
    Fail(Code::kDataLoss, "a MetaGraph does not parse, or nests messages more than ",
         kTextDepthLimit, " deep");
}

class FirstError final : public pb::io::ErrorCollector {
 public:
  void AddError(int line, int column, const std::string& message) override {
    if (text_.empty()) text_ = StrCat("line ", line + 1, ", column ", column + 1, ": ", message);
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// Text names the types inside Any by TensorFlow's package. Only one of them matters to us.
class AnyFinder final : public pb::TextFormat::Finder {
 public:
  const pb::Descriptor* FindAnyType(const pb::Message& /*message*/, const std::string& /*prefix*/,
                                    const std::string& name) const override {
    return name.ends_with(".AssetFileDef") ? proto::AssetFileDef::descriptor()
                                           : pb::Empty::descriptor();
  }
};

std::string TextToBinary(std::string_view text) {
  const pb::LogSilencer silence;
  FirstError errors;
  const AnyFinder finder;
  pb::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kTextDepthLimit);
  parser.RecordErrorsTo(&errors);
  parser.SetFinder(&finder);
  proto::SavedModel model;
  pb::io::ArrayInputStream in(text.data(), static_cast<int>(text.size()));
  if (!parser.Parse(&in, &model)) Fail(Code::kDataLoss, errors.text());
  return model.SerializeAsString();
}

std::string Damaged(const std::string& path) {
  return StrCat("'", path, "' is damaged or is not a SavedModel");
}

// The size that a binary file must have to hold its MetaGraphs, or 0 if it does not start as one.
uint64_t DeclaredSize(std::string_view bytes) try {
  if (!bytes.starts_with(kSavedModelStart)) return 0;
  for (ByteReader in(bytes.substr(2)); in.Take(1)[0] == kSavedModelStart.back();) {
    const uint64_t length = in.Varint();
    if (length > INT_MAX) break;
    if (length > in.rest().size()) return bytes.size() - in.rest().size() + length;
    in.Take(length);
  }
  return 0;
} catch (const Error&) {
  return 0;
}

// Throws if the file is plainly something else, or only a part. The codes are TensorFlow's.
void FailIfMishap(const std::string& path, std::string_view bytes, Code code) {
  const std::string_view kind = ForeignKindOf(bytes);
  if (!kind.empty()) Fail(code, "'", path, "' is ", kind);
  if (const uint64_t size = DeclaredSize(bytes); size > 0) {
    Fail(Code::kOutOfRange, "'", path, "' is cut short: it has ", bytes.size(),
         " bytes of at least ", size);
  }
}

}  // namespace

SavedModelFile::SavedModelFile(const std::string& directory)
    : path_(FindGraphFile(directory)), bytes_(ReadWholeFile(path_)) {
  Split();
}

SavedModelFile::SavedModelFile(std::string path, std::string bytes)
    : path_(std::move(path)), bytes_(std::move(bytes)) {
  Split();
}

void SavedModelFile::Split() try {
  if (bytes_.size() > INT_MAX) Fail(Code::kDataLoss, "it is over Protobuf's limit of 2 GB");
  if (path_.ends_with("txt")) bytes_ = TextToBinary(WithoutByteOrderMark(bytes_, Code::kDataLoss));
  bool has_nodes = false;  // A GraphDef has them where a SavedModel has its schema's version.
  ForEachField(bytes_, [&](const WireField& field) {
    has_nodes |= field.number == proto::GraphDef::kNodeFieldNumber && !field.payload.empty();
    if (field.number == proto::SavedModel::kMetaGraphsFieldNumber) {
      meta_graphs_.push_back(field.payload);
    }
  });
  // To TensorFlow, both of these only lack the tags.
  if (has_nodes) Fail(Code::kNotFound, "it holds a frozen graph, which is imported as a GraphDef");
  if (meta_graphs_.empty()) {
    Fail(Code::kNotFound, bytes_.empty() ? "it is empty" : "it is cut short before any MetaGraph");
  }
  for (const std::string_view meta_graph : meta_graphs_) {
    proto::MetaGraphDef::MetaInfoDef info;
    ForEachField(meta_graph, [&](const WireField& field) {
      if (field.number == proto::MetaGraphDef::kMetaInfoDefFieldNumber) Merge(field.payload, info);
    });
    tag_sets_.emplace_back(info.tags().begin(), info.tags().end());
  }
} catch (Error& error) {
  FailIfMishap(path_, bytes_, error.code());
  error.AddContext(Damaged(path_));
  throw;
}

void SavedModelFile::ParseMetaGraph(size_t index, proto::MetaGraphDef& meta_graph) const try {
  ForEachField(meta_graphs_[index], [&](const WireField& field) {
    if (field.number != kObjectGraphField) Merge(field.whole, meta_graph);
  });
} catch (Error& error) {
  error.AddContext(Damaged(path_));
  throw;
}

}  // namespace tenon
