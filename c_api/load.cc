// Loading a SavedModel from a directory, through callbacks or from memory.

#include "c_api/graph_handles.h"
#include "c_api/session_handles.h"
#include "core/base/file_source.h"
#include "core/io/model_origin.h"
#include "tenon/train.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

class Callbacks final : public FileSource {
 public:
  explicit Callbacks(const TN_FileSource& source) : source_(source) {}
  ~Callbacks() override {
    if (source_.release != nullptr) source_.release(source_.arg);
  }

  int64_t Size(const std::string& path) const override {
    TF_Status status;
    const int64_t size = source_.size(source_.arg, path.c_str(), &status);
    ThrowIfFailed(status);
    Require(size >= 0, "the source gives its size as ", size);
    return size;
  }

  void Read(const std::string& path, int64_t offset, size_t bytes, void* to) const override {
    TF_Status status;
    source_.read(source_.arg, path.c_str(), offset, to, bytes, &status);
    ThrowIfFailed(status);
  }

 private:
  static void ThrowIfFailed(const TF_Status& status) {
    if (status.code != TF_OK) Fail(static_cast<Code>(status.code), status.message);
  }

  const TN_FileSource source_;
};

// The arguments that all ways of loading take.
struct Loading {
  TF_Session* From(const std::string& directory) const;
  TF_Session* From(std::shared_ptr<const FileSource> source) const;

  const TF_SessionOptions* options;
  const TF_Buffer* run_options;
  const char* const* tags;
  int num_tags;
  TF_Graph* graph;
  TF_Buffer* meta_graph_def;
};

TF_Session* Loading::From(const std::string& directory) const {
  size_t first = 0;
  Require(TF_GraphNextOperation(NotNull(graph, "the graph"), &first) == nullptr,
          "a SavedModel must be loaded into an empty graph");
  const bool wants_meta_graph = meta_graph_def != nullptr;
  if (wants_meta_graph) RequireEmpty(meta_graph_def, "the buffer for the MetaGraphDef");

  std::string serialized;
  SavedModel model =
      LoadSavedModel(directory, ToStrings(tags, num_tags, "tags"), OptionsOf(options), graph->impl,
                     wants_meta_graph ? &serialized : nullptr, OptionsOf(run_options));
  std::unique_ptr<Session> impl = std::move(model.session);
  std::unique_ptr<TF_Session> session(
      new TF_Session{std::move(impl), {std::move(model), graph->impl}});
  if (wants_meta_graph) Fill(meta_graph_def, serialized);
  return session.release();
}

TF_Session* Loading::From(std::shared_ptr<const FileSource> source) const {
  auto mount = std::make_shared<Mount>(std::move(source));
  TF_Session* session = From(mount->directory());
  session->mount = std::move(mount);
  return session;
}

}  // namespace

TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                         const TF_Buffer* run_options, const char* directory,
                                         const char* const* tags, int num_tags, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status) {
  const Loading loading{options, run_options, tags, num_tags, graph, meta_graph_def};
  return Guard(status, [&] { return loading.From(NotNull(directory, "the directory")); });
}

TF_Session* TN_LoadSessionFromSource(const TF_SessionOptions* options, const TF_Buffer* run_options,
                                     const TN_FileSource* source, const char* const* tags,
                                     int num_tags, TF_Graph* graph, TF_Buffer* meta_graph_def,
                                     TF_Status* status) {
  const Loading loading{options, run_options, tags, num_tags, graph, meta_graph_def};
  return Guard(status, [&] {
    auto callbacks = std::make_shared<Callbacks>(*NotNull(source, "the source"));
    Require(source->size != nullptr && source->read != nullptr,
            "the source needs both `size` and `read`");
    return loading.From(std::move(callbacks));
  });
}

TF_Session* TN_LoadSessionFromMemory(const TF_SessionOptions* options, const TF_Buffer* run_options,
                                     const TN_MemoryFile* files, int num_files,
                                     const char* const* tags, int num_tags, TF_Graph* graph,
                                     TF_Buffer* meta_graph_def, TF_Status* status) {
  const Loading loading{options, run_options, tags, num_tags, graph, meta_graph_def};
  return Guard(status, [&] {
    const auto source = std::make_shared<MemoryFiles>();
    for (const TN_MemoryFile& file : Array(files, num_files, "files")) {
      const std::string path = NotNull(file.path, "a file's path");
      const std::string_view contents = BytesAt(file.data, file.size);
      // Only the checkpoint is certain not to be read again.
      path.starts_with("variables/") ? source->Lend(path, contents)
                                     : source->AddCopy(path, contents);
    }
    TF_Session* session = loading.From(source);
    source->RemoveLent();
    return session;
  });
}

void TN_SessionMetaGraph(TF_Session* session, TF_Buffer* meta_graph_def, TF_Status* status) {
  Guard(status, [&] {
    const auto& origin = NotNull(session, "the session")->signatures.model.origin;
    if (origin == nullptr) Fail(Code::kFailedPrecondition, "the session is not of a SavedModel");
    RequireEmpty(meta_graph_def, "the buffer for the MetaGraphDef");
    Fill(meta_graph_def, origin->ReadMetaGraph());
  });
}

void TN_ReadMetaGraph(const char* directory, int index, TF_Buffer* meta_graph_def,
                      TF_Status* status) {
  Guard(status, [&] {
    RequireEmpty(meta_graph_def, "the buffer for the MetaGraphDef");
    const SavedModelFile file(NotNull(directory, "the directory"));
    Require(index >= 0 && index < std::ssize(file.tag_sets()), "'", file.path(),
            "' has no MetaGraph ", index);
    Fill(meta_graph_def, file.MetaGraphBytes(index));
  });
}
