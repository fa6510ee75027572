#include "core/io/saved_model_file.h"

#include <climits>

#include "core/base/file.h"
#include "core/io/wire_format.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/tokenizer.h"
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
  Split();
}

SavedModelFile::SavedModelFile(std::string path, std::string bytes)
    : path_(std::move(path)), bytes_(std::move(bytes)) {
  Split();
}

void SavedModelFile::Split() try {
  if (bytes_.size() > INT_MAX) Fail(Code::kDataLoss, "it is over Protobuf's limit of 2 GB");
  if (path_.ends_with("txt")) bytes_ = TextToBinary(bytes_);
  ForEachField(bytes_, [&](const WireField& field) {
    if (field.number == proto::SavedModel::kMetaGraphsFieldNumber) {
      meta_graphs_.push_back(field.payload);
    }
  });
  for (const std::string_view meta_graph : meta_graphs_) {
    proto::MetaGraphDef::MetaInfoDef info;
    ForEachField(meta_graph, [&](const WireField& field) {
      if (field.number == proto::MetaGraphDef::kMetaInfoDefFieldNumber) Merge(field.payload, info);
    });
    tag_sets_.emplace_back(info.tags().begin(), info.tags().end());
  }
} catch (Error& error) {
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
