#include "core/io/saved_model_file.h"

#include <climits>

#include "core/base/file.h"
#include "core/base/function_ref.h"
#include "core/io/byte_coding.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/stubs/logging.h"
#include "google/protobuf/text_format.h"

namespace tenon {
namespace {

namespace pb = google::protobuf;

constexpr int kObjectGraphField = 7;
constexpr int kTextDepthLimit = 100;  // The binary parser's.

struct Field {
  uint64_t number;
  std::string_view payload;  // If it is a message or a string.
  std::string_view whole;    // With its tag.
};

// Walks one level of a serialised message.
void ForEachField(std::string_view message, FunctionRef<void(const Field&)> visit) {
  enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
  for (ByteReader in(message); !in.rest().empty();) {
    const std::string_view start = in.rest();
    const uint64_t tag = in.Varint();
    std::string_view payload;
    if (const uint64_t type = tag & 7; type == kVarint) {
      in.Varint();
    } else if (type == kDelimited) {
      payload = in.Take(in.Varint());
    } else if (type == kFixed64 || type == kFixed32) {
      in.Take(type == kFixed64 ? 8 : 4);
    } else {
      Fail(Code::kDataLoss, "a field has the unknown wire type ", type);
    }
    visit({tag >> 3, payload, start.substr(0, start.size() - in.rest().size())});
  }
}

void Merge(std::string_view bytes, pb::Message& message) {
  const pb::LogSilencer silence;
  pb::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()),
                              static_cast<int>(bytes.size()));
  if (!message.MergeFromCodedStream(&in)) Fail(Code::kDataLoss, "a MetaGraph does not parse");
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

std::string TextToBinary(const std::string& text) {
  const pb::LogSilencer silence;
  FirstError errors;
  const AnyFinder finder;
  pb::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kTextDepthLimit);
  parser.RecordErrorsTo(&errors);
  parser.SetFinder(&finder);
  proto::SavedModel model;
  if (!parser.ParseFromString(text, &model)) Fail(Code::kDataLoss, errors.text());
  return model.SerializeAsString();
}

std::string FindFile(const std::string& directory) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (std::string path = JoinPath(directory, name); PathExists(path)) return path;
  }
  const char* cause = IsDirectory(directory)  ? "the directory has neither"
                      : PathExists(directory) ? "that is a file, not the model's directory"
                                              : "there is no such directory";
  Fail(Code::kNotFound, "cannot find saved_model.pb or saved_model.pbtxt in '", directory,
       "': ", cause);
}

std::string Damaged(const std::string& path) {
  return StrCat("'", path, "' is damaged or is not a SavedModel");
}

}  // namespace

SavedModelFile::SavedModelFile(const std::string& directory)
    : path_(FindFile(directory)), bytes_(ReadWholeFile(path_)) {
  try {
    if (bytes_.size() > INT_MAX) Fail(Code::kDataLoss, "it is over Protobuf's limit of 2 GB");
    if (path_.ends_with("txt")) bytes_ = TextToBinary(bytes_);
    Split();
  } catch (Error& error) {
    error.AddContext(Damaged(path_));
    throw;
  }
}

void SavedModelFile::Split() {
  ForEachField(bytes_, [&](const Field& field) {
    if (field.number == proto::SavedModel::kMetaGraphsFieldNumber) {
      meta_graphs_.push_back(field.payload);
    }
  });
  for (const std::string_view meta_graph : meta_graphs_) {
    proto::MetaGraphDef::MetaInfoDef info;
    ForEachField(meta_graph, [&](const Field& field) {
      if (field.number == proto::MetaGraphDef::kMetaInfoDefFieldNumber) Merge(field.payload, info);
    });
    tag_sets_.emplace_back(info.tags().begin(), info.tags().end());
  }
}

void SavedModelFile::ParseMetaGraph(size_t index, proto::MetaGraphDef& meta_graph) const try {
  ForEachField(meta_graphs_[index], [&](const Field& field) {
    if (field.number != kObjectGraphField) Merge(field.whole, meta_graph);
  });
} catch (Error& error) {
  error.AddContext(Damaged(path_));
  throw;
}

}  // namespace tenon
