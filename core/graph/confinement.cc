#include "core/graph/confinement.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>

#include "core/base/file.h"
#include "core/graph/fed_paths.h"
#include "core/graph/op_def.h"

namespace tenon {
namespace {

std::string_view Setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Removes and returns all before the first `separator`.
std::string_view TakePart(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), part.size() + 1));
  return part;
}

// The path from the root, which is "", without `.` or `..`. Symbolic links stay as written, unless
// `..` follows one: that leads to its target's parent. There is none if the system would not read
// the path in that way, or would have to create a directory only to leave it.
std::optional<std::string> Absolute(std::string_view path) {
  if (path.find('\0') != std::string_view::npos) return {};
  const bool is_mounted = FindMounted(path).source != nullptr;
  std::string absolute;
  if (!path.starts_with('/')) absolute = is_mounted ? "mounted" : RealPath(".");
  if (absolute == "/") absolute.clear();
  while (!path.empty()) {
    const std::string_view part = TakePart(path, '/');
    if (part != "..") {
      if (!part.empty() && part != ".") absolute += StrCat("/", part);
    } else if (!absolute.empty()) {
      struct stat status = {};
      if (is_mounted || lstat(absolute.c_str(), &status) != 0) return {};
      if (S_ISLNK(status.st_mode)) {
        if (!PathExists(absolute)) return {};
        absolute = RealPath(absolute);
      }
      absolute.resize(absolute.rfind('/'));
    }
  }
  return absolute;
}

bool IsAtOrUnder(std::string_view path, std::string_view root) {
  return path.starts_with(root) && (path.size() == root.size() || path[root.size()] == '/');
}

bool RemoveSuffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

// Whether it ended with any of the letters.
bool RemoveTrailing(std::string_view& text, const char* letters) {
  const size_t size = text.size();
  text = text.substr(0, text.find_last_not_of(letters) + 1);
  return text.size() < size;
}

// The prefixes that a saver may have made this one from. It adds a shard's "-00000-of-00002", and
// before that "_temp/part", "_temp_" with a hexadecimal number and "/part", or ".part".
std::vector<std::string_view> SaversPrefixes(std::string_view prefix) {
  std::vector<std::string_view> prefixes = {prefix};
  std::string_view rest = prefix;
  if (RemoveTrailing(rest, "0123456789") && RemoveSuffix(rest, "-of-") &&
      RemoveTrailing(rest, "0123456789?") && RemoveSuffix(rest, "-")) {
    prefixes.push_back(rest);
  }
  rest = prefixes.back();
  if (RemoveSuffix(rest, ".part") || RemoveSuffix(rest, "_temp/part") ||
      (RemoveSuffix(rest, "/part") && RemoveTrailing(rest, "0123456789abcdef") &&
       RemoveSuffix(rest, "_temp_"))) {
    prefixes.push_back(rest);
  }
  return prefixes;
}

}  // namespace

Confinement::Confinement(const std::string& directory, const Options& options,
                         std::shared_ptr<MemoryBudget> budget)
    : is_trusted_(options.trusts_model || Setting("TENON_TRUST_MODELS") == "1"),
      budget_(std::move(budget)),
      // Loading reports a directory that leads nowhere, and nothing lies under this.
      directory_(Absolute(directory).value_or(directory)) {
  std::vector<std::string> allowed = options.allowed_paths;
  for (std::string_view list = Setting("TENON_ALLOW_PATHS"); !list.empty();) {
    if (const std::string_view path = TakePart(list, ':'); !path.empty())
      allowed.emplace_back(path);
  }
  for (const std::string& path : allowed) {
    Require(!path.empty(), "an allowed path is empty");
    std::optional<std::string> absolute = Absolute(path);
    Require(absolute.has_value(), "the allowed path '", path,
            "' passes through a directory that does not exist");
    allowed_.push_back(*std::move(absolute));
  }
}

void Confinement::AddAsset(const std::string& path) {
  RequireFile(path, Access::kRead);
  assets_.insert(path);
}

void Confinement::RequireFile(std::string_view path, Access access) const {
  if (!is_trusted_ && !WasFed(path) && !IsWithinBounds(path, access)) Refuse(path, access);
}

void Confinement::RequireCheckpoint(std::string_view prefix, Access access) const {
  if (is_trusted_ || IsCallersCheckpoint(prefix)) return;
  // Its files lie beside the prefix, and so outside a folder of that very name.
  if (!IsWithinBounds(prefix, access) || !IsWithinBounds(StrCat(prefix, ".index"), access)) {
    Refuse(prefix, access);
  }
}

void Confinement::RequireMatch(std::string_view pattern, std::string_view path) const {
  if (!IsCallersCheckpoint(pattern)) RequireFile(path, Access::kRead);
}

bool Confinement::WasFed(std::string_view path) const {
  return is_loaded_ && FedPaths::Has(path) && !assets_.contains(path);
}

bool Confinement::IsCallersCheckpoint(std::string_view prefix) const {
  return std::ranges::any_of(SaversPrefixes(prefix), [&](std::string_view each) {
    if (WasFed(each)) return true;
    const std::optional<std::string> absolute = Absolute(each);
    return absolute && std::ranges::count(allowed_, *absolute) > 0 && !IsDirectory(*absolute);
  });
}

bool Confinement::IsWithinBounds(std::string_view path, Access access) const {
  const std::optional<std::string> absolute = Absolute(path);
  if (!absolute) return false;
  const auto holds_it = [&](const std::string& root) { return IsAtOrUnder(*absolute, root); };
  return (access == Access::kRead && holds_it(directory_)) ||
         std::ranges::any_of(allowed_, holds_it);
}

void Confinement::Refuse(std::string_view path, Access access) const {
  const char* rule = access == Access::kRead
                         ? "': a loaded model reads only its own folder, and paths"
                         : "': a loaded model writes only paths";
  Fail(Code::kPermissionDenied, "the model may not ", access == Access::kRead ? "read" : "write",
       " '", path.substr(0, path.find('\0')), rule,
       " that you feed or allow. Allow it when loading (TN_SessionOptionsAllowPath, AllowPaths, "
       "allow_paths, --allow-path or TENON_ALLOW_PATHS), or trust the model "
       "(TN_SessionOptionsSetTrustModel, TrustModel, trust_model, --trust-model or "
       "TENON_TRUST_MODELS=1)");
}

AttrValue MarkOf(std::shared_ptr<Confinement> confinement) {
  return Tensor::Holding(DType::kResource, std::move(confinement));
}

const Confinement* ConfinementOf(const Attrs& attrs) {
  const AttrValue* mark = attrs.Find(kConfinementAttr);
  return mark != nullptr ? &mark->GetTensor().object<Confinement>() : nullptr;
}

bool MayTouchFiles(const OpDef& def) {
  if (def.spec.effect == Effect::kPure || def.Has(kEngineOp) || def.Has(kSessionConstant)) {
    return false;
  }
  return std::ranges::count(def.inputs, DType::kString, &OpDef::Arg::dtype) > 0 ||
         std::ranges::count(def.attrs, AttrKind::kString, &OpDef::Attr::kind) > 0;
}

bool NeedsMark(const OpDef& def, const Attrs& attrs) {
  // One of these may become a function's argument, through which the caller feeds a path.
  if (def.name.starts_with("Placeholder") || def.name == "Const") {
    const AttrValue* dtype = attrs.Find("dtype");
    return dtype != nullptr && *dtype == AttrValue(DType::kString);
  }
  return MayTouchFiles(def) ||
         std::ranges::count(def.attrs, AttrKind::kFunction, &OpDef::Attr::kind) > 0;
}

std::shared_ptr<const TypedOp> WithMark(const TypedOp& op, const AttrValue& mark) {
  auto marked = std::make_shared<TypedOp>(op);
  marked->attrs.Set(kConfinementAttr, mark);
  return marked;
}

void RequireFileAccess(const Attrs& attrs, std::string_view path, Access access) {
  if (const Confinement* confinement = ConfinementOf(attrs)) confinement->RequireFile(path, access);
}

void RequireCheckpointAccess(const Attrs& attrs, std::string_view prefix, Access access) {
  const Confinement* confinement = ConfinementOf(attrs);
  if (confinement != nullptr) confinement->RequireCheckpoint(prefix, access);
}

}  // namespace tenon
