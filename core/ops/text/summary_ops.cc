// The summaries that TensorFlow 1's training graphs fetch for TensorBoard.
#include <cfloat>
#include <cmath>
#include <set>

#include "core/graph/proto_convert.h"
#include "core/ops/array/indexing.h"
#include "core/ops/text/strings.h"
#include "proto/summary.pb.h"

namespace tenon {
namespace {

double ElementAsDouble(const Tensor& tensor, int64_t index) {
  return Dispatch<kReals>(
      tensor.dtype(), [&]<typename T>() { return static_cast<double>(tensor.data<T>()[index]); });
}

void Emit(Step& s, const proto::Summary& summary) {
  SetText(*s.out<TString>(0), summary.SerializeAsString());
}

proto::Summary::Value& AddValue(proto::Summary& summary, std::string_view tag) {
  proto::Summary::Value& value = *summary.add_value();
  value.set_tag(std::string(tag));
  return value;
}

void ScalarSummary(Step& s) {
  Require(s.input(0).shape() == s.input(1).shape(), "tags has shape ", s.input(0).shape(),
          ", but values has shape ", s.input(1).shape());
  proto::Summary summary;
  for (int64_t i = 0; i < s.input(0).size(); ++i) {
    AddValue(summary, s.in<TString>(0)[i])
        .set_simple_value(static_cast<float>(ElementAsDouble(s.input(1), i)));
  }
  Emit(s, summary);
}

// Upper bounds that grow by a tenth from 1e-12 to 1e20, on both sides of zero.
std::vector<double> MakeBucketLimits() {
  std::vector<double> positive = {1e-12};
  while (positive.back() * 1.1 < 1e20) positive.push_back(positive.back() * 1.1);
  positive.push_back(DBL_MAX);
  std::vector<double> limits(positive.rbegin(), positive.rend());
  for (double& limit : limits) limit = -limit;
  limits.push_back(0);
  limits.insert(limits.end(), positive.begin(), positive.end());
  return limits;
}

void HistogramSummary(Step& s) {
  static const auto& limits = *new std::vector<double>(MakeBucketLimits());
  Require(s.input(0).rank() == 0, "tag must be a scalar, but has shape ", s.input(0).shape());
  const std::string_view tag = *s.in<TString>(0);
  proto::Summary summary;
  proto::HistogramProto& histogram = *AddValue(summary, tag).mutable_histo();
  histogram.set_min(DBL_MAX);
  histogram.set_max(-DBL_MAX);
  histogram.set_num(static_cast<double>(s.input(1).size()));
  std::vector<double> counts(limits.size());
  for (int64_t i = 0; i < s.input(1).size(); ++i) {
    const double value = ElementAsDouble(s.input(1), i);
    Require(std::isfinite(value), "the histogram ", Quoted{tag}, " cannot hold ", value);
    ++counts[std::upper_bound(limits.begin(), limits.end() - 1, value) - limits.begin()];
    histogram.set_min(std::min(histogram.min(), value));
    histogram.set_max(std::max(histogram.max(), value));
    histogram.set_sum(histogram.sum() + value);
    histogram.set_sum_squares(histogram.sum_squares() + value * value);
  }
  for (size_t i = 0; i < counts.size(); ++i) {
    // A run of empty buckets is written as its last.
    if (counts[i] == 0 && i + 1 < counts.size() && counts[i + 1] == 0) continue;
    histogram.add_bucket_limit(limits[i]);
    histogram.add_bucket(counts[i]);
  }
  Emit(s, summary);
}

void MergeSummary(Step& s) {
  proto::Summary merged;
  for (int i = 0; i < s.num_inputs(); ++i) {
    for (const TString& bytes : s.input(i).values<TString>()) {
      Require(merged.MergeFromString(std::string(bytes.view())), "inputs[", i,
              "] is not a serialized Summary");
    }
  }
  std::set<std::string_view> tags;
  for (const proto::Summary::Value& value : merged.value()) {
    Require(value.tag().empty() || tags.insert(value.tag()).second, "two summaries have the tag ",
            Quoted{value.tag()});
  }
  Emit(s, merged);
}

Kernel TensorSummaryCpu(const BindContext& c) {
  return [name = c.node_name()](Step& s) {
    proto::Summary summary;
    proto::Summary::Value& value = *summary.add_value();
    value.set_node_name(name);
    ToProto(s.input(0), *value.mutable_tensor());
    Emit(s, summary);
  };
}

void TensorSummaryV2(Step& s) {
  Require(s.input(0).rank() == 0, "tag must be a scalar, but has shape ", s.input(0).shape());
  proto::Summary summary;
  proto::Summary::Value& value = AddValue(summary, *s.in<TString>(0));
  ToProto(s.input(1), *value.mutable_tensor());
  value.set_metadata(std::string(s.input(2).scalar<TString>().view()));
  Emit(s, summary);
}

constexpr OpSpec kOps[] = {
    {.signature = "ScalarSummary(tags: string, values: T) -> (summary: string)",
     .attrs = "T: realnumbertype",
     .shape = ScalarOutputs,
     .cpu = Always<ScalarSummary>},
    {.signature = "HistogramSummary(tag: string, values: T) -> (summary: string)",
     .attrs = "T: realnumbertype = float32",
     .shape = ScalarOutputs,
     .cpu = Always<HistogramSummary>},
    {.signature = "MergeSummary(inputs: N*string) -> (summary: string)",
     .attrs = "N: int >= 1",
     .shape = ScalarOutputs,
     .cpu = Always<MergeSummary>},
    {.signature = "TensorSummary(tensor: T) -> (summary: string)",
     .attrs = "T: type; description: string = ''; labels: list(string) = []; "
              "display_name: string = ''",
     .shape = ScalarOutputs,
     .cpu = TensorSummaryCpu},
    {.signature = "TensorSummaryV2(tag: string, tensor: T, serialized_summary_metadata: string) -> "
                  "(summary: string)",
     .attrs = "T: type",
     .shape = ScalarOutputs,
     .cpu = Always<TensorSummaryV2>},
};

}  // namespace

OpList SummaryOps() { return kOps; }

}  // namespace tenon
