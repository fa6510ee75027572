#include "core/graph/api_defs.h"

#include <algorithm>

#include "core/graph/messages.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "proto/api_def.pb.h"

namespace tenon {
namespace {

template <typename From, typename To>
void CopyNaming(const From& from, To& to) {
  to.set_name(from.name());
  to.set_rename_to(from.name());
  to.set_description(from.description());
}

proto::ApiDef ImpliedBy(const proto::OpDef& op) {
  proto::ApiDef def;
  def.set_graph_op_name(op.name());
  def.set_visibility(proto::ApiDef::VISIBLE);
  def.add_endpoint()->set_name(op.name());
  for (const auto& arg : op.input_arg()) {
    CopyNaming(arg, *def.add_in_arg());
    def.add_arg_order(arg.name());
  }
  for (const auto& arg : op.output_arg()) CopyNaming(arg, *def.add_out_arg());
  for (const auto& attr : op.attr()) {
    proto::ApiDef::Attr& added = *def.add_attr();
    CopyNaming(attr, added);
    if (attr.has_default_value()) *added.mutable_default_value() = attr.default_value();
  }
  def.set_summary(op.summary());
  def.set_description(op.description());
  return def;
}

std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

// ApiDef files write a long string as `field: <<END`, its lines, and a line that starts with END.
std::string QuoteHereDocuments(std::string_view text) {
  std::string quoted;
  while (!text.empty()) {
    const std::string_view line = TakeLine(text);
    const size_t colon = line.find(':');
    const size_t value = colon == line.npos ? colon : line.find_first_not_of(' ', colon + 1);
    if (value == line.npos || !line.substr(value).starts_with("<<")) {
      quoted += StrCat(line, "\n");
      continue;
    }
    const std::string_view end = line.substr(value + 2);
    quoted += StrCat(line.substr(0, colon), ": \"");
    std::string_view rest;
    for (bool is_first = true; !text.empty(); is_first = false) {
      const std::string_view content = TakeLine(text);
      if (content.starts_with(end)) {
        rest = content.substr(end.size());
        break;
      }
      if (!is_first) quoted += "\\n";
      for (const char c : content) quoted += c == '"' || c == '\\' ? StrCat("\\", c) : StrCat(c);
    }
    quoted += StrCat("\"", rest, "\n");
  }
  return quoted;
}

proto::ApiDefs ParseText(std::string_view text) {
  struct FirstError : google::protobuf::io::ErrorCollector {
    void AddError(int, int, const std::string& what) override {
      if (message.empty()) message = what;
    }
    std::string message;
  } error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(100);
  proto::ApiDefs defs;
  const bool parsed = parser.ParseFromString(QuoteHereDocuments(text), &defs);
  Require(parsed, "the text is not an ApiDefs message: ", error.message);
  return defs;
}

template <typename Items>
void MergeItems(const Items& changes, Items& items, const std::string& op) {
  for (const auto& change : changes) {
    const auto item = std::find_if(items.begin(), items.end(),
                                   [&](const auto& each) { return each.name() == change.name(); });
    if (item == items.end()) {
      Fail(Code::kFailedPrecondition, op, " has no argument or attribute '", change.name(),
           "' there");
    }
    if constexpr (requires { change.default_value(); }) {
      if (change.has_default_value()) item->clear_default_value();
    }
    item->MergeFrom(change);
  }
}

void Merge(const proto::ApiDef& change, proto::ApiDef& def) {
  const std::string& op = def.graph_op_name();
  if (change.visibility() != proto::ApiDef::DEFAULT_VISIBILITY)
    def.set_visibility(change.visibility());
  if (!change.endpoint().empty()) *def.mutable_endpoint() = change.endpoint();
  MergeItems(change.in_arg(), *def.mutable_in_arg(), op);
  MergeItems(change.out_arg(), *def.mutable_out_arg(), op);
  MergeItems(change.attr(), *def.mutable_attr(), op);
  if (!change.arg_order().empty()) {
    if (!std::ranges::is_permutation(change.arg_order(), def.arg_order())) {
      Fail(Code::kFailedPrecondition, "the arg_order of ", op, " must name each input once");
    }
    *def.mutable_arg_order() = change.arg_order();
  }
  if (!change.summary().empty()) def.set_summary(change.summary());
  std::string description = change.description().empty() ? def.description() : change.description();
  if (!change.description_prefix().empty())
    description.insert(0, change.description_prefix() + "\n");
  if (!change.description_suffix().empty()) description += "\n" + change.description_suffix();
  def.set_description(description);
}

// Documentation refers to an argument by its name in backquotes.
void RenameInDocumentation(const std::string& from, const std::string& to, proto::ApiDef& def) {
  if (to.empty() || from == to) return;
  const std::string before = StrCat("`", from, "`");
  const std::string after = StrCat("`", to, "`");
  const auto rename = [&](std::string* text) {
    for (size_t at = 0; (at = text->find(before, at)) != text->npos; at += after.size()) {
      text->replace(at, before.size(), after);
    }
  };
  for (auto& arg : *def.mutable_in_arg()) rename(arg.mutable_description());
  for (auto& arg : *def.mutable_out_arg()) rename(arg.mutable_description());
  for (auto& attr : *def.mutable_attr()) rename(attr.mutable_description());
  rename(def.mutable_summary());
  rename(def.mutable_description());
}

}  // namespace

ApiDefMap::ApiDefMap(std::string_view op_list) {
  const auto list = ParseMessage<proto::OpList>(op_list, "OpList");
  for (const proto::OpDef& op : list.op())
    defs_[op.name()] = std::make_unique<proto::ApiDef>(ImpliedBy(op));
}

ApiDefMap::~ApiDefMap() = default;

void ApiDefMap::Put(std::string_view text) {
  const std::lock_guard lock(mutex_);
  if (was_read_) Fail(Code::kFailedPrecondition, "the map cannot change once it has been read");
  const proto::ApiDefs changes = ParseText(text);
  Defs changed;
  for (const proto::ApiDef& change : changes.op()) {
    const auto found = defs_.find(change.graph_op_name());
    if (found == defs_.end()) continue;
    std::unique_ptr<proto::ApiDef>& def = changed[found->first];
    if (def == nullptr) def = std::make_unique<proto::ApiDef>(*found->second);
    Merge(change, *def);
  }
  for (auto& [name, def] : changed) defs_[name] = std::move(def);
}

std::optional<std::string> ApiDefMap::Get(std::string_view op) {
  const std::lock_guard lock(mutex_);
  was_read_ = true;
  const auto found = defs_.find(op);
  if (found == defs_.end()) return std::nullopt;
  const proto::ApiDef& stored = *found->second;
  proto::ApiDef def = stored;
  for (const auto& arg : stored.in_arg()) RenameInDocumentation(arg.name(), arg.rename_to(), def);
  for (const auto& arg : stored.out_arg()) RenameInDocumentation(arg.name(), arg.rename_to(), def);
  for (const auto& attr : stored.attr()) RenameInDocumentation(attr.name(), attr.rename_to(), def);
  return SerializeMessage(def);
}

std::string SerializeKernelList(std::span<const std::string_view> ops) {
  proto::KernelList list;
  for (const std::string_view op : ops) {
    proto::KernelDef& kernel = *list.add_kernel();
    kernel.set_op(std::string(op));
    kernel.set_device_type("CPU");
  }
  return SerializeMessage(list);
}

}  // namespace tenon
